name: policy-only
description: A stack with none of our components, for the policy pack to judge.
runtime:
  name: python
  options:
    toolchain: pip
