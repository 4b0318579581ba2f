"""Rules that keep a YuniKorn gang's placeholders like its pods."""

import json
import re
from collections.abc import Iterator

from pulumi_batchml.check.analysis.eviction import is_exposed, repacks
from pulumi_batchml.check.analysis.fit import GangFit
from pulumi_batchml.check.analysis.placement import Placement
from pulumi_batchml.check.analysis.resource_quotas import quotas_of
from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import ERROR, WARNING, Fault, error_if
from pulumi_batchml.check.rules.quotas import FITS_RESOURCE_QUOTA
from pulumi_batchml.check.rules.rule import KARPENTER, rule
from pulumi_batchml.check.rules.subjects import fits_on, gang_fault, gangs_on
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import dig
from pulumi_batchml.core.kube.placement import node_terms
from pulumi_batchml.core.kube.quantity import UNIT, format_quantity
from pulumi_batchml.core.kube.resources import PODS, describe, exceeded, is_device, passed, times
from pulumi_batchml.core.kube.unknown import attempt
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.gang import Gang, Role
from pulumi_batchml.errors import suggest
from pulumi_batchml.integrations.schedulers.yunikorn.keys import (
    YUNIKORN_APP_ID,
    YUNIKORN_PARAMETERS,
    YUNIKORN_TASK_GROUP,
    YUNIKORN_TASK_GROUPS,
)
from pulumi_batchml.integrations.schedulers.yunikorn.read import YUNIKORN, app_id
from pulumi_batchml.integrations.schedulers.yunikorn.rules.exceptions import (
    DRIVER_SECONDS,
    NAME_EACH_RUN,
    WRITE_EMPTY_GROUPS,
    WRITE_TASK_GROUPS,
    derived_groups_fix,
    own_groups_fix,
)
from pulumi_batchml.integrations.schedulers.yunikorn.setup import YuniKornSetup
from pulumi_batchml.integrations.schedulers.yunikorn.task_groups import (
    TaskGroup,
    members_of,
    reserved,
    task_group_of,
    task_groups_fault,
    task_groups_of,
)

_GANGS, _FITS = gangs_on(YUNIKORN), fits_on(YUNIKORN)
_GROUPS = ("metadata", "annotations", YUNIKORN_TASK_GROUPS)
_IN_POD_NAME = re.compile(r"[a-z0-9.-]*")
_APP_ID_KEPT, _GROUP_NAME_KEPT = 28, 20


@rule("yk-task-groups-valid", ERROR, _GANGS, YUNIKORN, *WRITE_EMPTY_GROUPS)
def task_groups_valid(gang: Gang, _: Snapshot) -> Iterator[Fault]:
    """One bad task group makes YuniKorn drop them all, and place the pods one by one. KubeRay
    writes a group of 0 for workers with no minReplicas.

    Fix: give each group a name, minResource and a minMember of at least 1; leave empty ones out.
    """
    if task_groups_fault(gang):
        fix = derived_groups_fix(gang) or "correct them, and leave out groups that have no pods"
        problem = f"is no gang, since YuniKorn drops all its task groups: {task_groups_fault(gang)}"
        yield gang_fault(gang, problem, fix, _GROUPS, role=gang.roles[0] if gang.roles else None)


@rule("yk-gang-app-id", ERROR, _GANGS, YUNIKORN)
def unique_app_id(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """A gang forms once for each application. Pods with no id share one for their namespace, so
    later gangs get no placeholders. Our gate writes the id itself.

    Fix: give all pods of a run one fresh yunikorn.apache.org/app-id.
    """
    if not task_groups_of(gang) or gang.operator in NAME_EACH_RUN or _is_named_by_guard(gang):
        return
    if snapshot.setups.of(YuniKornSetup).is_gated(gang):
        return
    ids = {app_id(role) for role in gang.active_roles if not role.is_replaceable}
    fix = f"label all its pods with a {YUNIKORN_APP_ID} that no other run has"
    if not ids:
        return
    if ids == {None}:
        problem = "has no application id, so only the first gang in its namespace will form"
        yield gang_fault(gang, problem, fix, severity=WARNING)
    elif len(ids) > 1:
        yield gang_fault(gang, "has roles in different applications, which form a gang each", fix)
    elif (
        first := snapshot.once(_first_by_app_id).get(name := ids.pop(), gang.entry)
    ) is not gang.entry:
        problem = f"has the application id {name} of {first.reference}, so it will form no gang"
        is_copy = (first.reference, first.namespace) == (gang.reference, gang.namespace)
        yield from () if is_copy else [gang_fault(gang, problem, fix, related=[first])]
    elif gang.reference.partition("/")[0] != gang.kind or gang.entry.at("metadata", "name") is None:
        problem = f"gives every run the application id {name}, so a prompt rerun forms no gang"
        yield gang_fault(gang, problem, fix, severity=WARNING)


@rule("yk-gang-every-template", ERROR, _GANGS, YUNIKORN, explains=("gang-min-partial",))
def every_template(gang: Gang, _: Snapshot) -> Iterator[Fault]:
    """YuniKorn reads task groups and their parameters only from whichever pod comes first, and a
    pod takes a placeholder only of the group that it names.

    Fix: put the same groups and parameters on every template, and have each name its group.
    """
    if not task_groups_of(gang):
        return
    names = [group.name for group in task_groups_of(gang)]
    members = [role for role in gang.roles if _is_member(role, gang)]
    for role in [role for role in members if task_group_of(role, gang) is None][:1]:
        name = role.annotations.get(YUNIKORN_TASK_GROUP)
        what = f"the task group {name}, which is not defined" if name else "no task group"
        fix = suggest(str(name), names) if name else f"annotate it with {YUNIKORN_TASK_GROUP}"
        problem = f"{role.name} names {what}, so no room is held for it"
        yield gang_fault(gang, problem, fix, _GROUPS[:2], (), error_if(bool(name)), role)
        return
    if gang.operator in DRIVER_SECONDS:  # The driver always comes first.
        return
    for key in (YUNIKORN_TASK_GROUPS, YUNIKORN_PARAMETERS):
        for role in [r for r in members if _meaning(r, key) != _meaning(members[0], key)][:1]:
            problem = (
                f"{role.name} and {members[0].name} differ in {key}, and whichever is first counts"
            )
            fix = "give every template the same value"
            yield gang_fault(gang, problem, fix, (*_GROUPS[:2], key), (), WARNING, role)
            return


@rule("yk-task-groups-match-pods", WARNING, _GANGS, YUNIKORN, unless=("yk-gang-every-template",))
def groups_match_pods(gang: Gang, _: Snapshot) -> Iterator[Fault]:
    """Each member of a task group gets a placeholder, and so a node, whether or not a pod comes to
    take it.

    Fix: make each minMember the number of pods that name the group.
    """
    if gang.kind == "Pod":  # It may make the others itself, as a driver does.
        return
    for group in task_groups_of(gang):
        roles = [role for role in gang.roles if task_group_of(role, gang) is group]
        if group.is_derived or any(role.growth != 0 for role in roles):
            continue
        if (pods := sum(role.replicas for role in roles)) < group.members:
            problem = (
                f"task group {group.name} holds room for {group.members} pods, but {pods} name "
                "it, so the rest stays idle until the timeout"
            )
            fix = f"set its minMember to {pods}" if pods else "remove that group"
            yield gang_fault(gang, problem, fix, _GROUPS, role=gang.roles[0])
            return


@rule(
    "yk-min-resource-covers-pod",
    ERROR,
    _GANGS,
    YUNIKORN,
    *WRITE_TASK_GROUPS,
)
def min_resource_covers_pod(gang: Gang, _: Snapshot) -> Iterator[Fault]:
    """A pod that is larger than its placeholder in any resource cancels its group's placeholders.
    Operators leave their own sidecars out of the groups that they write, which is a warning.

    Fix: derive minResource from the whole pod, with sidecars, devices and Spark's overhead.
    """
    for role, group in members_of(gang):
        for name in exceeded(role.requests, group.size)[:1]:
            fix = f"set {name} in its minResource to {format_quantity(role.requests[name])}"
            if group.is_derived:
                fix = f"{own_groups_fix(gang)}, each of its pod's whole size"
            yield gang_fault(
                gang,
                f"each {role.name} pod needs {describe(name, role.requests[name])}, but task group "
                f"{group.name} holds {describe(name, group.size.get(name, 0))}, so the pod loses "
                "its place",
                fix,
                _GROUPS,
                severity=error_if(not group.is_derived),
                role=role,
            )
            return


@rule("yk-placeholder-placement", ERROR, _FITS, YUNIKORN)
def placeholder_placement(fit: GangFit, snapshot: Snapshot) -> Iterator[Fault]:
    """Placeholders take their selector, tolerations and affinity only from the task group. An error
    where that keeps them off every pool that the pods can use.

    Fix: copy them from the pod into the group.
    """
    for one in fit.roles:
        role, group = one.role, task_group_of(one.role, fit.gang)
        if group is None or group.is_derived or not (key := _difference(role, group)):
            continue
        devices = list(filter(is_device, group.size))
        allowed = Placement(group.spec, devices, one.placement.all_pools).machines
        is_apart = bool(one.machines) and not one.machines.keys() & allowed.keys()
        outcome = "cannot be placed on its pool" if is_apart else "may not get the pods' nodes"
        problem = (
            f"task group {group.name} differs from {role.name} in {key}, so its placeholders "
            f"{outcome}"
        )
        fix = f"copy the pod's {key} into the group"
        severity = error_if(is_apart and one.placement.is_confined)
        yield gang_fault(fit.gang, problem, fix, _GROUPS, (), severity, role)
        return


@rule("yk-placeholder-do-not-disrupt", WARNING, _FITS, YUNIKORN, KARPENTER)
def placeholder_protected(fit: GangFit, snapshot: Snapshot) -> Iterator[Fault]:
    """Placeholders take annotations only from the task group. One that Karpenter evicts is not made
    again, so the gang waits until its timeout.

    Fix: add do-not-disrupt to the group's annotations, or set the pool to WhenEmpty.
    """
    for one in fit.roles:
        role, group = one.role, task_group_of(one.role, fit.gang)
        if group is None or dig(group.spec, "annotations", labels.DO_NOT_DISRUPT) == "true":
            continue
        pools = [pool.entry for pool in one.landing_pools if repacks(pool)]
        if pools and not is_exposed(fit.gang, role, snapshot):
            problem = (
                f"task group {group.name} is not marked do-not-disrupt, on a pool that repacks"
            )
            fix = (
                f'add {labels.DO_NOT_DISRUPT}: "true" to the group\'s annotations, or set '
                f"spec.disruption.consolidationPolicy of {pools[0].reference} to WhenEmpty"
            )
            yield gang_fault(fit.gang, problem, fix, _GROUPS, pools, role=role)
            return


@rule("yk-placeholder-creatable", ERROR, _GANGS, YUNIKORN, unless=(FITS_RESOURCE_QUOTA,))
def placeholder_creatable(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """If a placeholder is refused, the pods are placed one by one, even under Hard. Its name is
    made of the application id and the group's, and a ResourceQuota counts it beside its pod.

    Fix: use lower-case DNS names, and YuniKorn's queues in place of a ResourceQuota.
    """
    if not task_groups_of(gang):
        return
    names = [(app_id(gang.roles[0]) or "")[:_APP_ID_KEPT]]
    names += [group.name[:_GROUP_NAME_KEPT] for group in task_groups_of(gang)]
    for name in [name for name in names if not _IN_POD_NAME.fullmatch(name)][:1]:
        problem = f"is no gang, since {name} cannot be part of a placeholder pod's name"
        yield gang_fault(gang, problem, "use only lower-case letters, digits and dashes")
        return
    for entry, hard in quotas_of(gang, snapshot):
        pods = sum(group.members for group in task_groups_of(gang)) * UNIT
        doubled = times({**reserved(gang), PODS: pods}, 2)
        for name in passed(doubled, hard)[:1]:
            yield gang_fault(
                gang,
                f"needs {describe(name, doubled[name])} for its pods and their placeholders, but "
                f"{entry.reference} allows {describe(name, hard[name])}",
                f"raise {entry.reference} to {describe(name, doubled[name])}, or remove it and "
                "rely on the queue",
                related=[entry],
                severity=WARNING,
            )
            return


def _is_member(role: Role, gang: Gang) -> bool:
    """An autoscaler's group with a minimum of none has no task group."""
    is_spare = gang.is_elastic and not role.minimum and YUNIKORN_TASK_GROUP not in role.annotations
    return bool(role.replicas) and not role.starts_later and not is_spare


def _is_named_by_guard(gang: Gang) -> bool:
    return all(labels.RUN in role.annotations for role in gang.roles)


def _first_by_app_id(snapshot: Snapshot) -> dict[str | None, Entry]:
    def key(gang: Gang) -> str | None:
        return (
            app_id(gang.roles[0]) if task_groups_of(gang) and not _is_named_by_guard(gang) else None
        )

    found = ((attempt(key, gang), gang.entry) for gang in reversed(snapshot.once(_GANGS)))
    return {name: entry for name, entry in found if isinstance(name, str)}


def _meaning(role: Role, key: str) -> object:
    text = str(role.annotations.get(key) or "")
    try:
        return sorted(json.dumps(group, sort_keys=True) for group in json.loads(text))
    except (ValueError, TypeError):
        return sorted(text.split())


def _difference(role: Role, group: TaskGroup) -> str | None:
    pod, spec = role.pod_spec, group.spec
    if _as_sets(node_terms(pod)) != _as_sets(node_terms(spec)):
        is_selector = (pod.get("nodeSelector") or {}) != (spec.get("nodeSelector") or {})
        return "nodeSelector" if is_selector else "affinity"
    tolerated = [
        {str(one.get("key")) for one in holder.get("tolerations") or ()} for holder in (pod, spec)
    ]
    if "None" not in tolerated[1] and {
        k for k in tolerated[0] - tolerated[1] if "node.kubernetes.io/" not in k
    }:
        return "tolerations"
    return None


def _as_sets(terms: object) -> object:
    if isinstance(terms, list):
        return frozenset(map(_as_sets, terms))
    return (
        frozenset((k, _as_sets(v)) for k, v in terms.items())
        if isinstance(terms, dict)
        else str(terms)
    )
