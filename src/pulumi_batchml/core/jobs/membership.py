"""Which scheduler, queue and group a job's pods ask for."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pulumi_batchml.cheap import changed
from pulumi_batchml.core.jobs.surroundings import Surroundings
from pulumi_batchml.core.kube.objects import dig
from pulumi_batchml.core.kube.unknown import attempt, is_unknown
from pulumi_batchml.core.model import families as keys
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.families import SCHEDULER_NAMES, Family
from pulumi_batchml.core.model.gang import Gang, Role
from pulumi_batchml.integrations.schedulers.yunikorn.task_groups import with_task_groups


def family_of_pods(roles: Sequence[Role], around: Surroundings) -> Family | None:
    """A named group says most, then the scheduler's name. Other marks may be left over."""
    for family in (Family.VOLCANO, Family.COSCHEDULING):
        if group_named(roles, family):
            return family
    names = [name for role in roles if (name := role.pod_spec.get("schedulerName"))]
    if named := next(filter(None, map(around.family_of, names)), None):
        return named
    for role in roles:
        for key in (*role.labels, *role.annotations):
            if marked := _MARKS.get(key):
                return marked
    meant = filter(None, map(around.meant_by, names))
    return next(filter(None, map(around.family_of, meant)), None)


def group_named(roles: Iterable[Role], family: Family | None) -> str | None:
    """The PodGroup that the pods join by themselves."""
    for role in roles:
        if family is Family.COSCHEDULING:
            name = first_mark(role.labels, *keys.COSCHEDULING_GROUP)
        else:
            name = first_mark(role.annotations, *_GROUP_ANNOTATIONS.get(family, ()))
        if name:
            return name
    return None


def app_id(role: Role) -> str | None:
    """In YuniKorn's order of precedence."""
    return (
        first_mark(role.labels, keys.YUNIKORN_APP_ID)
        or first_mark(role.annotations, keys.YUNIKORN_APP_ID)
        or first_mark(role.labels, "applicationId", "spark-app-selector")
    )


def enrolled(gang: Gang, *, operator_names: bool = False, overwrites: bool = False) -> Gang:
    """The gang with what follows from its family.

    `operator_names`: its operator fills in schedulerName. `overwrites`: even one that is set.
    """
    if is_unknown(gang.family):
        unknown: Any = gang.family
        roles = tuple(changed(role, scheduler=unknown) for role in gang.roles)
        return changed(gang, roles=roles, queue=unknown, group=unknown, is_grouped=unknown)

    def scheduler(role: Role) -> str | None:
        own: str | None = dig(role.template, "spec", "schedulerName")
        if operator_names and gang.family and (overwrites or not own):
            return gang.scheduler or SCHEDULER_NAMES[gang.family]
        return own

    group = gang.group if gang.operator_groups else attempt(group_named, gang.roles, gang.family)
    gang = changed(
        gang,
        roles=tuple(changed(role, scheduler=attempt(scheduler, role)) for role in gang.roles),
        queue=attempt(_queue, gang),
        group=group,
        is_grouped=gang.is_grouped or gang.operator_groups or group is not None,
    )
    if gang.family is not Family.YUNIKORN:
        return gang
    reserved: Any = attempt(with_task_groups, gang)
    if is_unknown(reserved):
        return changed(gang, task_groups=reserved, task_groups_fault=reserved, is_grouped=reserved)
    return reserved  # type: ignore[no-any-return]


def _queue(gang: Gang) -> str | None:
    if gang.family is Family.VOLCANO and gang.operator_groups:
        return gang.queue
    for role in gang.roles:
        own_labels, annotations, name = role.labels, role.annotations, None
        if gang.family is Family.VOLCANO:
            name = first_mark(annotations, keys.VOLCANO_QUEUE)
        elif gang.family is Family.KAI:
            name = first_mark(gang.entry.labels, keys.KAI_QUEUE) or first_mark(
                own_labels, keys.KAI_QUEUE
            )
        elif gang.family is Family.COSCHEDULING:
            name = first_mark(own_labels, labels.QUEUE)
        elif gang.family is Family.YUNIKORN:
            name = first_mark(own_labels, keys.YUNIKORN_QUEUE) or first_mark(
                annotations, keys.YUNIKORN_QUEUE
            )
            name = name or first_mark(own_labels, "queue")
        if name:
            return name
    return None


def first_mark(written: Mapping[str, Any], *names: str) -> str | None:
    for name in names:
        if written.get(name):
            return str(written[name])
    return None


_GROUP_ANNOTATIONS: dict[Family | None, Sequence[str]] = {
    Family.VOLCANO: keys.VOLCANO_GROUP,
    Family.KAI: (keys.KAI_GROUP,),
}
_MARKS = {
    keys.VOLCANO_QUEUE: Family.VOLCANO,
    keys.KAI_QUEUE: Family.KAI,
    keys.YUNIKORN_APP_ID: Family.YUNIKORN,
    keys.YUNIKORN_QUEUE: Family.YUNIKORN,
    keys.YUNIKORN_TASK_GROUP: Family.YUNIKORN,
    keys.YUNIKORN_TASK_GROUPS: Family.YUNIKORN,
}
