"""`batchml init`: a new Pulumi project."""
