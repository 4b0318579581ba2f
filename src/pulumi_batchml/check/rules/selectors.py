"""Rules about objects that are meant for a job's pods, and reach none of them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import WARNING, Fault, fault
from pulumi_batchml.check.rules.operator_facts import operator_facts
from pulumi_batchml.check.rules.rule import KUBERNETES, SCHEDULERS, rule
from pulumi_batchml.check.rules.scheduler_facts import scheduler_facts
from pulumi_batchml.core.jobs.family import Family, families
from pulumi_batchml.core.jobs.gang_flags import gang_flags
from pulumi_batchml.core.jobs.native_groups import NATIVE_GANGS, POD_GROUP, reference_of
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import dig
from pulumi_batchml.core.kube.placement import label_text, selects
from pulumi_batchml.core.kube.pod_security import TEMPLATE_PATHS
from pulumi_batchml.core.kube.shapes import LABEL_SELECTOR, METADATA, check_shape
from pulumi_batchml.core.kube.unknown import attempt
from pulumi_batchml.core.model.gang import Gang, Role
from pulumi_batchml.errors import InputError, nearest

_BUDGET = ("policy", "PodDisruptionBudget")
_MISSPELT = 0.8


@dataclass(frozen=True)
class Owner:
    """A job, or any other object that makes pods."""

    entry: Entry
    roles: Sequence[Role]
    gang: Gang | None = None


def _owners(snapshot: Snapshot) -> list[Owner]:
    owners = [Owner(gang.entry, gang.roles, gang) for gang in snapshot.gangs]
    read = {entry for gang in snapshot.gangs for entry in (gang.entry, *gang.related)}
    for kind, path in TEMPLATE_PATHS.items():
        for entry in snapshot.inventory.of(kind):
            if entry not in read and _has_template(entry, path):
                owners.append(Owner(entry, [Role("pod", 1, 1, entry.at(*path), {}, path)]))
    return owners


def _has_template(entry: Entry, path: tuple[str, ...]) -> bool:
    try:
        template = check_shape(
            entry.value, path, {"metadata": METADATA, "spec": {"schedulerName": str}}
        )
    except InputError:
        return False
    return isinstance(dig(template, "spec"), dict)


@dataclass(frozen=True)
class Stray:
    """A PodGroup that no pod joins, and the object that it seems to be for."""

    entry: Entry
    owner: Owner
    group: Entry
    family: Family | None


def _strays(snapshot: Snapshot) -> list[Stray]:
    kinds = {kind: family for family in families() for kind in family.group_kinds}
    groups = [
        group
        for group in snapshot.inventory.of(*kinds, POD_GROUP)
        if group.at("metadata", "ownerReferences") is None
    ]
    joined: set[tuple[Family | None, str | None]] = set()
    suitors: dict[str | Family, list[Owner]] = {}

    def note(owner: Owner) -> None:
        gang = owner.gang
        joined.add((gang.family, gang.group) if gang else (None, None))
        joined.update((one, one.group_of(role)) for role in owner.roles for one in families())
        joined.update((None, one.name) for one in map(reference_of, owner.roles) if one)
        if not (gang and gang.is_grouped):
            for clue in _clues(owner, snapshot):
                suitors.setdefault(clue, []).append(owner)

    for owner in snapshot.once(_owners) if groups else ():
        attempt(note, owner)
    unjoined = [group for group in groups if (kinds.get(group.kind), group.name) not in joined]
    found = []
    for group in unjoined:
        family = kinds.get(group.kind)
        others = suitors.get(family, ()) if family and len(unjoined) == 1 else ()
        meant = suitors.get(group.name) or (others if len(others) == 1 else ())
        here = [owner for owner in meant if owner.entry.shares_namespace(group.namespace)]
        found += [Stray(owner.entry, owner, group, family) for owner in here]
    return found


def _clues(owner: Owner, snapshot: Snapshot) -> set[str | Family]:
    """The names that its PodGroup may have, and the scheduler that its pods ask for."""
    clues: set[str | Family] = set()
    holders: list[Entry | Role] = [owner.entry, *owner.roles]
    for holder in holders:
        marks = (*holder.labels.items(), *holder.annotations.items())
        clues |= {label_text(value) for key, value in marks if "group" in str(key).lower()}
    names = (role.pod_spec.get("schedulerName") for role in owner.roles)
    clues.update(filter(None, map(snapshot.around.family_of, filter(None, names))))
    operator = owner.gang.operator if owner.gang else None
    # An operator that is out of sight may put the pods into the group of their job's name.
    if operator not in gang_flags() or snapshot.around.operator(operator):
        clues.add(owner.entry.name)
    return clues


@rule(
    "podgroup-has-pods",
    WARNING,
    _strays,
    *SCHEDULERS,
    NATIVE_GANGS,
    explains=("gang-has-group", "gang-grouping-known"),
)
def group_has_pods(stray: Stray, _: Snapshot) -> Iterator[Fault]:
    """A PodGroup selects nothing. Pods join it only by the one key that their scheduler reads, on
    the pod itself, and otherwise start one by one.

    Fix: name the PodGroup in every pod template.
    """
    group, family, roles = stray.group, stray.family, stray.owner.roles
    fix = f"set schedulingGroup.podGroupName to {group.name} in each pod template"
    if family:
        mark = f"{scheduler_facts(family).joins_by} {next(iter(family.group_marks))}"
        fix = f"give each pod template the {mark}: {group.name}"
        if not all(role.pod_spec.get("schedulerName") for role in roles):
            fix += f", and the schedulerName {family.pod_name}"
    problem = f"has no pod that joins {group.reference}, so its pods start one by one"
    yield fault(stray.entry, problem, fix, related=[group])


@dataclass(frozen=True)
class DisruptionBudget:
    entry: Entry
    selector: Mapping[str, Any]


def _budgets(snapshot: Snapshot) -> list[DisruptionBudget]:
    found = []
    for entry in snapshot.inventory.of(_BUDGET) if snapshot.gangs else ():
        with snapshot.inventory.reading(entry):
            selector = check_shape(entry.value, ("spec", "selector"), LABEL_SELECTOR)
            if isinstance(selector, dict):
                found.append(DisruptionBudget(entry, selector))
    return found


@rule("disruption-budget-selects-pods", WARNING, _budgets, KUBERNETES)
def budget_selects_pods(budget: DisruptionBudget, snapshot: Snapshot) -> Iterator[Fault]:
    """A PodDisruptionBudget goes by the labels of pods in its own namespace, and not by those of
    their job. One that selects none is accepted, and protects nothing.

    Fix: select labels of the pod template, in the job's namespace.
    """
    entry, selector = budget.entry, budget.selector
    owners = snapshot.once(_owners)
    here = [owner for owner in owners if owner.entry.shares_namespace(entry.namespace)]
    if any(_may_select(selector, role, owner) for owner in here for role in owner.roles):
        return
    for gang in (owner.gang for owner in here if owner.gang and owner.roles):
        first = _labels(gang.roles[0]).items()
        shared = [pair for pair in first if all(pair in _labels(r).items() for r in gang.roles)]
        if _is_meant_for(budget, gang, dict(shared)):
            problem = f"selects no pod of {gang.reference}, so it protects none from eviction"
            fix = f"put the labels that it selects on the pod templates of {gang.reference}"
            for key, value in shared[:1]:
                fix = f"set spec.selector to {{matchLabels: {{{key}: {value}}}}}, or {fix}"
            yield fault(entry, problem, fix, ("spec", "selector"), [gang.entry])
            return
    for gang in snapshot.gangs if selector else ():
        if any(selects(selector, _labels(role)) for role in gang.roles):
            problem = f"is in another namespace than {gang.reference}, so it protects no pod of it"
            fix = f"set metadata.namespace to {gang.namespace}"
            yield fault(entry, problem, fix, ("metadata", "namespace"), [gang.entry])
            return


def _labels(role: Role) -> dict[str, Any]:
    return {**role.operator_labels, **role.labels}


def _may_select(selector: Mapping[str, Any], role: Role, owner: Owner) -> bool:
    """Only by the keys whose value, or absence, is certain."""
    gang, labels = owner.gang, _labels(role)
    facts = operator_facts(gang.operator if gang else None)

    def is_certain(key: str) -> bool:
        if key in role.operator_labels and facts.has_run_names:
            return False
        return key in labels or not facts.may_label(str(key), owner.entry)

    wanted, terms = selector.get("matchLabels") or {}, selector.get("matchExpressions") or ()
    certain = {
        "matchLabels": {key: value for key, value in wanted.items() if is_certain(key)},
        "matchExpressions": [term for term in terms if is_certain(term["key"])],
    }
    return selects(certain, labels)


def _is_meant_for(budget: DisruptionBudget, gang: Gang, labels: Mapping[str, Any]) -> bool:
    if budget.entry.name.removesuffix("-pdb") == gang.name:
        return True
    if gang.entry.labels and selects(budget.selector, gang.entry.labels):
        return True
    wanted = budget.selector.get("matchLabels") or {}
    return any(
        label_text(value) == gang.name
        or (key in labels and nearest(label_text(value), [label_text(labels[key])], _MISSPELT))
        for key, value in wanted.items()
        if labels.get(key) != value
    )
