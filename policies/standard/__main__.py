from pulumi_batchml.policy.pack import serve

serve("batchml")
