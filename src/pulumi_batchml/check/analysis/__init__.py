"""What is known of a cluster, and where a gang fits on it."""
