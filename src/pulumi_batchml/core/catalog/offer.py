"""What Karpenter expects a node to offer."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pulumi_batchml.core.catalog.instance_types import InstanceType
from pulumi_batchml.core.kube.quantity import GIB, MIB, UNIT, parse_quantity
from pulumi_batchml.core.kube.resources import (
    CPU,
    EFA,
    HUGEPAGES,
    MEMORY,
    NEURON_CORE,
    PODS,
    STORAGE,
    Resources,
    largest,
    less,
    total,
)

_VM_MEMORY_OVERHEAD = 0.075
_ARM_RESERVED_MIB = 64
_EFA_PAGES_PER_VCPU = 110  # Two libfabric endpoints of 110 MiB each.

EFA_ONLY = "efa-only"


class Interface(NamedTuple):
    """A network interface that a node class lists."""

    card: int
    device: int
    type: str


@dataclass(frozen=True)
class Disks:
    """Where a node keeps its pods' scratch data."""

    root: int = 20 * GIB
    use_nvme: bool = False


@dataclass(frozen=True)
class Kubelet:
    """A node class's kubelet settings. The defaults are AL2023's."""

    max_pods: int | None = None
    pods_per_core: int | None = None
    kube_reserved: Resources = field(default_factory=dict)
    system_reserved: Resources = field(default_factory=dict)
    eviction_hard: Mapping[str, str] = field(default_factory=dict)
    is_bottlerocket: bool = False

    def pods(self, machine: InstanceType) -> int:
        pods = machine.max_pods if self.max_pods is None else self.max_pods
        if self.pods_per_core and not self.is_bottlerocket:
            return min(pods, self.pods_per_core * machine.vcpus)
        return pods


_DEFAULTS = Kubelet()


def device_parts(machine: InstanceType) -> dict[str, int]:
    """Apart from the rest, since our own pools give out only whole devices."""
    return {NEURON_CORE: machine.neuron_cores * UNIT} if machine.neuron_cores else {}


def efa_cards(machine: InstanceType) -> range:
    """The network cards that take an EFA interface. Of 17 cards, the first is for IP alone."""
    first = int(machine.network_cards > machine.efa_devices > 1)
    return range(first, first + machine.efa_devices)


def efa_interfaces(machine: InstanceType) -> tuple[Interface, ...] | None:
    """The primary one, and one for each EFA device that takes no address. None if the first card
    has no room for both."""
    devices = (Interface(card, int(card == 0), EFA_ONLY) for card in efa_cards(machine))
    listed = (Interface(0, 0, "interface"), *devices)
    return listed if takes_interfaces(machine, listed) else None


def takes_interfaces(machine: InstanceType, listed: Sequence[Interface]) -> bool:
    """Karpenter leaves out, in silence, each type that lacks a listed card, slot or EFA device."""
    if sum(one.type == EFA_ONLY for one in listed) > machine.efa_devices:
        return False
    cards, slots = machine.network_cards or math.inf, machine.first_card_interfaces or math.inf
    return all(one.card < cards and (one.card > 0 or one.device < slots) for one in listed)


def efa_hugepages(machine: InstanceType) -> Resources:
    """What the image's EFA installer reserves at boot, on a node that has an EFA interface."""
    pages = _EFA_PAGES_PER_VCPU * machine.vcpus + 1
    return {f"{HUGEPAGES}2Mi": pages * 2 * MIB} if machine.efa_devices else {}


def with_efa_on_first_card(machine: InstanceType) -> InstanceType:
    """An EFA-only interface there takes the place of one that would hold pods' addresses."""
    return replace(machine, max_pods=machine.max_pods - max(machine.addresses_per_interface - 1, 0))


def with_announced(
    room: Resources, announced: Resources, reserved: Resources | None = None
) -> dict[str, int]:
    """With what a NodeOverlay adds. Hugepages come out of memory: those that it announces, and
    those that the node has `reserved` though no pod can ask for them."""
    taken = largest([announced, reserved or {}])
    pages = sum(amount for name, amount in taken.items() if name.startswith(HUGEPAGES))
    return less({**room, **announced}, {MEMORY: pages})


def capacity(machine: InstanceType, disks: Disks, kubelet: Kubelet = _DEFAULTS) -> dict[str, int]:
    """What a NodePool's limits are charged for one node."""
    memory_mib = machine.memory_mib - (_ARM_RESERVED_MIB if machine.arch == "arm64" else 0)
    local_gb = machine.nvme_gb + machine.other_disks_gb if disks.use_nvme else 0
    resources = {
        CPU: machine.vcpus * UNIT,
        MEMORY: (memory_mib - math.ceil(memory_mib * _VM_MEMORY_OVERHEAD)) * MIB,
        STORAGE: local_gb * 10**9 * UNIT or disks.root,
        PODS: kubelet.pods(machine) * UNIT,
        machine.gpu_resource: machine.gpus * UNIT,
        EFA: machine.efa_devices * UNIT,
    }
    return {name: amount for name, amount in resources.items() if amount}


def allocatable(
    machine: InstanceType, disks: Disks, kubelet: Kubelet = _DEFAULTS
) -> dict[str, int]:
    """What is left for pods, DaemonSets included."""
    whole = capacity(machine, disks, kubelet)
    if machine.other_disks_gb and STORAGE in whole:
        # Under RAID0 Karpenter counts these disks, while the node stays on its root volume.
        whole[STORAGE] = min(whole[STORAGE], disks.root)
    pods = kubelet.pods(machine) if kubelet.is_bottlerocket else machine.max_pods
    for_kubernetes = {
        CPU: _reserved_millicores(machine.vcpus),
        MEMORY: (11 * pods + 255) * MIB,
        STORAGE: GIB,
        **kubelet.kube_reserved,
    }
    thresholds = kubelet.eviction_hard
    for_eviction = {
        MEMORY: _threshold(thresholds.get("memory.available", "100Mi"), whole[MEMORY]),
        STORAGE: _threshold(thresholds.get("nodefs.available", "10%"), whole.get(STORAGE, 0)),
    }
    return less(whole, total([for_kubernetes, for_eviction, kubelet.system_reserved]))


def _threshold(written: str, whole: int) -> int:
    if not written.endswith("%"):
        return parse_quantity(written)
    thousandths_of_percent = parse_quantity(written.removesuffix("%")) % (100 * UNIT)
    return -(-whole * thousandths_of_percent // (100 * UNIT * UNIT)) * UNIT


def _reserved_millicores(vcpus: int) -> int:
    first_four = sum((60, 10, 5, 5)[:vcpus])
    return first_four + int(max(vcpus - 4, 0) * 2.5)
