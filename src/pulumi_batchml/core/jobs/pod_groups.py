"""Joining the objects whose pods name one group into one gang."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, cast

from pulumi_batchml.core.jobs import fields
from pulumi_batchml.core.jobs.membership import enrolled, is_marked
from pulumi_batchml.core.jobs.native_groups import reference_of, with_native_groups
from pulumi_batchml.core.kube.inventory import Entry, ForeignFieldError, Inventory
from pulumi_batchml.core.kube.shapes import FieldError
from pulumi_batchml.core.kube.unknown import attempt, is_unknown, otherwise
from pulumi_batchml.core.model.gang import Gang

_SPEC_SHAPE = {"queue": str, "priorityClassName": str}


def joined(gangs: Iterable[Gang], inventory: Inventory) -> Iterator[Gang]:
    members: dict[tuple[Any, ...], list[Gang]] = {}
    for gang in gangs:
        if is_unknown(key := attempt(_membership, gang)) or key is None:
            yield gang
        else:
            members.setdefault(key, []).append(gang)
    for sharing in members.values():
        with inventory.reading(sharing[0].entry):
            whole = (_whole if sharing[0].family else _native)(sharing, inventory)
            yield whole


def pod_group_of(gang: Gang, inventory: Inventory) -> Entry | None:
    kinds = gang.family.group_kinds if gang.family and gang.group else ()
    found = (inventory.find(kind, str(gang.group), gang.namespace) for kind in kinds)
    return next(filter(None, found), None)


def _membership(gang: Gang) -> tuple[Any, ...] | None:
    if is_marked(gang):
        return None
    if gang.family is None:
        references = frozenset(map(reference_of, gang.roles)) - {None}
        return (gang.namespace, references) if references else None
    if gang.kind == "Pod" and gang.family and not gang.family.group_kinds:
        return (gang.family, gang.namespace, gang.family.application_of(gang.roles[0]))
    if gang.group and not gang.operator_groups:
        return (gang.family, gang.namespace, gang.group)
    return None


def _as_one(members: Sequence[Gang]) -> Gang:
    roles = tuple(replace(r, entry=r.entry or m.entry) for m in members for r in m.roles)
    return replace(
        members[0],
        roles=roles,
        minimum=sum(role.replicas for role in roles),
        related=tuple(member.entry for member in members),
        has_role_minimums=False,
        details=None,
    )


def _native(members: Sequence[Gang], inventory: Inventory) -> Gang:
    gang = _as_one(members) if len(members) > 1 else members[0]
    grouped: Any = attempt(with_native_groups, gang, inventory)
    return replace(gang, is_grouped=grouped) if is_unknown(grouped) else cast(Gang, grouped)


def _whole(members: Sequence[Gang], inventory: Inventory) -> Gang:
    gang = members[0]
    group = pod_group_of(gang, inventory)
    if len(members) > 1 or gang.kind == "Pod":
        gang = _as_one(members)
        if group:
            gang = replace(gang, kind="PodGroup", name=group.name, entry=group)
        if gang.family and not gang.family.group_kinds:
            return enrolled(gang)
    elif group:
        gang = replace(gang, related=(*gang.related, group))
    try:
        return _bound_by(gang, group) if group else gang
    except FieldError as error:
        raise ForeignFieldError(group or gang.entry, error) from None


def _bound_by(gang: Gang, group: Entry) -> Gang:
    spec = fields.check_shape(group.value, ("spec",), _SPEC_SHAPE) or {}
    minimum = otherwise(fields.count(group.value, ("spec", "minMember"), 1), 1)
    minimums = fields.spread_over_roles(minimum, [role.replicas for role in gang.roles])
    gang = replace(
        gang,
        roles=tuple(replace(r, minimum=n) for r, n in zip(gang.roles, minimums, strict=True)),
        minimum=minimum,
        queue=spec.get("queue"),
        priority_class=spec.get("priorityClassName"),
        declared=fields.quantities(group.value, ("spec", "minResources")),
        counted_limits="all",
    )
    return gang.family.bound_by(gang, group) if gang.family else gang
