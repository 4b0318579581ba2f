"""EC2 instance types, and what a node of each really offers."""
