"""A Pulumi provider named `aws` that drives the real Terraform AWS provider against loopback."""
