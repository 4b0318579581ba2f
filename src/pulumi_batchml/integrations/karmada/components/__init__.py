"""The Pulumi components of a federation."""
