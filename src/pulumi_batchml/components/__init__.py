"""Pulumi components. They register what render made, and decide nothing."""
