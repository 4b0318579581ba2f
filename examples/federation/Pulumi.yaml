name: batchml
description: Two regions behind one Karmada. Deploy us-west and us-east, then fleet.
runtime:
  name: python
  options:
    toolchain: pip
