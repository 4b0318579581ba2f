"""The gate's decision, which reads no cluster and no clock."""
