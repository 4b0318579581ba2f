"""Refusals in team namespaces: what would starve, or would take another team's nodes.

They read a team's pools and queues from its namespace, so they are the same for every platform.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from pulumi_batchml.guard import cel
from pulumi_batchml.guard.cel import Check, by_kind, literal, pod_gpus, selected_pool
from pulumi_batchml.guard.gate_policy import gate_policy
from pulumi_batchml.guard.needs import GuardNeeds
from pulumi_batchml.guard.slot_checks import run_is_named, slot_checks
from pulumi_batchml.kube.objects import Manifest
from pulumi_batchml.kube.resources import GPU
from pulumi_batchml.model import marks
from pulumi_batchml.workloads.kind import JobKind

_TEAM = {
    "notes": "has(namespaceObject.metadata.annotations) ? "
    "dyn(namespaceObject.metadata.annotations) : dyn({})",
    "queues": f"variables.notes[?'{marks.QUEUES}'].orValue('')",
}
_PREPARE = "Fix: batchml prepare JOB.yaml --team {request.namespace}"
_MATCHES_TAINT = (
    f"t.?key.orValue('') in ['', '{marks.POOL}'] && t.?effect.orValue('') in ['', 'NoSchedule']"
)
_FIRST_POOL = "{" + selected_pool("variables.%s[0]") + "}"


def team_policies(needs: GuardNeeds, kinds: Sequence[JobKind]) -> list[Manifest]:
    jobs = _jobs(needs, kinds) if kinds else []
    groups = _groups(needs.group_api) if needs.group_api else []
    return [*jobs, *_pods(needs), *groups, *(gate_policy(needs) if needs.gated_groups else ())]


def _jobs(needs: GuardNeeds, kinds: Sequence[JobKind]) -> list[Manifest]:
    views = [kind.admission_view() for kind in kinds]
    role_gpus = f"r.?replicas.orValue(1) * {pod_gpus('r.template.spec')}"
    variables = {
        **_TEAM,
        "scheduler": literal(needs.scheduler_name),
        "roles": f"({by_kind(kinds, (view.roles for view in views))})"
        ".filter(r, r.?template.?spec.hasValue())",
        "queue": by_kind(kinds, (view.queue for view in views)),
        "field": by_kind(kinds, (literal(view.queue_field) for view in views)),
        "fallback": by_kind(kinds, (view.default_scheduler for view in views)),
    }
    # Only an operator that makes a PodGroup fills in the scheduler.
    schedulers, outcome = ["", needs.scheduler_name], "would wait for ever in the default one"
    if not needs.jobs_name_queue:
        schedulers, outcome = schedulers[1:], "would be rejected"
        first = needs.queue_in("variables.roles[0].template")
        variables["queue"] = f"variables.roles.size() == 0 ? '' : {first}"
        variables["field"] = literal(f"{needs.queue_place} of each role")
    variables |= {
        "formerRoles": _of_old_object(variables["roles"]),
        "formerQueue": _of_old_object(variables["queue"]),
        "share": needs.share_of("variables.queue"),
        "pods": "variables.roles.map(r, r.template.spec)",
        "gpus": f"([0] + variables.roles.map(r, {role_gpus})).sum()",
        **_placement_variables(),
        "astray": f"variables.pods.filter(p, {_queue_for(selected_pool('p'))} != variables.share)",
    }
    is_unchanged = "variables.formerQueue == variables.queue"
    demands = [*needs.demands.items(), *filter(None, map(_own_demand, kinds))]
    checks = [
        *(
            replace(check, holds=f"request.kind.kind != {literal(kind)} || ({check.holds})")
            for kind, check in demands
        ),
        Check(
            "!(variables.queue in ['', 'default'])",
            f"This job names no queue, and {outcome}. "
            f"{_PREPARE}, or set {{variables.field}} to one of: {{variables.queues}}",
        ),
        Check(
            f"oldObject == null || variables.formerQueue == '' || {is_unchanged}",
            "This job is in queue {variables.formerQueue}, where its new pods would go too. "
            "Fix: keep it within that queue, or delete it and submit it again",
        ),
        # One that is running keeps its leaf, even if the slots have changed since.
        _own_queue(unless=f"oldObject != null && {is_unchanged}"),
        Check(
            "variables.pods.all(p, "
            f"p.?schedulerName.orValue(variables.fallback) in {literal(schedulers)})",
            f"A role of this job bypasses the gang scheduler, {needs.scheduler_name}. {_PREPARE}",
        ),
        *_placement_checks(_PREPARE),
        Check(
            "variables.astray.size() == 0",
            f"Queue {{variables.queue}} is not for pool {_FIRST_POOL % 'astray'}, whose queue is "
            f"{{{_queue_for(selected_pool('variables.astray[0]'))}}}. {_PREPARE} --pool POOL",
        ),
        Check(
            f"variables.pods.exists(p, variables.share.endsWith('-' + {selected_pool('p')}))",
            "No role of this job runs on the pool of queue {variables.queue}, and helper nodes "
            f"are only for gangs on that pool. {_PREPARE} --pool POOL",
        ),
        *(_group_checks(kinds) if needs.jobs_name_queue else [_one_queue(needs)]),
        *(slot_checks(_PREPARE) if needs.has_slots else ()),
    ]
    targets = cel.job_targets(kinds)
    return cel.policy("team-jobs", targets, in_teams=True, variables=variables, checks=checks)


def _own_demand(kind: JobKind) -> tuple[str, Check] | None:
    demand = kind.admission_view().demand
    return (kind.kind, Check(demand[0], f"{demand[1]}. {_PREPARE}")) if demand else None


def _one_queue(needs: GuardNeeds) -> Check:
    return Check(
        f"variables.roles.all(r, {needs.queue_in('r.template')} == variables.queue)",
        f"The roles of this job name different queues, and the first pod's would count. {_PREPARE}",
    )


def _group_checks(kinds: Sequence[JobKind]) -> list[Check]:
    """A queue admits a PodGroup by the size that its operator gives it."""
    views = [kind.admission_view() for kind in kinds]
    counted = (
        f"{cel.container_gpus('c', 'requests')} >= {cel.container_gpus('c', 'limits')} || "
        f"({by_kind(kinds, (view.counts_limits for view in views))})"
    )
    return [
        Check(
            f"variables.pods.all(p, p.?containers.orValue([]).all(c, {counted}))",
            f"A container has {GPU} in limits but not in requests, so the queue would not count "
            f"its GPUs. {_PREPARE}, or repeat the GPUs in requests",
        ),
        Check(
            f"({by_kind(kinds, (view.declared_gpus_cover for view in views))}) == true",
            "minResources has fewer GPUs than the {variables.gpus} that the pods use, so the queue "
            f"would not count them all. {_PREPARE}, or correct the size that the job states",
        ),
    ]


def _pods(needs: GuardNeeds) -> list[Manifest]:
    scheduled = f"p.?schedulerName.orValue('') == {literal(needs.scheduler_name)}"
    aims_at_pools = (
        f"{scheduled} || {selected_pool('p')} != '' || {pod_gpus('p')} > 0 || "
        f"p.?nodeName.orValue('') != '' || p.?tolerations.orValue([]).exists(t, {_MATCHES_TAINT})"
    )
    is_daemon = f"{cel.BY_DAEMON_SET} && {pod_gpus('p')} == 0"
    note = "variables.template.?metadata.?annotations[?%s].orValue('')"
    queue = needs.queue_in("variables.template")
    in_group = "false"
    if needs.group_annotation:  # KubeRay runs a gang's submitter as a Job, and JobSet each role.
        group = note % literal(needs.group_annotation)
        in_group = f"request.kind.kind in ['Pod', 'Job'] && {group} != ''"
    is_helper = f"{note % literal(marks.HELPER)} != ''"
    wanted = _queue_for(selected_pool("variables.pods[0]"))
    names_queue, choices = f"{in_group} || {queue} == {wanted}", wanted
    if needs.has_slots:
        # A running gang's leaf may be gone since, and it must still get a lost pod back.
        of_a_job = f"{in_group} || {note % literal(marks.RUN)} != '' || {is_helper}"
        is_listed = f"({of_a_job} || {queue} in variables.queues.split(', '))"
        names_queue = f"{needs.share_of(queue)} == {wanted} && {is_listed}"
        own = f"variables.queues.split(', ').filter(q, {needs.share_of('q')} == {wanted})"
        choices = f"{own}.join(' or ')"
    variables = {
        **_TEAM,
        "template": cel.POD_TEMPLATE,
        "pods": f"[variables.template.spec].filter(p, ({aims_at_pools}) && !({is_daemon}))",
        **_placement_variables(),
    }
    checks = [
        Check(
            f"variables.pods.all(p, {scheduled})",
            "This pod asks for GPUs, or could land on the platform's pools, but bypasses the gang "
            f"scheduler and so the quotas. Fix: set schedulerName: {needs.scheduler_name} and "
            f"{needs.queue_place} to one of: {{variables.queues}}",
        ),
        *_placement_checks(
            f"Fix: give it a nodeSelector and a toleration for {marks.POOL}, with a pool of one of "
            "these queues: {variables.queues}"
        ),
        Check(
            f"variables.pods.size() == 0 || ({names_queue})",
            f"This pod does not name its team's queue for pool {_FIRST_POOL % 'pods'}. "
            f"Fix: set {needs.queue_place}: {{{choices}}}",
        ),
        Check(
            f"{in_group} || {is_helper} || "
            f"variables.pods.all(p, {wanted}.endsWith('-' + {selected_pool('p')}))",
            f"Pool {_FIRST_POOL % 'pods'} is only for the helpers of GPU gangs. "
            "Fix: use the pool of one of these queues: {variables.queues}",
        ),
    ]
    if needs.has_slots:
        checks.append(run_is_named(note % literal(marks.RUN)))
    return cel.policy(
        "team-pods", cel.POD_MAKERS, in_teams=True, variables=variables, checks=checks
    )


def _groups(api: str) -> list[Manifest]:
    return cel.policy(
        "team-groups",
        {api: ["podgroups"]},
        in_teams=True,
        variables={**_TEAM, "queue": "object.?spec.?queue.orValue('')", "field": "'spec.queue'"},
        checks=[_own_queue()],
    )


def _of_old_object(expression: str) -> str:
    return re.sub(r"\bobject\b", "oldObject", expression).replace(".roles", ".formerRoles")


def _own_queue(unless: str = "false") -> Check:
    return Check(
        f"({unless}) || variables.queue in variables.queues.split(', ')",
        "Queue {variables.queue} is not one of team {request.namespace}'s. "
        f"{_PREPARE}, or set {{variables.field}} to one of: {{variables.queues}}",
    )


def _placement_variables() -> dict[str, str]:
    """The pods among `variables.pods` that fail each of the placement checks."""
    pool = selected_pool("p")
    opens = f"t.?operator.orValue('') == 'Exists' || t.?value.orValue('') == {pool}"
    node_gpus = f"int(variables.notes[?('{marks.GPUS_OF_POOL}' + {pool})].orValue('0'))"
    return {
        "foreign": f"variables.pods.filter(p, {_queue_for(pool)} == '')",
        "repelled": "variables.pods.filter(p, "
        f"!p.?tolerations.orValue([]).exists(t, {_MATCHES_TAINT} && ({opens})))",
        "oversized": f"variables.pods.filter(p, {pod_gpus('p')} > {node_gpus})",
    }


def _placement_checks(fix: str) -> list[Check]:
    return [
        Check(
            "(oldObject != null && request.kind.kind == 'Pod') || "
            "variables.pods.all(p, p.?nodeName.orValue('') == '')",
            "nodeName bypasses the scheduler and so the quotas. Fix: remove it",
        ),
        Check(
            f"variables.pods.all(p, {selected_pool('p')} != '')",
            f"A pod selects no pool, so it could take another team's nodes. {fix}",
        ),
        Check(
            "variables.foreign.size() == 0",
            f"Team {{request.namespace}} has no share of pool {_FIRST_POOL % 'foreign'}. {fix}",
        ),
        Check(
            "variables.repelled.size() == 0",
            f"A pod does not tolerate the taint of pool {_FIRST_POOL % 'repelled'}, so it would "
            f"wait for ever. {fix}",
        ),
        Check(
            "variables.oversized.size() == 0",
            f"A pod asks for {{{pod_gpus('variables.oversized[0]')}}} GPUs, more than a node of "
            f"pool {_FIRST_POOL % 'oversized'} has. Fix: use fewer in each pod, or another pool",
        ),
    ]


def _queue_for(pool: str) -> str:
    return f"variables.notes[?('{marks.QUEUE_FOR_POOL}' + {pool})].orValue('')"
