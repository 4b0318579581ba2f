runtime:
  name: python
  options:
    virtualenv: ../.venv
