"""YuniKorn's task groups, as its shim reads them from a pod."""

import functools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pulumi_batchml.cheap import changed
from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.core.kube.resources import Resources, times, total
from pulumi_batchml.core.kube.shapes import METADATA, PLACEMENT, check_shape, quantities
from pulumi_batchml.core.kube.unknown import attempt, known
from pulumi_batchml.core.model.gang import Gang, Role
from pulumi_batchml.errors import InputError
from pulumi_batchml.integrations.schedulers.yunikorn.keys import (
    YUNIKORN_TASK_GROUP,
    YUNIKORN_TASK_GROUPS,
)

_SHAPE = {"name": str, "minMember": int, "minResource": dict, **METADATA, **PLACEMENT}
_KEYS = {key.lower(): key for key in _SHAPE}


@dataclass(frozen=True)
class TaskGroup:
    """Room that YuniKorn holds with placeholder pods, until the real ones take it."""

    name: str
    members: int
    size: Resources
    spec: Mapping[str, Any]
    """The placeholders' selector, tolerations, affinity and annotations."""
    is_derived: bool = False
    """Whether an operator wrote it."""


@dataclass(frozen=True)
class TaskGroups:
    """The `details` of a gang on YuniKorn."""

    groups: tuple[TaskGroup, ...] = ()
    fault: str | None = None
    """Why YuniKorn would drop them all."""


def task_groups_of(gang: Gang) -> tuple[TaskGroup, ...]:
    return attempt(lambda: _details(gang).groups)


def task_groups_fault(gang: Gang) -> str | None:
    return attempt(lambda: _details(gang).fault)


def task_group_of(role: Role, gang: Gang) -> TaskGroup | None:
    if role.placeholder is None:
        return None
    by_name = {group.name: group for group in task_groups_of(gang)}
    return by_name.get(role.annotations[YUNIKORN_TASK_GROUP])


def members_of(gang: Gang) -> list[tuple[Role, TaskGroup]]:
    return [(role, group) for role in gang.roles if (group := task_group_of(role, gang))]


def reserved(gang: Gang) -> Resources:
    """What its placeholders take."""
    return total(times(group.size, group.members) for group in task_groups_of(gang))


@functools.lru_cache(maxsize=256)
def parse_task_groups(text: str) -> tuple[TaskGroup, ...]:
    try:
        groups = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"they are not JSON ({error})") from None
    if not isinstance(groups, list) or not all(isinstance(group, dict) for group in groups):
        raise InputError("they are not a list of objects")
    return tuple(map(_task_group, groups))


def derived_group(name: str, members: int, size: Resources, pod: Manifest) -> TaskGroup:
    """As an operator writes it."""
    return TaskGroup(name, members, size, {key: pod.get(key) for key in PLACEMENT}, is_derived=True)


def leading_roles(gang: Gang) -> Sequence[Role]:
    """Those of which YuniKorn may see a pod first."""
    return [role for role in gang.roles if not role.is_spawned]


def with_task_groups(gang: Gang) -> Gang:
    """Each role with its group, which sets its minimum. Only the first pod's groups count."""
    groups = task_groups_of(gang)
    texts = (role.annotations.get(YUNIKORN_TASK_GROUPS) for role in leading_roles(gang))
    try:
        if not groups and (text := next(filter(None, texts), None)):
            groups = parse_task_groups(str(text))
        if empty := next((group for group in groups if group.members < 1), None):
            raise InputError(f"group {empty.name} has minMember {empty.members}")
    except InputError as error:
        return changed(gang, details=TaskGroups(fault=str(error)), is_grouped=True)
    if not groups:
        return gang
    roles = _with_groups(gang.roles, groups)
    minimum = sum(role.minimum for role in roles if not role.starts_later)
    return changed(
        gang,
        roles=roles,
        minimum=minimum,
        details=TaskGroups(groups),
        has_role_minimums=True,
        is_grouped=True,
        runs_short=False,
    )


def _details(gang: Gang) -> TaskGroups:
    details = known(gang.details)
    return details if isinstance(details, TaskGroups) else TaskGroups()


def _with_groups(roles: Sequence[Role], groups: Sequence[TaskGroup]) -> tuple[Role, ...]:
    by_name = {group.name: group for group in groups}
    places = {group.name: group.members for group in groups}
    joined = []
    for role in roles:
        if group := by_name.get(role.annotations.get(YUNIKORN_TASK_GROUP, "")):
            taken = min(role.replicas, places[group.name])
            places[group.name] -= taken
            role = changed(role, placeholder=group.size, minimum=taken)
        joined.append(role)
    return tuple(joined)


def _task_group(written: dict[str, Any]) -> TaskGroup:
    group = {_KEYS.get(key.lower(), key): value for key, value in written.items()}  # As Go does.
    check_shape(group, (), _SHAPE)
    for key in ("name", "minMember", "minResource"):
        if group.get(key) in (None, ""):
            raise InputError(f"a group has no {key}")
    return TaskGroup(group["name"], group["minMember"], quantities(group, ("minResource",)), group)
