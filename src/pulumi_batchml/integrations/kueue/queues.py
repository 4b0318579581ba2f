"""Kueue's queues, cohorts and flavors, and how much quota each queue can reach."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from pulumi_batchml.check.analysis.pod_sources import NAMESPACE
from pulumi_batchml.check.analysis.snapshot import Complete, Snapshot
from pulumi_batchml.core.kube.inventory import Entry, Kind
from pulumi_batchml.core.kube.objects import KeyPath, Manifest, dig
from pulumi_batchml.core.kube.placement import label_text, selects
from pulumi_batchml.core.kube.shapes import (
    EFFECTS,
    LABEL_SELECTOR,
    PLACEMENT,
    TEXTS,
    FieldError,
    check_shape,
    parse_amounts,
    required,
)
from pulumi_batchml.core.kube.unknown import UndecidedError, Unknown, attempt, known
from pulumi_batchml.integrations.kueue import keys
from pulumi_batchml.integrations.kueue.config import NAMESPACE_NAME, config_files, read_config

T = TypeVar("T")
Share = tuple[str, str]
"""A flavor and a resource."""

_AMOUNTS = ("nominalQuota", "borrowingLimit", "lendingLimit")
_STOP_POLICY = {"stopPolicy": ("None", "Hold", "HoldAndDrain")}
_GROUPS = [{"coveredResources": [str], "flavors": [{"name": str, "resources": [{"name": str}]}]}]
_QUEUE_SHAPE = {
    **_STOP_POLICY,
    "namespaceSelector": LABEL_SELECTOR,
    "admissionChecks": [str],
    "admissionChecksStrategy": {"admissionChecks": [{"name": str}]},
}
_FLAVOR_SHAPE = {
    "nodeLabels": TEXTS,
    "nodeTaints": [{"key": str, "effect": EFFECTS}],
    "tolerations": PLACEMENT["tolerations"],
    "topologyName": str,
}


@dataclass(frozen=True, eq=False)
class Flavor:
    """A ResourceFlavor."""

    entry: Entry
    labels: Mapping[str, str]
    taints: Sequence[Manifest]
    tolerations: Sequence[Manifest]
    topology: str | None


@dataclass(frozen=True)
class Quota:
    nominal: int = 0
    borrowing: int | None = None
    lending: int | None = None


@dataclass(frozen=True)
class Group:
    """Resources that a pod gets from one flavor."""

    resources: Sequence[str]
    flavors: Sequence[str]


class Holder:
    """A ClusterQueue or a cohort. One that is only named has no quota of its own."""

    def __init__(self, entry: Entry | None = None) -> None:
        self.entry = entry
        self.parent: Holder | None = None
        self.children: list[Holder] = []
        self.groups: list[Group] = []
        self.quotas: dict[Share, Quota] = {}
        self._subtrees: dict[Share, int] = {}

    @cached_property
    def ancestors(self) -> list["Holder"]:
        found: list[Holder] = []
        holder = self
        while holder.parent and holder.parent not in found:
            found.append(holder := holder.parent)
        return found

    @property
    def has_cycle(self) -> bool:
        return bool(self.ancestors and self.ancestors[-1].parent)

    @property
    def height(self) -> int:
        return max((child.height + 1 for child in self.children), default=0)

    def below(self) -> Iterator["Holder"]:
        for child in self.children:
            yield child
            yield from child.below()

    def quota(self, share: Share) -> Quota:
        return self.quotas.get(share) or Quota()

    def subtree(self, share: Share) -> int:
        """Its own, and what those below it lend."""
        if share not in self._subtrees:
            lent = sum(child.subtree(share) - child.kept(share) for child in self.children)
            self._subtrees[share] = self.quota(share).nominal + lent
        return self._subtrees[share]

    def kept(self, share: Share) -> int:
        """What it never lends."""
        lending = self.quota(share).lending
        return 0 if lending is None else max(self.subtree(share) - lending, 0)

    def most(self, share: Share, with_strangers: bool = False) -> float:
        """What it can get while all else is idle, or if unseen queues lend without end."""
        if self.parent is None:
            return self.subtree(share)
        borrowing = self.quota(share).borrowing
        ceiling = math.inf if borrowing is None else self.subtree(share) + borrowing
        if with_strangers:
            return ceiling
        return min(ceiling, self.kept(share) + self.parent.most(share))

    def reach(self, share: Share, amount: int) -> int:
        """The height of the lowest subtree that has that much: 0 if it need not borrow."""
        for holder in (self, *self.ancestors):
            if amount <= holder.subtree(share):
                break
            amount -= holder.kept(share)
        return holder.height


class ClusterQueue(Holder):
    entry: Entry

    @property
    def flavors(self) -> list[str]:
        return [name for group in self.groups for name in group.flavors]

    @property
    def checks_key(self) -> str:
        is_plain = self.entry.at("spec", "admissionChecks")
        return "admissionChecks" if is_plain else "admissionChecksStrategy"

    @property
    def checks(self) -> list[str]:
        ruled = self.entry.at("spec", "admissionChecksStrategy", "admissionChecks") or ()
        plain = self.entry.at("spec", "admissionChecks") or ()
        return [str(name) for name in (*plain, *(one.get("name") for one in ruled))]

    def group_of(self, resource: str) -> Group | None:
        return next((group for group in self.groups if resource in group.resources), None)


class Kueue:
    """All of its objects in the input. One that it would refuse is set aside as unreadable."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.inventory = inventory = snapshot.inventory
        self.config = read_config(files := config_files(inventory))
        self.is_seen = bool(files or inventory.of(keys.LOCAL_QUEUE, keys.CLUSTER_QUEUE))
        self.is_complete = Complete.REST in snapshot.complete
        self.knows_config = self.config is not None or (self.is_complete and not files)
        self.rivals: set[Entry] = set()
        """Objects that differ from another of their name, as in a folder of examples."""
        self._are_alike: dict[tuple[str, str | None], bool] = {}
        self._cohorts: dict[str, Holder] = {}
        self._local_queues = self._read_all(keys.LOCAL_QUEUE, _read_local_queue)
        self._flavors = self._read_all(keys.FLAVOR, _read_flavor)
        self._read_all(keys.COHORT, lambda entry: self._join(Holder(entry), entry))
        self.cluster_queues = self._read_all(keys.CLUSTER_QUEUE, self._read_cluster_queue)
        doubtful = self.rivals | inventory.unreadable.keys()
        holders = inventory.of(keys.CLUSTER_QUEUE, keys.COHORT)
        self.unread_lender = next((one for one in holders if one in doubtful), None)

    @property
    def local_queues(self) -> list[Entry]:
        return list(self._local_queues)

    def local_queue(self, name: str, namespace: str | None) -> Entry | None:
        """Where either names no namespace, several may be meant."""
        if (name, namespace) not in self._are_alike:
            named = self.inventory.by_name(keys.LOCAL_QUEUE).get(name, ())
            near = [one for one in named if one.shares_namespace(namespace)]
            self._are_alike[name, namespace] = all(_is_same(near[0], one) for one in near[1:])
        if not self._are_alike[name, namespace]:
            raise UndecidedError(Unknown(f"which LocalQueue of the name {name} it uses"))
        return self._find(self._local_queues, keys.LOCAL_QUEUE, name, namespace)

    def cluster_queue(self, local: Entry) -> ClusterQueue | None:
        name = str(local.at("spec", "clusterQueue"))
        return self._find(self.cluster_queues, keys.CLUSTER_QUEUE, name)

    def flavor(self, name: str) -> Flavor | None:
        return self._find(self._flavors, keys.FLAVOR, name)

    def selects(self, selector: Mapping[str, Any], namespace: str | None) -> bool | None:
        """None if that depends on labels which are not in the input."""
        expressions = selector.get("matchExpressions") or ()
        asked = {*(selector.get("matchLabels") or ()), *(one["key"] for one in expressions)}
        if not asked:
            return True
        found = self.inventory.find(NAMESPACE, namespace) if namespace else None
        if found is None and (namespace is None or asked != {NAMESPACE_NAME}):
            return None
        return selects(selector, {**(found.labels if found else {}), NAMESPACE_NAME: namespace})

    def _find(
        self, read: Mapping[Entry, T], kind: Kind, name: str, namespace: str | None = None
    ) -> T | None:
        if (entry := self.inventory.find(kind, name, namespace)) is None:
            return None
        if entry in self.rivals:
            raise UndecidedError(Unknown(f"which {entry.kind[1]} of the name {name} it uses"))
        if entry not in read:
            raise UndecidedError(Unknown(f"what {entry.reference} allows"))
        return read[entry]

    def _read_all(self, kind: Kind, read: Callable[[Entry], T]) -> dict[Entry, T]:
        found = {}
        for entry in self.inventory.of(kind):
            last = self.inventory.find(kind, entry.name, entry.namespace) or entry
            if last is entry:
                with self.inventory.reading(entry):
                    found[entry] = read(entry)
            elif attempt(_is_same, last, entry) is not True:
                self.rivals.add(last)
        return found

    def _read_cluster_queue(self, entry: Entry) -> ClusterQueue:
        if "alpha" in str(entry.at("apiVersion")):
            raise UndecidedError(Unknown("the quota in this version of its API", entry))
        check_shape(entry.value, ("spec",), _QUEUE_SHAPE)
        self._join(queue := ClusterQueue(entry), entry)
        return queue

    def _join(self, holder: Holder, entry: Entry) -> None:
        """Reads its quotas, and gives it its place in the tree."""
        parent = _parent_name(entry)
        _read_quotas(holder, entry, has_parent=bool(parent))
        if entry.kind == keys.COHORT:
            named = self._cohorts.setdefault(entry.name, holder)
            named.entry, named.quotas, holder = entry, holder.quotas, named
        if parent:
            holder.parent = self._cohorts.setdefault(parent, Holder())
            holder.parent.children.append(holder)


def _is_same(one: Entry, other: Entry) -> bool:
    return bool((one.at("spec") or {}) == (other.at("spec") or {}))


def is_stopped(queue: Entry) -> bool:
    return queue.at("spec", "stopPolicy") not in (None, "None")


def parent_key(entry: Entry) -> str:
    """It was renamed between versions."""
    version = str(entry.at("apiVersion")).rpartition("/")[2]
    if entry.kind == keys.COHORT:
        return "parent" if version == "v1alpha1" else "parentName"
    return "cohort" if version == "v1beta1" else "cohortName"


def _parent_name(entry: Entry) -> str | None:
    key = parent_key(entry)
    other = key.removesuffix("Name") if key.endswith("Name") else f"{key}Name"
    if known(entry.at("spec", other)) is not None:
        raise FieldError(("spec", other), f"is called {key} in {entry.at('apiVersion')}")
    name: str | None = check_shape(entry.value, ("spec", key), str)
    return name


def _read_local_queue(entry: Entry) -> Entry:
    check_shape(entry.value, ("spec",), _STOP_POLICY)
    required(entry.value, ("spec", "clusterQueue"), str)
    return entry


def _read_flavor(entry: Entry) -> Flavor:
    spec = check_shape(entry.value, ("spec",), _FLAVOR_SHAPE) or {}
    return Flavor(
        entry,
        {str(key): label_text(value) for key, value in (spec.get("nodeLabels") or {}).items()},
        spec.get("nodeTaints") or (),
        spec.get("tolerations") or (),
        spec.get("topologyName") or None,
    )


def _read_quotas(holder: Holder, entry: Entry, has_parent: bool) -> None:
    path: KeyPath = ("spec", "resourceGroups")
    covered: list[str] = []
    named: list[str] = []
    for index in range(len(check_shape(entry.value, path, _GROUPS) or ())):
        at = (*path, index)
        resources = required(entry.value, (*at, "coveredResources"), list)
        flavors = [one.get("name") for one in required(entry.value, (*at, "flavors"), list)]
        for key, seen, new in (
            ("coveredResources", covered, resources),
            ("flavors", named, flavors),
        ):
            for name in new:
                if name in seen:
                    raise FieldError((*at, key), f"names {name} again; keep it in one group, once")
                seen.append(name)
        for number in range(len(flavors)):
            flavor = required(entry.value, (*at, "flavors", number, "name"), str)
            listed = (*at, "flavors", number, "resources")
            if [dig(one, "name") for one in entry.at(*listed) or ()] != resources:
                problem = f"must list {', '.join(resources)}, in the order of coveredResources"
                raise FieldError(listed, problem)
            for place, resource in enumerate(resources):
                holder.quotas[flavor, resource] = _read_quota(entry, (*listed, place), has_parent)
        holder.groups.append(Group(resources, flavors))


def _read_quota(entry: Entry, path: KeyPath, has_parent: bool) -> Quota:
    amounts = parse_amounts({key: entry.at(*path, key) for key in _AMOUNTS}, path)
    for key in () if has_parent else amounts.keys() & _AMOUNTS[1:]:
        raise FieldError((*path, key), f"needs spec.{parent_key(entry)}; set that, or remove this")
    quota = Quota(amounts.get(_AMOUNTS[0], 0), *map(amounts.get, _AMOUNTS[1:]))
    if entry.kind == keys.CLUSTER_QUEUE and (quota.lending or 0) > quota.nominal:
        raise FieldError((*path, "lendingLimit"), "is above nominalQuota; lower it")
    return quota
