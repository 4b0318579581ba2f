"""Team."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pulumi

from pulumi_batchml.check.rules.finding import refuse_errors
from pulumi_batchml.commands.prepare.preflight import check_jobs
from pulumi_batchml.commands.prepare.team import TeamView
from pulumi_batchml.components.base import PartComponent, reported, specs_of, warn
from pulumi_batchml.components.karpenter import named_cluster
from pulumi_batchml.components.late_values import LateValues
from pulumi_batchml.components.pool import Pools
from pulumi_batchml.core.kube.objects import name_of
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.plan import UNKNOWN_TEXT, AwsResource, Item, Part, Plan
from pulumi_batchml.core.schedulers.by_name import SCHEDULERS
from pulumi_batchml.plan.aws.access import access_entries
from pulumi_batchml.plan.render.node_classes import NodeSettings
from pulumi_batchml.plan.render.operators import known_operators
from pulumi_batchml.plan.render.parts import pool_part, priority_classes, team_part
from pulumi_batchml.plan.render.platform import with_description
from pulumi_batchml.plan.render.queues import derive_queue
from pulumi_batchml.plan.render.teams import describe
from pulumi_batchml.spec.base import SpecError, check_name
from pulumi_batchml.spec.cluster import Identity
from pulumi_batchml.spec.controllers import OperatorSpec, SchedulerSpec
from pulumi_batchml.spec.parse import explained
from pulumi_batchml.spec.pool import PoolSpec
from pulumi_batchml.spec.shares import check_shares, team_shares
from pulumi_batchml.spec.team import TeamSpec


class TeamPart(PartComponent):
    """Registers a team, and leaves behind what a kept namespace needs."""

    namespace: pulumi.Output[str]
    role_arn: pulumi.Output[str] | None

    def _options(self, item: Item) -> pulumi.ResourceOptions:
        kind = item["kind"] if isinstance(item, dict) else None
        if not TeamSpec.model_validate(self._spec).keep_namespace:
            return pulumi.ResourceOptions()
        # Kept pods may still name the volumes, and a kept job may be holding a shared queue.
        is_reconcilers = isinstance(item, dict) and name_of(item) == labels.RECONCILER
        if kind in ("PersistentVolume", "PersistentVolumeClaim") or is_reconcilers:
            namespace = self._objects[f"Namespace/{self._name_in_cluster}"]
            return pulumi.ResourceOptions(deleted_with=namespace)
        return pulumi.ResourceOptions(retain_on_delete=kind == "Namespace" or None)

    def _outputs(self, part: Part, ready: pulumi.Output[Any]) -> dict[str, Any]:
        self.namespace = ready.apply(lambda _: part.name)
        roles = (i for i in part.items() if isinstance(i, AwsResource) and i.type == "iam.Role")
        self.role_arn = next((self._late.resolve(role.output("arn")) for role in roles), None)
        return {"namespace": self.namespace, "roleArn": self.role_arn}


class Team(TeamPart):
    """A namespace, access to it, and a queue for each pool in which the team has a quota.

    `name` is also the namespace's name. `scheduler`, `operators` and `priorities` say what the
    cluster has; they install nothing. A team with buckets or IAM principals needs `cluster_name`.
    """

    namespace: pulumi.Output[str]
    role_arn: pulumi.Output[str] | None

    def __init__(
        self,
        name: str,
        spec: TeamSpec,
        *,
        pools: Pools,
        scheduler: SchedulerSpec | None = None,
        operators: Sequence[OperatorSpec] = (OperatorSpec(),),
        priorities: Mapping[str, int] | None = None,
        cluster_name: pulumi.Input[str] | None = None,
        identity: Identity = "podIdentity",
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        scheduler = scheduler or SchedulerSpec()
        pool_specs = specs_of(pools, PoolSpec)
        made = [] if isinstance(pools, Mapping) else pools
        late = LateValues(cluster_name)
        with reported():
            with explained(f"Team {name}"):
                if spec.borrow:
                    raise SpecError("needs every team's quota", "use BatchPlatform", "borrow")
                check_shares(pool_specs, {check_name(name): spec})
                if cluster_name is None and (spec.all_buckets or spec.principals):
                    raise SpecError("its role and access are for one cluster", "give cluster_name")
                cluster = named_cluster(
                    UNKNOWN_TEXT if cluster_name is None else cluster_name, identity, late
                )
                part = team_part(name, spec, pool_specs, scheduler, operators, cluster)
            part = replace(part, stages=(*access_entries(cluster, {name: spec}), *part.stages))
            nodes = {
                pool._name_in_cluster: NodeSettings(karpenter=pool._karpenter) for pool in made
            }
            around = [
                pool_part(key, pool, nodes.get(key, NodeSettings()), scheduler)
                for key, pool in pool_specs.items()
            ]
            shares = team_shares(name, spec, pool_specs)
            chosen = SCHEDULERS[scheduler.name]
            queues = chosen.render_queues([*map(derive_queue, shares)], name)
            extras = [
                *queues,
                *priority_classes(priorities or {}),
                *(
                    obj
                    for one in operators
                    for obj in known_operators()[one.name].templates(one, chosen, priorities or {})
                ),
            ]
            self._description = description = describe(
                name,
                spec,
                shares,
                scheduler.name,
                [operator.name for operator in operators],
                [*Plan((*around, part)).objects(), *extras],
            )
            refuse_errors(findings := check_jobs(TeamView(description), spec.jobs, Path()))
        warn(findings)
        super().__init__(name, with_description(part, description), spec, opts, late, made)


Teams = Sequence[Team] | Mapping[str, TeamSpec]
"""Teams of this program, or the specs of teams that are made elsewhere, by name."""
