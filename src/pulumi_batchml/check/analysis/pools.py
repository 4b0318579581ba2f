"""A NodePool, read as the machines that it can launch."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

from pulumi_batchml.check.analysis.daemons import Daemon
from pulumi_batchml.check.analysis.machines import NODES, Choice, Machine, MachineIndex
from pulumi_batchml.check.analysis.node_classes import (
    AUTO_MODE_CLASS,
    KUBELET_SHAPE,
    NodeClass,
    read_auto_mode_class,
    read_kubelet,
    read_node_class,
)
from pulumi_batchml.check.analysis.node_labels import allowed_types, pool_labels
from pulumi_batchml.check.analysis.pool_versions import NODE_CLASS_KINDS, POOL_KINDS, pool_spec
from pulumi_batchml.core.catalog.instance_types import InstanceType, catalog
from pulumi_batchml.core.catalog.offer import (
    Disks,
    Kubelet,
    allocatable,
    capacity,
    device_parts,
    efa_hugepages,
    takes_interfaces,
    with_announced,
    with_efa_on_first_card,
)
from pulumi_batchml.core.kube.inventory import Entry, Inventory
from pulumi_batchml.core.kube.objects import KeyPath, dig
from pulumi_batchml.core.kube.placement import (
    INSTANCE_TYPE,
    ZONE,
    Expression,
    PossibleLabels,
    Values,
    first_unmet,
    node_terms,
    unmet_term,
)
from pulumi_batchml.core.kube.quantity import UNIT
from pulumi_batchml.core.kube.resources import (
    PODS,
    Resources,
    accelerator_in,
    gpus_in,
    largest,
    less,
    main_resource,
    parse_resources,
    total,
)
from pulumi_batchml.core.kube.shapes import EXPRESSIONS, FieldError, check_shape, quantities
from pulumi_batchml.core.kube.unknown import attempt, is_unknown, otherwise
from pulumi_batchml.core.model import labels
from pulumi_batchml.errors import InputError
from pulumi_batchml.spec.zone_names import pool_of

T = TypeVar("T")

NODE = ("template", "spec")

_AUTO_MODE = "eks.amazonaws.com"
_EC2_GROUPS = (None, "karpenter.k8s.aws", "karpenter.kwok.sh", _AUTO_MODE)


@dataclass(frozen=True)
class Overlay:
    """A NodeOverlay: resources that Karpenter is told some nodes will have."""

    requirements: Sequence[Expression]
    capacity: Resources
    weight: int = 0


@dataclass(frozen=True, eq=False)
class Pool:
    """A Karpenter NodePool. Its parts are worked out when they are asked for."""

    entry: Entry
    spec: Mapping[str, Any]
    """In the form of v1."""
    node_class: NodeClass
    limits: Resources
    daemons: Sequence[Daemon] = ()
    overlays: Sequence[Overlay] = ()
    other_zones: Sequence["Pool"] = ()
    """Where each zone of one of our pools has a NodePool, one stands for all and has the rest."""

    @cached_property
    def name(self) -> str:
        whole = pool_of(self.entry.name)
        is_zone = self.is_ours and attempt(lambda: self.entry.labels[labels.POOL] == whole) is True
        return whole if is_zone else self.entry.name

    @cached_property
    def gate_zones(self) -> frozenset[str]:
        """Those of which the gate gives each gang one. Empty unless there are several."""
        noted = self.entry.annotations.get(labels.ZONES) if self.is_ours else None
        return frozenset(str(noted or "").replace(",", " ").split())

    def in_zone(self, zone: str | None) -> "Pool":
        """The NodePool that launches its nodes there."""
        return next((one for one in self.other_zones if one.entry.labels.get(ZONE) == zone), self)

    def at(self, *path: str) -> Any:
        return dig(self.spec, *path)

    @cached_property
    def is_ours(self) -> bool:
        return dig(self.entry.labels, labels.POOL) is not None and not is_unknown(self.entry.labels)

    @cached_property
    def is_our_efa_pool(self) -> bool:
        return self.is_ours and labels.EFA in self.own_labels

    @cached_property
    def is_static(self) -> bool:
        return self.at("replicas") is not None

    @cached_property
    def is_fake(self) -> bool:
        group = self.at(*NODE, "nodeClassRef", "group")
        return not is_unknown(group) and group == "karpenter.kwok.sh"

    @property
    def helper_pool(self) -> str | None:
        return self.entry.annotations.get(labels.HELPER_POOL)

    @property
    def nodes_for_queues(self) -> int | None:
        """The most that our gate lets all queues have together. None: it does not know the pool."""
        text = str(self.entry.annotations.get(labels.NODES_FOR_QUEUES))
        return int(text) if text.isdecimal() else None

    @cached_property
    def price(self) -> float | None:
        """Of one of its largest nodes for an hour, where its owner has said."""
        text = str(self.entry.annotations.get(labels.PRICE))
        return float(text) if re.fullmatch(r"\d+(\.\d+)?(e-\d+)?", text) else None

    @property
    def own_labels(self) -> Mapping[str, Any]:
        return otherwise(self.at("template", "metadata", "labels"), {})

    @property
    def taints(self) -> Sequence[Mapping[str, Any]]:
        return otherwise(self.at(*NODE, "taints"), ())

    @property
    def requirements(self) -> Sequence[Expression]:
        return otherwise(self.at(*NODE, "requirements"), ())

    @cached_property
    def labels(self) -> PossibleLabels:
        """Those that do not follow from the instance type."""
        found = dict(self.launch_labels)
        for other in self.other_zones:
            for key, values in other.launch_labels.items():
                found[key] = attempt(_either, found.get(key, values), values)
        return found

    @cached_property
    def launch_labels(self) -> PossibleLabels:
        """The same of this NodePool alone."""
        keys = ("capacityReservationSelectorTerms", "placementGroupSelector")
        optional = any(self.node_class.at(key) is not None for key in keys)
        is_unseen = self.node_class.entry is None
        name, is_auto_mode = self.entry.name, attempt(lambda: self.is_auto_mode) is True
        return pool_labels(
            name, self.own_labels, self.requirements, optional or is_unseen, is_auto_mode
        )

    @cached_property
    def machines(self) -> tuple[Machine, ...]:
        if (
            any(not is_unknown(v) and v == frozenset() for v in self.labels.values())
            or self.is_elsewhere
        ):
            return ()
        return tuple(self._machines(self.allowed_types))

    @property
    def allowed_types(self) -> Sequence[tuple[InstanceType, PossibleLabels]]:
        """By its requirements, whatever its node class asks of them."""
        named = self._named_types
        types = (
            self._types.values()
            if named is None
            else [self._types[n] for n in named if n in self._types]
        )
        return allowed_types(types, self.requirements, self.is_auto_mode)

    @cached_property
    def kubelet(self) -> Kubelet:
        own, of_class = self.at(*NODE, "kubelet"), self.node_class.kubelet
        return of_class if own is None else read_kubelet(own, of_class.is_bottlerocket)

    @property
    def kubelet_holder(self) -> tuple[Entry, KeyPath]:
        """Before v1 those settings were the pool's."""
        if self.node_class.entry is None or self.at(*NODE, "kubelet") is not None:
            return self.entry, ("spec", *NODE, "kubelet")
        return self.node_class.entry, ("spec", "kubelet")

    def daemons_on(self, machine: Machine) -> list[Daemon]:
        known = (one for one in self._daemons if not is_unknown(one))
        return [daemon for terms, _, daemon in known if unmet_term(terms, machine.labels) is None]

    @property
    def type_names(self) -> list[str]:
        return [machine.name for machine in self.machines]

    @cached_property
    def index(self) -> MachineIndex:
        return MachineIndex(self.machines)

    @cached_property
    def gap(self) -> str | None:
        """Why it may launch machines other than those that are known."""
        if self.is_elsewhere:
            return f"pool {self.name} does not launch EC2 instances"
        if missing := sorted((self._named_types or set()) - self._types.keys()):
            return f"the catalog lacks {', '.join(missing)} of pool {self.name}"
        return None if self.machines else f"no type in the catalog suits pool {self.name}"

    @cached_property
    def most_room(self) -> Resources:
        return largest(machine.room for machine in self.machines)

    @property
    def accelerator(self) -> str | None:
        return accelerator_in(self.most_room)

    @property
    def has_gpus(self) -> bool:
        return self.accelerator is not None

    @property
    def has_sizes(self) -> bool:
        """Whether it is ours and has several, of which the gate gives each pod one."""
        return self.is_ours and labels.SIZES in self.entry.annotations

    def of_least_size(self, choice: Choice) -> Choice:
        """Those among these machines that the gate would hold a pod to."""
        if not (choice and self.has_sizes):
            return choice
        least = gpus_in(self.index.smallest(choice).room)
        return sum(bit for bit, one in self.index.each(choice) if gpus_in(one.room) == least)

    def weight(self, machine: Machine) -> float:
        """What such a node counts as in a quota."""
        return gpus_in(machine.room) / gpus_in(self.most_room) if self.has_sizes else 1

    def has_room_beside(self, pod: Resources) -> bool:
        """Whether it leaves some of a node's GPUs, or of its CPUs where there are none."""
        resource = main_resource(self.most_room)
        return pod.get(resource, 0) < self.most_room.get(resource, 0)

    @property
    def max_nodes(self) -> int | None:
        """How many nodes its limits are sure to allow. None: any number."""
        counts = [
            limit // charge
            for machine in self.machines
            for name, limit in self.limits.items()
            if (charge := machine.charge(name))
        ]
        return min(counts, default=None)

    def most_of(self, resource: str) -> int | None:
        """The most of a resource that its nodes could have together. None: no limit."""
        by_limit = [
            max(limit * m.capacity.get(resource, 0) // m.charge(name) for m in offering)
            for name, limit in self.limits.items()
            if (offering := [m for m in self.machines if resource in m.capacity])
            and all(machine.charge(name) for machine in offering)
        ]
        return min(by_limit, default=None)

    @property
    def _group(self) -> str | None:
        reference = self.at(*NODE, "nodeClassRef") or {}
        return (
            reference.get("group")
            or str(reference.get("apiVersion") or "").partition("/")[0]
            or None
        )

    @property
    def is_auto_mode(self) -> bool:
        return self._group == _AUTO_MODE

    @property
    def is_elsewhere(self) -> bool:
        return self._group not in _EC2_GROUPS

    @cached_property
    def _types(self) -> Mapping[str, InstanceType]:
        described = _described_types(self.entry)
        return {**catalog(), **described} if described else catalog()

    @property
    def _named_types(self) -> set[str] | None:
        listed = (
            r for r in self.requirements if (r["key"], r.get("operator")) == (INSTANCE_TYPE, "In")
        )
        return next((set(map(str, r.get("values") or ())) for r in listed), None)

    @cached_property
    def unknown_daemon(self) -> object:
        """What keeps its machines' room from being exact. They then have at most that room."""
        return next(filter(is_unknown, self._daemons), None)

    @cached_property
    def _daemons(self) -> list[tuple[list[list[Expression]], Resources, Daemon]]:
        """The placement and the size of each that its taints let in."""

        def taken(daemon: Daemon) -> Any:
            is_barred = daemon.barred_by(self.taints) is not None
            return (
                None
                if is_barred
                else (node_terms(daemon.pod_spec), {**daemon.requests, PODS: UNIT}, daemon)
            )

        return [found for daemon in self.daemons if (found := attempt(taken, daemon)) is not None]

    def _machines(self, types: Sequence[tuple[InstanceType, PossibleLabels]]) -> Iterator[Machine]:
        allowance = _daemon_allowance(self.entry)
        daemons = [daemon for daemon in self._daemons if not is_unknown(daemon)]
        node_class = self.node_class
        given = Disks() if is_unknown(node_class.disks) else node_class.disks
        kubelet, is_auto_mode = self.kubelet, self.is_auto_mode
        for machine, of_type in types:
            if not takes_interfaces(machine, node_class.interfaces):
                continue
            is_too_small = is_auto_mode and machine.nvme_gb * 10**9 * UNIT <= given.root
            disks = Disks(given.root) if is_too_small else given
            own_labels = {**self.labels, **of_type}
            reserved = efa_hugepages(machine) if self.is_our_efa_pool else {}
            if node_class.efa_devices is not None:
                machine = replace(machine, efa_devices=node_class.efa_devices)
            if node_class.has_efa_on_first_card:
                machine = with_efa_on_first_card(machine)
            added = {} if self.is_ours else device_parts(machine)
            for overlay in self.overlays:
                added |= {} if first_unmet(overlay.requirements, own_labels) else overlay.capacity
            seen = total(
                size for terms, size, _ in daemons if unmet_term(terms, own_labels) is None
            )
            offered = with_announced(allocatable(machine, disks, kubelet), added, reserved)
            room = less(offered, largest([seen, allowance]))
            whole = capacity(machine, disks, kubelet) | added
            yield Machine(machine.name, whole, room, own_labels, machine)


def read_pools(
    inventory: Inventory, daemons: Sequence[Daemon], overlays_apply: bool
) -> dict[str, Pool]:
    node_classes = {}
    for entry in inventory.of(*NODE_CLASS_KINDS, AUTO_MODE_CLASS):
        with inventory.reading(entry):
            is_auto_mode = entry.kind == AUTO_MODE_CLASS
            read = read_auto_mode_class if is_auto_mode else read_node_class
            node_classes[entry.name, is_auto_mode] = read(entry)
    overlays = []
    for entry in inventory.of(("karpenter.sh", "NodeOverlay")) if overlays_apply else ():
        with inventory.reading(entry):
            requirements = check_shape(entry.value, ("spec", "requirements"), EXPRESSIONS)
            added = quantities(entry.value, ("spec", "capacity"))
            weight = check_shape(entry.value, ("spec", "weight"), int)
            weight = 0 if is_unknown(weight) else weight or 0
            overlays.append(Overlay(otherwise(requirements, ()), added, weight))
    overlays.sort(key=lambda overlay: overlay.weight)  # The heaviest has the last word.
    pools: dict[str, Pool] = {}
    for entry in inventory.of(*POOL_KINDS):
        with inventory.reading(entry):
            spec = pool_spec(entry)
            attempt(_described_types, entry)
            attempt(_daemon_allowance, entry)
            check_shape({"spec": spec}, ("spec", *NODE, "kubelet"), KUBELET_SHAPE)
            limits = quantities({"spec": spec}, ("spec", "limits"))
            if (replicas := spec.get("replicas")) is not None:  # It never grows for pods.
                limits = replicas if is_unknown(replicas) else {NODES: int(replicas) * UNIT}
            name, group = (dig(spec, *NODE, "nodeClassRef", key) for key in ("name", "group"))
            key = name, not is_unknown(group) and group == _AUTO_MODE
            node_class = NodeClass() if is_unknown(name) else node_classes.get(key, NodeClass())
            pools[entry.name] = Pool(entry, spec, node_class, limits, daemons, overlays)
    return _with_zones_joined(pools)


def _described_types(entry: Entry) -> Mapping[str, InstanceType]:
    return _noted(entry, labels.INSTANCE_TYPES, lambda x: {t["name"]: InstanceType(**t) for t in x})


def _daemon_allowance(entry: Entry) -> Resources:
    return _noted(entry, labels.DAEMON_SETS, parse_resources)


def _noted(entry: Entry, key: str, read: Callable[[Any], T]) -> T:
    """From an annotation in JSON."""
    try:
        return read(json.loads(str(entry.annotations.get(key) or "{}")))
    except (ValueError, TypeError, LookupError, AttributeError, InputError):
        problem = "is not as pulumi-batchml writes it; deploy the pool again"
        raise FieldError(("metadata", "annotations", key), problem) from None


def _with_zones_joined(node_pools: Mapping[str, Pool]) -> dict[str, Pool]:
    by_pool: dict[str, list[Pool]] = {}
    for one in node_pools.values():
        by_pool.setdefault(one.name, []).append(one)
    joined = {}
    for name, parts in by_pool.items():
        first, *others = sorted(parts, key=lambda one: one.entry.name)
        joined[name] = replace(first, other_zones=others) if others else first
    return joined


def _either(one: Values, other: Values) -> Values:
    return one | other if isinstance(one, frozenset) and isinstance(other, frozenset) else None
