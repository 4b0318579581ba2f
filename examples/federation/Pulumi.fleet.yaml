config:
  batchml:federation:
    # On a cluster that you already run. Pulumi must reach a load balancer inside its VPC.
    karmada: {mode: install, context: ml-hub, storageClass: gp3}
    members:
      us-west: {stack: us-west}
      us-east: {stack: us-east}
    teams:
      research:
        home: us-west
        allowed: [us-east] # for the jobs that its quota at home cannot hold
        jobs: [jobs] # must be able to run on one of them: checked at every preview
      vision:
        home: us-west
