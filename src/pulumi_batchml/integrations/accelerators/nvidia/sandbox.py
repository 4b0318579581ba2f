"""NVIDIA's GPUs on the local AWS."""

from pulumi_batchml.sandbox.traits import GpuTraits

PROVIDES = (GpuTraits(manufacturer="NVIDIA", image_variant="nvidia"),)
