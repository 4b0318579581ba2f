"""AWS resources and IAM policies, as data."""
