"""The labels that a pool's nodes will have, and the instance types that it allows."""

import functools
import re
from collections.abc import Iterable, Mapping, Sequence

from pulumi_batchml.core.catalog.instance_types import InstanceType
from pulumi_batchml.core.kube.placement import (
    HOSTNAME,
    INSTANCE_TYPE,
    ZONE,
    Expression,
    PossibleLabels,
    Values,
    first_unmet,
    label_text,
    narrowed,
)
from pulumi_batchml.core.kube.unknown import attempt
from pulumi_batchml.core.model import labels

ZONE_ID = "topology.k8s.aws/zone-id"

_AWS = "karpenter.k8s.aws/"
_AUTO_MODE = "eks.amazonaws.com/"
_REGION = "topology.kubernetes.io/region"
_FROM_CATALOG = (
    "family", "size", "cpu", "memory", "category", "generation", "local-nvme", "gpu-name",
    "gpu-manufacturer", "gpu-count", "gpu-memory", "accelerator-name", "accelerator-manufacturer",
    "accelerator-count",
)  # fmt: skip
_NOT_IN_CATALOG = (
    "capability-flex", "cpu-manufacturer", "cpu-sustained-clock-speed-mhz", "ebs-bandwidth",
    "encryption-in-transit-supported", "hypervisor", "network-bandwidth", "tenancy",
)  # fmt: skip

TYPE_KEYS = frozenset(
    [INSTANCE_TYPE, "kubernetes.io/arch", "kubernetes.io/os"]
    + [f"{domain}instance-{name}" for name in _FROM_CATALOG for domain in (_AWS, _AUTO_MODE)]
)
"""The labels that follow from the instance type."""

_ON_EVERY_NODE: PossibleLabels = {
    **dict.fromkeys([ZONE, ZONE_ID, _REGION, f"{_AWS}ec2nodeclass"]),
    **dict.fromkeys(f"beta.kubernetes.io/{name}" for name in ("arch", "os", "instance-type")),
    **dict.fromkeys(f"failure-domain.beta.kubernetes.io/{name}" for name in ("zone", "region")),
    **dict.fromkeys(f"{_AWS}instance-{name}" for name in _NOT_IN_CATALOG),
    labels.CAPACITY_TYPE: frozenset(["on-demand", "spot", "reserved"]),
    HOSTNAME: frozenset(["(not chosen yet)"]),
}
_OF_AUTO_MODE: PossibleLabels = {
    f"{_AUTO_MODE}compute-type": frozenset(["auto"]),
    f"{_AUTO_MODE}nodeclass": None,
}
_OPTIONAL = [
    f"{_AWS}{name}"
    for name in (
        "capacity-reservation-id",
        "capacity-reservation-type",
        "capacity-reservation-interruptible",
        "placement-group-id",
        "placement-group-partition",
    )
]


def as_pool_spells(key: str, is_auto_mode: bool) -> str:
    """The name that a label of Karpenter's or of EKS Auto Mode's has on the pool's nodes."""
    other, own = (_AWS, _AUTO_MODE) if is_auto_mode else (_AUTO_MODE, _AWS)
    is_shared = key.startswith((f"{other}instance-", f"{other}capacity-reservation-"))
    return own + key.removeprefix(other) if is_shared else key


def pool_labels(
    name: str,
    written: Mapping[str, object],
    requirements: Sequence[Expression],
    optional: bool,
    is_auto_mode: bool = False,
) -> dict[str, Values]:
    """Without those of the type. `optional`: nodes may be reserved, or in a placement group."""
    own_labels = {**_ON_EVERY_NODE, **dict.fromkeys(_OPTIONAL if optional else ())}
    if is_auto_mode:
        own_labels = {as_pool_spells(key, True): values for key, values in own_labels.items()}
        own_labels |= _OF_AUTO_MODE
    own_labels[labels.NODE_POOL] = own_labels["karpenter.sh/provisioner-name"] = frozenset([name])
    own_labels |= {key: attempt(_only, value) for key, value in written.items()}
    for requirement in requirements:
        key = requirement["key"]
        if key not in TYPE_KEYS and (
            key in own_labels or requirement.get("operator") != "DoesNotExist"
        ):
            own_labels[key] = attempt(narrowed, own_labels.get(key), requirement)
    if isinstance(zones := own_labels[ZONE], frozenset):
        own_labels[_REGION] = frozenset(re.sub(r"(?<=\d)\D.*", "", zone) for zone in zones)
    return own_labels


def allowed_types(
    types: Iterable[InstanceType], requirements: Sequence[Expression], is_auto_mode: bool
) -> list[tuple[InstanceType, PossibleLabels]]:
    """Smallest first, which stands for cheapest."""
    of_type = [requirement for requirement in requirements if requirement["key"] in TYPE_KEYS]
    labelled = ((machine, _type_labels(machine, is_auto_mode)) for machine in types)
    return sorted(
        (pair for pair in labelled if first_unmet(of_type, pair[1]) is None),
        key=lambda pair: (pair[0].gpus, pair[0].vcpus, pair[0].memory_mib, pair[0].name),
    )


def _only(value: object) -> Values:
    return frozenset([label_text(value)])


@functools.cache
def _type_labels(machine: InstanceType, is_auto_mode: bool) -> PossibleLabels:
    domain = _AUTO_MODE if is_auto_mode else _AWS
    return {key.replace(_AWS, domain): frozenset([value]) for key, value in machine.labels.items()}
