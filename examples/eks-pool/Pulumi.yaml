name: eks-pool
description: One gang pool on a cluster that pulumi-eks makes.
runtime:
  name: python
  options:
    toolchain: pip
