"""What Karpenter expects an AL2023 node to offer, with its default settings."""

import math
from dataclasses import dataclass

from pulumi_batchml.catalog.instance_types import InstanceType
from pulumi_batchml.kube.quantity import GIB, MIB, UNIT
from pulumi_batchml.kube.resources import CPU, EFA, GPU, MEMORY, PODS, STORAGE, less

_VM_MEMORY_OVERHEAD = 0.075
_ARM_RESERVED_MIB = 64
_EVICTION_MIB = 100


@dataclass(frozen=True)
class Disks:
    """Where a node keeps its pods' scratch data."""

    root: int = 20 * GIB
    use_nvme: bool = False


def capacity(machine: InstanceType, disks: Disks) -> dict[str, int]:
    """What a NodePool's limits are charged for one node."""
    memory_mib = machine.memory_mib - (_ARM_RESERVED_MIB if machine.arch == "arm64" else 0)
    on_nvme = disks.use_nvme and machine.nvme_gb
    resources = {
        CPU: machine.vcpus * UNIT,
        MEMORY: (memory_mib - math.ceil(memory_mib * _VM_MEMORY_OVERHEAD)) * MIB,
        STORAGE: machine.nvme_gb * 10**9 * UNIT if on_nvme else disks.root,
        PODS: machine.max_pods * UNIT,
        GPU: machine.gpus * UNIT,
        EFA: machine.efa_devices * UNIT,
    }
    return {name: amount for name, amount in resources.items() if amount}


def allocatable(machine: InstanceType, disks: Disks) -> dict[str, int]:
    """What is left for pods, DaemonSets included."""
    whole = capacity(machine, disks)
    reserved = {
        CPU: _reserved_millicores(machine.vcpus),
        MEMORY: (11 * machine.max_pods + 255 + _EVICTION_MIB) * MIB,
        STORAGE: GIB + math.ceil(whole[STORAGE] / UNIT / 10) * UNIT,
    }
    return less(whole, reserved)


def _reserved_millicores(vcpus: int) -> int:
    first_four = sum((60, 10, 5, 5)[:vcpus])
    return first_four + int(max(vcpus - 4, 0) * 2.5)
