"""Refusals in team namespaces: what would starve, or would take another team's nodes.

They read a team's pools and queues from its namespace.
"""

from collections.abc import Sequence

from pulumi_batchml.core import cel
from pulumi_batchml.core.jobs.kind import JobKind
from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.core.schedulers.guard_needs import GuardNeeds
from pulumi_batchml.plan.guard.backlog_policy import backlog_policy
from pulumi_batchml.plan.guard.baseline import baseline_policies
from pulumi_batchml.plan.guard.member_policy import member_policy
from pulumi_batchml.plan.guard.priority_policy import priority_policies
from pulumi_batchml.plan.guard.team_checks import TEAM, is_others_queue, own_queue
from pulumi_batchml.plan.guard.team_jobs import job_policy
from pulumi_batchml.plan.guard.team_pods import pod_policy


def team_policies(
    needs: GuardNeeds,
    kinds: Sequence[JobKind],
    our_queues: Sequence[str] | None = None,
    highest_priority: int = 0,
) -> list[Manifest]:
    """`our_queues` is given where the scheduler also serves work that is not the platform's."""
    return [
        *(job_policy(needs, kinds, our_queues) if kinds else ()),
        *pod_policy(needs, our_queues),
        *(_groups(needs, our_queues) if needs.groups_name_queue else ()),
        *(backlog_policy(kinds) if needs.has_quota_gate else ()),
        *priority_policies(needs, kinds, highest_priority),
        *member_policy(),
        *baseline_policies(kinds),
    ]


def _groups(needs: GuardNeeds, our_queues: Sequence[str] | None) -> list[Manifest]:
    is_older = "false"
    if our_queues is not None:
        is_older = f"{cel.IS_ADOPTED} && {is_others_queue(needs, 'variables.queue', our_queues)}"
    return cel.policy(
        "team-groups",
        needs.group_targets,
        in_teams=True,
        variables={**TEAM, "queue": "object.?spec.?queue.orValue('')", "field": "'spec.queue'"},
        checks=[own_queue(needs, unless=is_older)],
    )
