"""Kubernetes' own gangs. Pods name a Workload's pod group in 1.35, and a PodGroup from 1.36."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from pulumi_batchml.core.jobs import fields
from pulumi_batchml.core.kube.inventory import Entry, ForeignFieldError, Inventory, Kind
from pulumi_batchml.core.kube.objects import KeyPath, dig
from pulumi_batchml.core.kube.shapes import FieldError
from pulumi_batchml.core.kube.unknown import known
from pulumi_batchml.core.model.gang import Gang, Role

NATIVE_GANGS = "Kubernetes 1.35 to 1.36"
"""The releases that rules about them hold for."""
POD_GROUP, WORKLOAD = ("scheduling.k8s.io", "PodGroup"), ("scheduling.k8s.io", "Workload")


class Reference(NamedTuple):
    """Pods with equal ones are one group."""

    kind: Kind
    name: str
    part: str | None = None
    """Which of a Workload's podGroups."""
    replica: str | None = None


@dataclass(frozen=True)
class NativeGroup:
    """The `details` of a gang on Kubernetes' own scheduler are a tuple of these."""

    reference: Reference
    entry: Entry | None
    policy: KeyPath | None
    """Where that has the group's policy. None: it has no such group."""
    gang: Gang
    """The roles that are in it. They are not grouped under the policy `basic`."""


def reference_of(role: Role) -> Reference | None:
    pod = role.pod_spec
    if "schedulingGroup" in pod and (name := dig(pod, "schedulingGroup", "podGroupName")):
        return Reference(POD_GROUP, str(name))
    if "workloadRef" in pod and (name := dig(pod, "workloadRef", "name")):
        part, replica = (dig(pod, "workloadRef", key) for key in ("podGroup", "podGroupReplicaKey"))
        return Reference(WORKLOAD, str(name), str(part or ""), str(replica or ""))
    return None


def native_groups(gang: Gang) -> Sequence[NativeGroup]:
    return gang.details if gang.family is None and isinstance(gang.details, tuple) else ()


def by_group(gang: Gang) -> Sequence[Gang]:
    """What must each be whole. Only under Kubernetes' own scheduler can a job have several."""
    if groups := native_groups(gang):
        return [group.gang for group in groups if group.gang.is_grouped]
    return (gang,)


def with_native_groups(gang: Gang, inventory: Inventory) -> Gang:
    references = [reference_of(role) for role in gang.roles]
    roles, groups = list(gang.roles), []
    for reference in filter(None, dict.fromkeys(references)):
        indexes = [index for index, own in enumerate(references) if own == reference]
        group = _group(reference, replace(gang, roles=tuple(roles[i] for i in indexes)), inventory)
        groups.append(group)
        for index, own in zip(indexes, group.gang.roles, strict=True):
            # One that ends before the others start needs no room beside them.
            if len(indexes) == len(roles) or not own.is_awaited:
                roles[index] = replace(roles[index], minimum=min(own.minimum, own.replicas))
    held = {group.reference for group in groups if group.gang.is_grouped}
    outside = (role for role, own in zip(roles, references, strict=True) if own not in held)
    is_grouped = bool(held) and all(role.replicas < 2 for role in outside)
    return replace(
        gang,
        roles=tuple(roles),
        minimum=sum(role.minimum for role in roles),
        related=(*gang.related, *filter(None, (group.entry for group in groups))),
        is_grouped=is_grouped,
        runs_short=gang.runs_short and not is_grouped,
        details=tuple(groups),
    )


def _group(reference: Reference, gang: Gang, inventory: Inventory) -> NativeGroup:
    entry = inventory.find(reference.kind, reference.name, gang.namespace)
    # The replicas of a set share their templates, and so their group.
    pods = [role.replicas * gang.copies for role in gang.roles]
    try:
        policy = _policy(reference, entry) if entry else None
        is_gang, minimum = True, sum(pods)
        if entry and policy:
            is_gang = known(fields.check_shape(entry.value, (*policy, "gang"), dict)) is not None
            minimum = fields.count(entry.value, (*policy, "gang", "minCount"), minimum)
    except FieldError as error:
        raise ForeignFieldError(entry or gang.entry, error) from None
    # Roles that all start later wait for another group, and not for their own.
    is_mixed = not all(role.starts_later for role in gang.roles)
    roles = tuple(
        replace(role, replicas=count, minimum=needed, starts_later=is_mixed and role.starts_later)
        for role, count, needed in zip(
            gang.roles, pods, fields.spread_over_roles(minimum, pods), strict=True
        )
    )
    related = (*gang.related, entry) if entry else gang.related
    own = replace(gang, roles=roles, minimum=minimum, related=related, is_grouped=is_gang)
    group = NativeGroup(reference, entry, policy, own)
    return replace(group, gang=replace(own, details=(group,)))


def _policy(reference: Reference, entry: Entry) -> KeyPath | None:
    if reference.kind == POD_GROUP:
        return "spec", "schedulingPolicy"
    listed = fields.check_shape(entry.value, ("spec", "podGroups"), [{"name": str}]) or ()
    names = [one.get("name") for one in listed]
    if reference.part not in names:
        return None
    return "spec", "podGroups", names.index(reference.part), "policy"
