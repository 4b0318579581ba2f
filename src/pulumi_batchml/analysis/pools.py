"""A NodePool, read as the machines that it can launch."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pulumi_batchml.catalog.instance_types import InstanceType, catalog
from pulumi_batchml.catalog.offer import Disks, allocatable, capacity
from pulumi_batchml.kube.objects import Manifest, annotation, dig
from pulumi_batchml.kube.placement import HOSTNAME, INSTANCE_TYPE, ZONE, PossibleLabels, can_match
from pulumi_batchml.kube.quantity import UNIT, parse_quantity
from pulumi_batchml.kube.resources import GPU, Resources, less, parse_resources
from pulumi_batchml.model import marks

_REGION = "topology.kubernetes.io/region"

# Labels that every node has, with values that the catalog does not hold.
_UNKNOWN_LABELS = dict.fromkeys(
    [
        ZONE,
        _REGION,
        marks.CAPACITY_TYPE,
        "topology.k8s.aws/zone-id",
        "karpenter.k8s.aws/ec2nodeclass",
    ]
    + [f"beta.kubernetes.io/{name}" for name in ("arch", "os", "instance-type")]
    + [
        f"karpenter.k8s.aws/instance-{name}"
        for name in (
            "capability-flex",
            "cpu-manufacturer",
            "cpu-sustained-clock-speed-mhz",
            "ebs-bandwidth",
            "encryption-in-transit-supported",
            "hypervisor",
            "network-bandwidth",
            "tenancy",
        )
    ]
)


@dataclass(frozen=True)
class Machine:
    """One instance type, as a node of one pool."""

    name: str
    capacity: Resources
    room: Resources
    """What is left for gangs, after the allowance for DaemonSets."""
    labels: PossibleLabels


@dataclass(frozen=True)
class Pool:
    """A Karpenter NodePool."""

    name: str
    machines: tuple[Machine, ...]
    taints: tuple[Mapping[str, Any], ...]
    limits: Resources
    helper_pool: str | None
    spec: Mapping[str, Any]

    @property
    def has_gpus(self) -> bool:
        return any(GPU in machine.capacity for machine in self.machines)

    @property
    def max_nodes(self) -> int | None:
        """How many nodes its limits are sure to allow. None: any number."""
        counts = [
            limit // (UNIT if name == "nodes" else machine.capacity[name])
            for machine in self.machines
            for name, limit in self.limits.items()
            if name == "nodes" or name in machine.capacity
        ]
        return min(counts, default=None)


def read_pool(node_pool: Manifest, node_class: Manifest | None) -> Pool:
    name = node_pool["metadata"]["name"]
    template = dig(node_pool, "spec", "template") or {}
    requirements = dig(template, "spec", "requirements") or []
    pinned = {r["key"]: frozenset(r["values"]) for r in requirements if r["operator"] == "In"}
    if ZONE in pinned:
        pinned[_REGION] = frozenset(re.sub(r"(?<=\d)\D.*", "", zone) for zone in pinned[ZONE])
    own_labels = {
        marks.NODE_POOL: name,
        HOSTNAME: "(not chosen yet)",
        **(dig(template, "metadata", "labels") or {}),
    }

    described = json.loads(annotation(node_pool, marks.INSTANCE_TYPES) or "[]")
    known = {**catalog(), **{entry["name"]: InstanceType(**entry) for entry in described}}
    allowance = parse_resources(json.loads(annotation(node_pool, marks.DAEMON_SETS) or "{}"))
    disks = _disks(node_class)

    machines = []
    for machine in (known[key] for key in sorted(pinned.get(INSTANCE_TYPE, known)) if key in known):
        fixed = {key: frozenset([value]) for key, value in (machine.labels | own_labels).items()}
        labels = {**_UNKNOWN_LABELS, **pinned, **fixed}
        if all(can_match(requirement, labels) for requirement in requirements):
            room = less(allocatable(machine, disks), allowance)
            machines.append(Machine(machine.name, capacity(machine, disks), room, labels))
    return Pool(
        name=name,
        machines=tuple(machines),
        taints=tuple(dig(template, "spec", "taints") or ()),
        limits=parse_resources(dig(node_pool, "spec", "limits")),
        helper_pool=annotation(node_pool, marks.HELPER_POOL),
        spec=node_pool["spec"],
    )


def _disks(node_class: Manifest | None) -> Disks:
    mappings = dig(node_class, "spec", "blockDeviceMappings") or []
    roots = [m for m in mappings if m.get("rootVolume")]
    roots += [m for m in mappings if m.get("deviceName") == "/dev/xvda"]
    size = dig(roots, 0, "ebs", "volumeSize")
    return Disks(
        root=parse_quantity(size) if size else Disks.root,
        use_nvme=dig(node_class, "spec", "instanceStorePolicy") == "RAID0",
    )
