"""ResourceQuotas, and what they charge a workload. Requests go under their bare names."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pulumi_batchml.check.analysis.limit_ranges import orders, with_defaults
from pulumi_batchml.check.analysis.made_pods import Pod, Workload, ranges_over
from pulumi_batchml.check.analysis.pod_sources import elsewhere
from pulumi_batchml.check.analysis.snapshot import PRIORITY_CLASS, Complete, Snapshot
from pulumi_batchml.check.analysis.volumes import volumes_of
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import KeyPath, Manifest, dig
from pulumi_batchml.core.kube.placement import Expression, selects
from pulumi_batchml.core.kube.quantity import UNIT
from pulumi_batchml.core.kube.resources import (
    CPU,
    MEMORY,
    PODS,
    STORAGE,
    Resources,
    is_device,
    pod_amounts,
    pod_requests,
    times,
    total,
)
from pulumi_batchml.core.kube.shapes import REQUIRED, check_shape, quantities
from pulumi_batchml.core.kube.unknown import known
from pulumi_batchml.core.model.gang import Gang

KIND = ("", "ResourceQuota")
LIMITS = "limits."

# The scopes that take every pod that requests anything and has no deadline of its own.
_WIDE_SCOPES = {"NotBestEffort", "NotTerminating"}
_ACROSS_NAMESPACES, _BY_PRIORITY = "CrossNamespacePodAffinity", "PriorityClass"
_OF_CLASS = ".storageclass.storage.k8s.io/"
_CLAIMS = "persistentvolumeclaims"
_TERMS: dict[str, KeyPath] = {
    REQUIRED: (),
    "preferredDuringSchedulingIgnoredDuringExecution": ("podAffinityTerm",),
}


@dataclass(frozen=True, eq=False)
class Quota:
    entry: Entry
    hard: Resources
    keys: Mapping[str, str]
    """How it spells each name of `hard`."""
    scopes: Sequence[Expression]
    """A pod must be in all of them."""

    @property
    def scope_names(self) -> set[str]:
        return {scope["key"] for scope in self.scopes}

    @property
    def bans_affinity(self) -> bool:
        return self.scope_names == {_ACROSS_NAMESPACES} and self.hard.get(PODS) == 0

    def doubt_for(self, workload: Workload) -> str | None:
        is_certain = self.entry.namespace == workload.entry.namespace
        return None if is_certain else elsewhere(self.entry.namespace)


@dataclass(frozen=True)
class Charged:
    """A pod that a quota takes."""

    pod: Pod
    stored: Manifest
    """Its spec with the defaults of its namespace."""
    doubt: str | None

    @property
    def charge(self) -> Resources:
        return _charge(pod_requests(self.stored), self.stored)


def has_quotas(snapshot: Snapshot) -> bool:
    return bool(snapshot.inventory.of(KIND))


def quotas_over(workload: Workload, snapshot: Snapshot) -> list[Quota]:
    """Those of its namespace. A gang may also be under others, where one of the two names none."""
    by_namespace = snapshot.once(_by_namespace)
    return [quota for key in workload.namespaces(by_namespace) for quota in by_namespace[key]]


def quotas_of(gang: Gang, snapshot: Snapshot) -> list[tuple[Entry, Resources]]:
    """Those that bind all of its pods."""
    quotas = quotas_over(Workload(gang.entry, (), gang), snapshot)
    own = (one for one in quotas if one.entry.namespace in (gang.namespace, None))
    return [(one.entry, one.hard) for one in own if one.scope_names <= _WIDE_SCOPES]


def charge_of(gang: Gang) -> Resources:
    """For its minimum, but for the limits that LimitRanges fill in."""
    return total(times(_charge(role.requests, role.pod), role.minimum) for role in gang.roles)


def charged_pods(
    quota: Quota, pods: Sequence[Pod], workload: Workload, snapshot: Snapshot
) -> Iterator[Charged]:
    ranges = ranges_over(workload, snapshot)
    for pod in pods:
        stored, *others = (with_defaults(pod.spec, order) for order in orders(ranges))
        priority, is_known = _priority_class(pod, workload, snapshot)
        if not all(_is_in(scope, stored, priority) for scope in quota.scopes):
            continue
        doubt = quota.doubt_for(workload)
        if _BY_PRIORITY in quota.scope_names and not is_known:
            doubt = "the cluster has a default priority class"
        elif any(other != stored for other in others):
            doubt = "another LimitRange's default is applied first"
        yield Charged(pod, stored, doubt)


def other_charges(workload: Workload, snapshot: Snapshot) -> Resources:
    """For all but pods: the job itself, what its controller makes, and its claims."""
    counts = []
    for job, products, roles in workload.jobs:
        group, kind = job.kind[0], job.reference.partition("/")[0]
        itself = {f"{kind.lower()}s.{group}": 1} if group else {}
        counts += [times(itself, UNIT), times(products.objects(job, roles), UNIT)]
    claims: dict[object, Resources] = {}
    for pod in workload.pods:
        for volume in (
            one for one in volumes_of(pod, snapshot) if one.is_new and not one.is_absent
        ):
            own = {_CLAIMS: UNIT, "storage": volume.size or 0}
            own[f"{volume.class_name}{_OF_CLASS}{_CLAIMS}"] = UNIT
            own[f"{volume.class_name}{_OF_CLASS}requests.storage"] = own["storage"]
            if volume.claim.is_shared:
                claims[volume.name] = own
            else:
                claims[volume] = times(own, pod.role.minimum)
    return total([*counts, *claims.values()])


def affinity_bans(snapshot: Snapshot) -> dict[str | None, Entry]:
    """By namespace, a quota that allows no pod with affinity across namespaces."""
    quotas = (one for own in snapshot.once(_by_namespace).values() for one in own)
    return {one.entry.namespace: one.entry for one in quotas if one.bans_affinity}


def terms_across_namespaces(pod: Any) -> Iterator[KeyPath]:
    """The fields that bring a pod's spec into that scope."""
    for kind in ("podAffinity", "podAntiAffinity"):
        for when, inside in _TERMS.items():
            terms = known(dig(pod, "affinity", kind, when))
            for index in range(len(terms) if isinstance(terms, list) else 0):
                term = ("affinity", kind, when, index, *inside)
                if dig(pod, *term, "namespaces"):
                    yield (*term, "namespaces")
                if dig(pod, *term, "namespaceSelector") is not None:
                    yield (*term, "namespaceSelector")


def _charge(requests: Resources, pod: Mapping[str, Any]) -> Resources:
    limits = pod_amounts(pod, "limits")
    capped = {LIMITS + name: limits[name] for name in (CPU, MEMORY, STORAGE) if name in limits}
    return {**requests, **capped, PODS: UNIT}


def _is_in(scope: Expression, pod: Manifest, priority: str | None) -> bool:
    if (name := scope["key"]) == _BY_PRIORITY:
        return selects({"matchExpressions": [scope]}, {name: priority} if priority else {})
    if name in ("Terminating", "NotTerminating"):
        return (known(pod.get("activeDeadlineSeconds")) is None) == (name in _WIDE_SCOPES)
    if name in ("BestEffort", "NotBestEffort"):
        amounts = (pod_amounts(pod, key) for key in ("requests", "limits"))
        return any(one.get(CPU) or one.get(MEMORY) for one in amounts) == (name in _WIDE_SCOPES)
    return name == _ACROSS_NAMESPACES and any(terms_across_namespaces(pod))


def _priority_class(pod: Pod, workload: Workload, snapshot: Snapshot) -> tuple[str | None, bool]:
    """The one that it will have, and whether that is certain."""
    passed_on = workload.gang and pod.products.passes_priority and workload.gang.priority_class
    if name := pod.spec.get("priorityClassName") or passed_on:
        return str(name), True
    defaults = (e.name for e in snapshot.inventory.of(PRIORITY_CLASS) if e.at("globalDefault"))
    name = next(defaults, None)
    return name, name is not None or Complete.REST in snapshot.complete


def _by_namespace(snapshot: Snapshot) -> dict[str | None, list[Quota]]:
    found: dict[str | None, list[Quota]] = {}
    for entry in {(e.namespace, e.name): e for e in snapshot.inventory.of(KIND)}.values():
        with snapshot.inventory.reading(entry):
            quota = _read(entry)
            found.setdefault(entry.namespace, []).append(quota)
    return found


def _read(entry: Entry) -> Quota:
    hard: dict[str, int] = {}
    keys = {}
    for key, amount in quantities(entry.value, ("spec", "hard")).items():
        name = key.removeprefix("requests.").removeprefix("count/")
        # A device is bound only by its requests.
        is_counted = name != key or not is_device(name) or _OF_CLASS in name
        if is_counted and amount <= hard.get(name, amount):
            hard[name], keys[name] = amount, key
    listed = check_shape(entry.value, ("spec", "scopes"), [str]) or ()
    path = ("spec", "scopeSelector", "matchExpressions")
    shape = [{"scopeName": str, "operator": str, "values": list}]
    selected = check_shape(entry.value, path, shape) or ()
    scopes = [{"key": name, "operator": "Exists"} for name in listed]
    return Quota(
        entry, hard, keys, scopes + [one | {"key": one.get("scopeName")} for one in selected]
    )
