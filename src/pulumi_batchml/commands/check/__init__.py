"""`batchml check` against a stack, a federation or a cluster."""
