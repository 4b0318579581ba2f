"""The local AWS: a stack as it is, on moto, with Karpenter's real AWS controller."""
