name: $name
description: A batch ML platform on EKS, one stack for each environment.
runtime:
  name: python
  options:
    toolchain: pip
    virtualenv: .venv
