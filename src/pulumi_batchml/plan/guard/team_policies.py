"""Refusals in team namespaces: what would starve, or would take another team's nodes.

They read a team's pools and queues from its namespace, so they are the same for every platform.
"""

from collections.abc import Sequence

from pulumi_batchml.core import cel
from pulumi_batchml.core.jobs.kind import JobKind
from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.core.schedulers.guard_needs import GuardNeeds
from pulumi_batchml.plan.guard.quota_gate_policy import gate_policy
from pulumi_batchml.plan.guard.team_checks import (
    TEAM,
    own_queue,
)
from pulumi_batchml.plan.guard.team_jobs import job_policy
from pulumi_batchml.plan.guard.team_pods import pod_policy


def team_policies(needs: GuardNeeds, kinds: Sequence[JobKind]) -> list[Manifest]:
    jobs = job_policy(needs, kinds) if kinds else []
    groups = _groups(needs) if needs.groups_name_queue else []
    gate = gate_policy(needs) if needs.has_quota_gate else []
    return [*jobs, *pod_policy(needs), *groups, *gate]


def _groups(needs: GuardNeeds) -> list[Manifest]:
    return cel.policy(
        "team-groups",
        needs.group_targets,
        in_teams=True,
        variables={**TEAM, "queue": "object.?spec.?queue.orValue('')", "field": "'spec.queue'"},
        checks=[own_queue()],
    )
