"""The size of an emptyDir volume."""

from pulumi_batchml.core.kube.objects import Manifest, dig
from pulumi_batchml.core.kube.quantity import parse_quantity
from pulumi_batchml.errors import InputError


def size_limit(volume: Manifest) -> int:
    """0 if it has none that a kubelet would apply."""
    try:
        return parse_quantity(size) if (size := dig(volume, "emptyDir", "sizeLimit")) else 0
    except InputError:
        return 0
