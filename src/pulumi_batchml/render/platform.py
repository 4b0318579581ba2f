"""A whole platform's Plan."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pulumi_batchml.kube.objects import Manifest
from pulumi_batchml.model.description import Description
from pulumi_batchml.model.plan import Part, Plan
from pulumi_batchml.render import parts, training_operator
from pulumi_batchml.render.foundation import render_foundation
from pulumi_batchml.render.overrides import apply_overrides
from pulumi_batchml.render.releases import load_release
from pulumi_batchml.render.teams import describe, render_description
from pulumi_batchml.spec.controllers import OperatorSpec
from pulumi_batchml.spec.parse import PLATFORM_KEY, explained
from pulumi_batchml.spec.platform import PlatformSpec
from pulumi_batchml.spec.shares import team_shares

# The kinds that a team's description holds. Finding them needs no download.
_DESCRIBED_KINDS = (
    "Namespace/",
    "Queue/",
    "NodePool/",
    "EC2NodeClass/",
    "NodeOverlay/",
    "PriorityClass/",
)


def load_upstream(operator: OperatorSpec, folder: Path) -> list[Manifest]:
    if operator.mode == "existing":
        return []
    return load_release(training_operator.RELEASE, operator.source, folder)


def render_platform(spec: PlatformSpec, upstream: Mapping[str, Sequence[Manifest]]) -> Plan:
    """The Plan for EKS. `upstream` has each operator's objects from `load_upstream`."""
    plan = _overridden(_derive(spec, upstream), spec.overrides)
    objects = plan.objects()

    def described(part: Part) -> Part:
        if part.component != "Team":
            return part
        return with_description(part, _describe(spec, part.name, objects))

    return Plan(tuple(map(described, plan.parts)))


def describe_team(spec: PlatformSpec, team: str) -> Description:
    """What the team's namespace would hold after `pulumi up`."""
    return describe_teams(spec, [team])[team]


def describe_teams(spec: PlatformSpec, teams: Iterable[str]) -> dict[str, Description]:
    overrides = {k: patch for k, patch in spec.overrides.items() if k.startswith(_DESCRIBED_KINDS)}
    objects = _overridden(_derive(spec, {}), overrides).objects()
    return {team: _describe(spec, team, objects) for team in teams}


def with_description(team: Part, description: Description) -> Part:
    *earlier, last = team.stages
    return replace(team, stages=(*earlier, (*last, render_description(description))))


def _derive(spec: PlatformSpec, upstream: Mapping[str, Sequence[Manifest]]) -> Plan:
    with explained(PLATFORM_KEY):
        return Plan(tuple(_parts(spec, upstream)))


def _parts(spec: PlatformSpec, upstream: Mapping[str, Sequence[Manifest]]) -> list[Part]:
    system, base = spec.cluster.controller_nodes, render_foundation(spec)
    # Whoever runs the destroy may be one of the admins, and needs to get in until its end.
    cluster = [part for part in (base.cluster, base.access) if part]
    karpenter = [_after(base.karpenter, cluster)] if base.karpenter else []
    scheduler = _after(parts.scheduler_part(spec.scheduler, system, spec.priorities), cluster)
    plugins = []
    if (installs := spec.device_plugins.mode == "install") or spec.gpu_metrics:
        part = parts.device_plugins_part(spec.pools.values(), installs, spec.gpu_metrics)
        plugins.append(_after(part, cluster))
    # Karpenter, and all that it needs, must still be there to end the pools' instances.
    pools = [
        _after(
            parts.pool_part(name, pool, base.nodes, spec.scheduler),
            [*karpenter, *plugins, scheduler],
        )
        for name, pool in spec.pools.items()
    ]
    # An operator exits if the scheduler's PodGroup kind is missing.
    operators = [
        _after(
            parts.operator_part(o, upstream.get(o.name, ()), spec.scheduler, system), [scheduler]
        )
        for o in spec.operators
    ]
    guard = parts.guard_part(
        spec.guard, spec.scheduler, spec.operators, system, spec.pools, spec.teams
    )
    # No job can be submitted before all that it needs is there, or outlive any of it.
    needed = [*karpenter, scheduler, *plugins, *pools, *operators, _after(guard, cluster)]
    teams = [
        parts.team_part(name, team, spec.pools, spec.scheduler, spec.operators, base.nodes.cluster)
        for name, team in spec.teams.items()
    ]
    return [*cluster, *needed, *(_after(team, needed) for team in teams)]


def _after(part: Part, earlier: Sequence[Part]) -> Part:
    return replace(part, after=tuple(other.key for other in earlier))


def _overridden(plan: Plan, overrides: Mapping[str, Manifest]) -> Plan:
    with explained(PLATFORM_KEY):
        return apply_overrides(plan, overrides)


def _describe(spec: PlatformSpec, team: str, objects: Sequence[Manifest]) -> Description:
    shares = team_shares(team, spec.teams[team], spec.pools)
    operators = [operator.name for operator in spec.operators]
    return describe(team, spec.teams[team], shares, spec.scheduler.name, operators, objects)
