"""Team."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pulumi

from pulumi_batchml.components.base import PartComponent, reported, specs_of, warn
from pulumi_batchml.components.pool import Pools
from pulumi_batchml.jobs.preflight import check_jobs
from pulumi_batchml.jobs.team import TeamView
from pulumi_batchml.model.plan import Part, Plan
from pulumi_batchml.render.parts import pool_part, priority_classes, team_part
from pulumi_batchml.render.platform import with_description
from pulumi_batchml.render.pools import NodeSettings
from pulumi_batchml.render.teams import describe
from pulumi_batchml.rules.finding import refuse_errors
from pulumi_batchml.spec.base import check_name
from pulumi_batchml.spec.controllers import OperatorSpec, SchedulerSpec
from pulumi_batchml.spec.parse import explained
from pulumi_batchml.spec.pool import PoolSpec
from pulumi_batchml.spec.shares import check_shares, team_shares
from pulumi_batchml.spec.team import TeamSpec


class Team(PartComponent):
    """A namespace, access to it, and a queue for each pool in which the team has a quota.

    `name` is also the namespace's name. `scheduler`, `operators` and `priorities` say what the
    cluster has; they install nothing.
    """

    namespace: pulumi.Output[str]

    def __init__(
        self,
        name: str,
        spec: TeamSpec,
        *,
        pools: Pools,
        scheduler: SchedulerSpec | None = None,
        operators: Sequence[OperatorSpec] = (OperatorSpec(),),
        priorities: Mapping[str, int] | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        scheduler = scheduler or SchedulerSpec()
        pool_specs = specs_of(pools, PoolSpec)
        with reported():
            with explained(f"Team {name}"):
                check_shares(pool_specs, {check_name(name): spec})
            part = team_part(name, spec, pool_specs, scheduler, operators)
            around = [pool_part(*pool, NodeSettings(), scheduler) for pool in pool_specs.items()]
            description = describe(
                name,
                team_shares(name, spec, pool_specs),
                scheduler.name,
                [operator.name for operator in operators],
                [*Plan((*around, part)).objects(), *priority_classes(priorities or {})],
            )
            refuse_errors(findings := check_jobs(TeamView(description), spec.jobs, Path()))
        warn(findings)
        after_pools = pulumi.ResourceOptions(depends_on=[] if isinstance(pools, Mapping) else pools)
        opts = pulumi.ResourceOptions.merge(opts, after_pools)
        self._deploy(name, with_description(part, description), spec, opts)

    def _outputs(self, part: Part, ready: pulumi.Output[Any]) -> dict[str, Any]:
        self.namespace = ready.apply(lambda _: part.name)
        return {"namespace": self.namespace}


Teams = Sequence[Team] | Mapping[str, TeamSpec]
"""Teams of this program, or the specs of teams that are made elsewhere, by name."""
