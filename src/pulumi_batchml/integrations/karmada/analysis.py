"""Karmada's policies and interpreters, and the gangs that they carry."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.core.jobs.readers import GANG_KINDS
from pulumi_batchml.core.kube.inventory import Entry, Kind
from pulumi_batchml.core.kube.objects import Manifest, dig
from pulumi_batchml.core.kube.placement import selects
from pulumi_batchml.core.kube.shapes import LABEL_SELECTOR, check_shape
from pulumi_batchml.core.kube.unknown import attempt
from pulumi_batchml.core.model.controller import Controller
from pulumi_batchml.core.model.gang import Gang
from pulumi_batchml.integrations.karmada.built_ins import (
    AGGREGATION,
    BUILT_IN,
    COMPONENTS,
    DEPENDENCIES,
    FUNCTIONS,
    REPLICAS,
    RETENTION,
    REVISION,
    Target,
)
from pulumi_batchml.integrations.karmada.detect import (
    KARMADA_MANAGER,
    KARMADA_SCHEDULER,
    KARMADA_WEBHOOK,
)
from pulumi_batchml.integrations.karmada.release import KARMADA_RELEASE

__all__ = [
    "AGGREGATION",
    "COMPONENTS",
    "DEPENDENCIES",
    "FUNCTIONS",
    "REPLICAS",
    "RETENTION",
    "REVISION",
]

KARMADA = f"Karmada 1.16 to {KARMADA_RELEASE.version}"
"""The releases that its rules hold for."""
COMPONENTS_GATE = "MultiplePodTemplatesScheduling"
CLUSTER = ("cluster.karmada.io", "Cluster")

_POLICIES = [("policy.karmada.io", f"{scope}PropagationPolicy") for scope in ("", "Cluster")]
_OVERRIDES = [("policy.karmada.io", f"{scope}OverridePolicy") for scope in ("", "Cluster")]
_CUSTOMIZATION = ("config.karmada.io", "ResourceInterpreterCustomization")
_NATIVE = frozenset([REPLICAS, AGGREGATION, DEPENDENCIES])
_AFFINITY = {
    "clusterNames": [str],
    "exclude": [str],
    "labelSelector": LABEL_SELECTOR,
    "fieldSelector": LABEL_SELECTOR,
}
_POLICY_SHAPE = {
    "resourceSelectors": [
        {
            "apiVersion": str,
            "kind": str,
            "name": str,
            "namespace": str,
            "labelSelector": LABEL_SELECTOR,
        }
    ],
    "targetCluster": _AFFINITY,
    "overrideRules": [{"targetCluster": _AFFINITY}],
    "priority": int,
    "failover": {
        "application": {"decisionConditions": {"tolerationSeconds": int}},
        "cluster": dict,
    },
    "placement": {
        "clusterAffinity": _AFFINITY,
        "clusterAffinities": [_AFFINITY],
        "spreadConstraints": [{"minGroups": int, "maxGroups": int}],
        "replicaScheduling": {"weightPreference": dict},
    },
}


@dataclass(frozen=True)
class Interpreter:
    """A ResourceInterpreterCustomization."""

    entry: Entry
    target: Target
    scripts: Mapping[str, Any]
    """By operation."""


@dataclass(frozen=True)
class Propagation:
    """A policy, with a kind of gang that it selects and the gangs of that kind in sight."""

    entry: Entry
    target: Target
    gangs: Sequence[Gang]

    def at(self, *path: str) -> Any:
        return self.entry.at("spec", *path)

    @property
    def jobs(self) -> list[Entry]:
        return [gang.entry for gang in self.gangs]


def interpreters(snapshot: Snapshot) -> list[Interpreter]:
    found = {}
    shape = {
        "target": {"apiVersion": str, "kind": str},
        "customizations": dict.fromkeys(FUNCTIONS, dict),
    }
    for entry in snapshot.inventory.of(_CUSTOMIZATION):
        with snapshot.inventory.reading(entry):
            spec = check_shape(entry.value, ("spec",), shape)
            target = (str(dig(spec, "target", "apiVersion")), str(dig(spec, "target", "kind")))
            scripts = {key: dig(spec, "customizations", key, "luaScript") for key in FUNCTIONS}
            written = {key: script for key, script in scripts.items() if script is not None}
            found[entry.name] = Interpreter(entry, target, written)
    return list(found.values())


def custom_operations(target: Target, snapshot: Snapshot) -> set[str]:
    own = (one for one in snapshot.once(interpreters) if one.target == target)
    return {operation for one in own for operation in one.scripts}


def operations(target: Target, snapshot: Snapshot) -> set[str]:
    """Those that Karmada has for the kind, from anywhere."""
    built_in = BUILT_IN.get(target, () if _kind(target) in GANG_KINDS else _NATIVE)
    return custom_operations(target, snapshot).union(built_in)


def control_plane(snapshot: Snapshot) -> list[Controller]:
    programs = (KARMADA_MANAGER, KARMADA_SCHEDULER, KARMADA_WEBHOOK)
    return list(filter(None, map(snapshot.around.operator, programs)))


def components_are_on(snapshot: Snapshot) -> bool | None:
    """None if Karmada itself is not among the objects."""
    return next((c.gate(COMPONENTS_GATE, False) for c in control_plane(snapshot)), None)


def is_unsized(target: Target, snapshot: Snapshot) -> bool:
    """Whether Karmada surely takes the kind to need no room."""
    return components_are_on(snapshot) is False and REPLICAS not in operations(target, snapshot)


def policies(snapshot: Snapshot) -> list[Entry]:
    return _readable(_POLICIES, snapshot)


def overrides(snapshot: Snapshot) -> list[Entry]:
    return _readable(_OVERRIDES, snapshot)


def _readable(kinds: Sequence[Kind], snapshot: Snapshot) -> list[Entry]:
    found = []
    for entry in snapshot.inventory.of(*kinds):
        with snapshot.inventory.reading(entry):
            selectors = dig(check_shape(entry.value, ("spec",), _POLICY_SHAPE), "resourceSelectors")
            hash(
                tuple((_target(one), one.get("name")) for one in selectors or ())
            )  # All are known.
            found.append(entry)
    return found


def propagations(snapshot: Snapshot) -> list[Propagation]:
    index: dict[tuple[Target, str | None], list[tuple[Entry, Manifest]]] = {}
    carried: dict[tuple[Entry, Target], list[Gang]] = {}
    for policy in snapshot.once(policies):
        for selector in policy.at("spec", "resourceSelectors") or ():
            target = _target(selector)
            index.setdefault((target, selector.get("name") or None), []).append((policy, selector))
            if _kind(target) in GANG_KINDS:
                carried[policy, target] = []
    for gang in snapshot.gangs if index else ():
        target = _target(gang.entry.value)
        matches = [*index.get((target, gang.name), ()), *index.get((target, None), ())]
        chosen = attempt(
            lambda g, m: max(_taking(g, m), key=_precedence, default=None), gang, matches
        )
        if isinstance(chosen, Entry) and not gang.is_loose:
            carried.setdefault((chosen, target), []).append(gang)
    return [Propagation(*key, gangs) for key, gangs in carried.items()]


def job_policies(snapshot: Snapshot) -> list[Propagation]:
    """Also those for Jobs that are no gangs. Each comes once."""
    found = {one.entry: one for one in snapshot.once(propagations)}
    for policy in snapshot.once(policies):
        for target in map(_target, policy.at("spec", "resourceSelectors") or ()):
            if _kind(target)[0] == "batch":
                found.setdefault(policy, Propagation(policy, target, ()))
    return list(found.values())


def _taking(gang: Gang, matches: Sequence[tuple[Entry, Manifest]]) -> Iterator[Entry]:
    for policy, selector in matches:
        namespace = selector.get("namespace") or policy.namespace
        is_chosen = selector.get("name") or selects(
            selector.get("labelSelector"), gang.entry.labels
        )
        if is_chosen and gang.entry.shares_namespace(namespace):
            yield policy


def _precedence(policy: Entry) -> tuple[bool, int]:
    return policy.kind == _POLICIES[0], policy.at("spec", "priority") or 0


def _target(obj: Manifest) -> Target:
    return str(obj.get("apiVersion")), str(obj.get("kind"))


def _kind(target: Target) -> Kind:
    return target[0].rpartition("/")[0], target[1]
