name: from-stack
description: A platform on the cluster of another stack.
runtime: python
