description: Gang jobs can start and are not evicted. Errors block, and warnings advise.
version: 0.1.0
runtime:
  name: python
  options:
    toolchain: pip
    virtualenv: ../.venv
