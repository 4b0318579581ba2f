name: own-stack
description: One gang pool and one team, on a cluster that already has Karpenter and Volcano.
runtime:
  name: python
  options:
    toolchain: pip
