name: from-stack
description: A platform on the cluster of another stack.
runtime:
  name: python
  options:
    toolchain: pip
