name: two-platforms
description: A platform in each of two regions.
runtime:
  name: python
  options:
    toolchain: pip
