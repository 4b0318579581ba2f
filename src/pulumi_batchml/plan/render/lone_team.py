"""A team that is deployed by itself, beside pools and controllers that others make."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from pulumi_batchml.core.jobs.kinds import kinds_run_by
from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.core.model.description import Description
from pulumi_batchml.core.model.plan import Part, Plan
from pulumi_batchml.core.schedulers.by_name import SCHEDULERS
from pulumi_batchml.plan.aws.access import access_entries
from pulumi_batchml.plan.aws.context import EksCluster
from pulumi_batchml.plan.render.isolation import NO_WALLS, Walls
from pulumi_batchml.plan.render.node_classes import NodeSettings
from pulumi_batchml.plan.render.operators import known_operators, operators_named
from pulumi_batchml.plan.render.parts import pool_part, priority_classes, team_part
from pulumi_batchml.plan.render.platform import with_description
from pulumi_batchml.plan.render.queues import derive_queues
from pulumi_batchml.plan.render.teams import describe
from pulumi_batchml.spec.controllers import GuardSpec, OperatorSpec, SchedulerSpec
from pulumi_batchml.spec.karpenter import KarpenterSpec
from pulumi_batchml.spec.pool import PoolSpec
from pulumi_batchml.spec.shares import Share, team_shares
from pulumi_batchml.spec.team import TeamSpec


@dataclass(frozen=True)
class Neighbours:
    """What the cluster is said to have."""

    pools: Mapping[str, PoolSpec]
    karpenters: Mapping[str, KarpenterSpec | None]
    """By pool, where it is known."""
    scheduler: SchedulerSpec
    operators: Sequence[OperatorSpec]
    priorities: Mapping[str, int]
    walls: Walls = NO_WALLS
    guard: GuardSpec | None = None

    @property
    def has_gate(self) -> bool | None:
        """None where it is not known."""
        if self.guard:
            return self.guard.has_gate(self.scheduler)
        return self.scheduler.needs_gate or None


def lone_team_part(
    name: str, team: TeamSpec, cluster: EksCluster, around: Neighbours
) -> tuple[Part, Description]:
    """With its access entries and its description, which a platform adds for its own teams."""
    operators, walls = [operator.name for operator in around.operators], around.walls
    found = (around.pools, around.scheduler, around.operators, cluster)
    part = team_part(name, team, *found, (), walls, around.has_gate)
    # An operator that comes after the teams has yet to bring its kinds.
    served = [one.release.name for one in operators_named(operators) if not one.comes_after_teams]
    kinds = kinds_run_by(served, around.scheduler.name)
    counts = (
        quota for home in team.all_namespaces(name) for quota in walls.job_counts(home, kinds)
    )
    *earlier, last = part.stages
    stages = (*access_entries(cluster, {name: team}), *earlier, (*last, *counts))
    part = replace(part, stages=stages)
    shares = team_shares(name, team, around.pools)
    objects = [
        *_of_pools(shares, around),
        *Plan((part,)).objects(),
        *_of_controllers(name, shares, around),
    ]
    description = describe(
        name, team, shares, around.scheduler.name, operators, objects, cluster.identity
    )
    return with_description(part, description), description


def _of_pools(shares: Sequence[Share], around: Neighbours) -> Iterator[Manifest]:
    """From their specs, since a pool on someone else's node class has no object with its disks."""
    used = {share.pool_name for share in shares}
    for name in filter(used.__contains__, around.pools):
        nodes = NodeSettings(karpenter=around.karpenters.get(name))
        yield from Plan((pool_part(name, around.pools[name], nodes, around.scheduler),)).objects()


def _of_controllers(team: str, shares: Sequence[Share], around: Neighbours) -> Iterator[Manifest]:
    scheduler = SCHEDULERS[around.scheduler.name]
    yield from scheduler.render_queues(derive_queues(shares, bool(around.has_gate)), team)
    yield from priority_classes(around.priorities)
    for one in around.operators:
        yield from known_operators()[one.name].templates(one, scheduler, around.priorities)
