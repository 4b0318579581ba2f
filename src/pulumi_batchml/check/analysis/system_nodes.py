"""The system nodes of a cluster that we create, and whether the controllers fit them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from pulumi_batchml.check.analysis.system_pods import ADDON, RELEASE, Workload, workloads_on
from pulumi_batchml.core.catalog.instance_types import InstanceType, catalog
from pulumi_batchml.core.catalog.offer import Disks, allocatable
from pulumi_batchml.core.kube.inventory import Entry, Inventory, Kind, Place
from pulumi_batchml.core.kube.objects import Manifest, manifest
from pulumi_batchml.core.kube.resources import CPU, MEMORY, PODS, Resources, exceeded, less
from pulumi_batchml.core.kube.unknown import UndecidedError, Unknown
from pulumi_batchml.core.model.plan import AwsResource, Chart, Item

NODE_GROUP = ("plan.batchml.io", "NodeGroup")

_COUNTED = (CPU, MEMORY, PODS)
_AWS_KINDS = {"eks.NodeGroup": NODE_GROUP, "eks.Addon": ADDON}


@dataclass(frozen=True)
class Shortage:
    """A pod for which no node has room."""

    workload: Workload
    resource: str | None
    """None: each node with room has one of its pods already."""
    most_free: int = 0
    is_upgrade: bool = False
    """Whether it is the extra pod of a rolling upgrade."""


@dataclass(frozen=True)
class SystemNodes:
    """Nodes of one type, and all that must run on them."""

    machine: InstanceType
    count: int
    workloads: Sequence[Workload]

    @cached_property
    def shortage(self) -> Shortage | None:
        """Pods are spread, as the scheduler spreads them. Failing that, any packing will do."""
        room = {name: allocatable(self._managed, Disks())[name] for name in _COUNTED}
        for daemon in (one for one in self.workloads if one.replicas is None):
            if exceeded(_counted(daemon), room):
                return _shortage(daemon, [room])
            room = less(room, daemon.size)
        free = self._place(room, spread=True)
        if isinstance(free, Shortage):
            free = self._place(room, spread=False)
        if isinstance(free, Shortage):
            return free
        for workload in (one for one in self._largest_first(room) if one.surges):
            crowds = workload.keeps_apart and workload.replicas == self.count
            if crowds or all(exceeded(_counted(workload), node) for node in free):
                return replace(_shortage(workload, free), is_upgrade=True)
        return None

    def larger_type(self) -> InstanceType | None:
        """The smallest of its own family, or else of a general one, on which all is well."""
        general = "m6i" if self.machine.arch == "amd64" else "m7g"
        for family in (self.machine.name.partition(".")[0], general):
            sizes = [one for name, one in catalog().items() if name.startswith(f"{family}.")]
            for machine in sorted(sizes, key=lambda one: (one.vcpus, one.memory_mib)):
                if replace(self, machine=machine).shortage is None:
                    return machine
        return None

    def larger_count(self) -> int | None:
        """The fewest nodes of this type on which all is well, if a few more are enough."""
        counts = range(self.count + 1, self.count + 5)
        return next((n for n in counts if replace(self, count=n).shortage is None), None)

    @property
    def _managed(self) -> InstanceType:
        """A managed node group caps the pods of a node."""
        most = 110 if self.machine.vcpus < 30 else 250
        return replace(self.machine, max_pods=min(self.machine.max_pods, most))

    def _largest_first(self, room: Resources) -> list[Workload]:
        def share(workload: Workload) -> float:
            return max(amount / max(room[name], 1) for name, amount in _counted(workload).items())

        return sorted(self.workloads, key=lambda one: (not one.keeps_apart, -share(one)))

    def _place(self, room: Resources, spread: bool) -> list[Resources] | Shortage:
        """What each node has left."""
        free = [room] * self.count

        def idleness(node: int) -> float:
            return sum(free[node][name] / max(room[name], 1) for name in (CPU, MEMORY))

        for workload in self._largest_first(room):
            allowed, size = list(range(self.count)), _counted(workload)
            for _ in range(workload.replicas or 0):
                if not (holding := [node for node in allowed if not exceeded(size, free[node])]):
                    return _shortage(workload, [free[node] for node in allowed])
                chosen = max(holding, key=idleness) if spread else holding[0]
                free[chosen] = less(free[chosen], size)
                if workload.keeps_apart:
                    allowed.remove(chosen)
        return free


def _counted(workload: Workload) -> Resources:
    return {name: workload.size.get(name, 0) for name in _COUNTED}


def _shortage(workload: Workload, free: Sequence[Resources]) -> Shortage:
    lacking = [exceeded(_counted(workload), node) for node in free]
    if not lacking or not all(lacking):
        return Shortage(workload, None)
    resource = max(_COUNTED, key=lambda name: sum(name in names for names in lacking))
    most = max(
        node[resource] for node, names in zip(free, lacking, strict=True) if resource in names
    )
    return Shortage(workload, resource, most)


def read_system_nodes(group: Entry, inventory: Inventory) -> SystemNodes:
    name = group.at("spec", "instanceTypes", 0)
    count = group.at("spec", "scalingConfig", "desiredSize")
    if not (isinstance(name, str) and name in catalog() and isinstance(count, int) and count > 0):
        raise UndecidedError(Unknown("the size of the system nodes", group))
    machine = catalog()[name]
    if any("ENABLE_PREFIX_DELEGATION" in str(addon.at("spec")) for addon in inventory.of(ADDON)):
        machine = replace(machine, max_pods=250)  # Addresses then no longer bound the pods.
    return SystemNodes(machine, count, workloads_on(group.at("spec", "labels") or {}, inventory))


def sizing_entries(item: Item, place: Place | None) -> Iterator[Entry]:
    """Stand-ins for what is no object, and bears on the system nodes. Findings name each by the
    key of its override."""
    if isinstance(item, Chart):
        stand_in = _stand_in(RELEASE, item.release, item.values)
        yield Entry(stand_in, place, reference=f"Release/{item.release}")
    elif isinstance(item, AwsResource) and item.type in _AWS_KINDS:
        stand_in = _stand_in(_AWS_KINDS[item.type], item.name, item.inputs)
        yield Entry(stand_in, place, reference=f"Aws/{item.name}")


def _stand_in(kind: Kind, name: str, spec: object) -> Manifest:
    return manifest(f"{kind[0]}/v1", kind[1], name, spec=spec)
