"""The marks and task groups that KubeRay writes for YuniKorn."""

from collections.abc import Sequence

from pulumi_batchml.cheap import changed
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.core.kube.resources import container_requests, total
from pulumi_batchml.core.kube.unknown import attempt, otherwise
from pulumi_batchml.core.model.gang import Gang, Role
from pulumi_batchml.integrations.kinds.ray.read import borrows_cluster
from pulumi_batchml.integrations.schedulers.yunikorn.keys import (
    YUNIKORN_APP_ID,
    YUNIKORN_QUEUE,
    YUNIKORN_TASK_GROUP,
    YUNIKORN_TASK_GROUPS,
)
from pulumi_batchml.integrations.schedulers.yunikorn.task_groups import (
    TaskGroup,
    TaskGroups,
    derived_group,
)


def with_ray_groups(gang: Gang, is_wired: bool) -> Gang:
    if not is_wired:
        return gang
    entry = gang.entry
    roles = tuple(_marked(role, entry, gang.operator_groups) for role in gang.roles)
    is_derived = gang.operator_groups and YUNIKORN_TASK_GROUPS not in entry.annotations
    groups = _task_groups(entry, roles) if is_derived else ()
    return changed(gang, roles=roles, group=None, details=TaskGroups(groups))


def _marked(role: Role, entry: Entry, is_gang: bool) -> Role:
    """With what KubeRay copies to its pods for YuniKorn."""
    labels = {key: entry.labels.get(key) for key in (YUNIKORN_APP_ID, YUNIKORN_QUEUE)}
    annotations = {}
    if is_gang:
        annotations = {
            YUNIKORN_TASK_GROUP: role.name,
            YUNIKORN_TASK_GROUPS: entry.annotations.get(YUNIKORN_TASK_GROUPS),
        }
    labels = {key: value for key, value in labels.items() if value is not None}
    patch = {"metadata": {"labels": labels, "annotations": annotations}}
    return role.patched(patch)


def _task_groups(entry: Entry, roles: Sequence[Role]) -> tuple[TaskGroup, ...]:
    """KubeRay counts only the template's own containers, and always minReplicas."""

    def group(role: Role) -> TaskGroup:
        written: Manifest = entry.at(*role.path[:-1])
        members = 1
        if "workerGroupSpecs" in role.path:
            members = otherwise(written.get("minReplicas"), 0) * otherwise(
                written.get("numOfHosts"), 1
            )
        size = attempt(lambda: total(map(container_requests, role.pod_spec["containers"])))
        return derived_group(role.name, members, size, role.template["spec"])

    return () if borrows_cluster(entry) else tuple(map(group, roles))
