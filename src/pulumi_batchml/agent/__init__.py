"""What runs in the cluster. It is mounted into a stock Python image: standard library only."""
