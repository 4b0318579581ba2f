"""`batchml why`: the one reason that a job on a live cluster is not running."""
