"""A whole environment: the value of `batchml:platform`."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from pulumi_batchml.errors import suggest
from pulumi_batchml.spec.base import Integer, Name, Spec, SpecError, version_tuple
from pulumi_batchml.spec.cluster import ClusterSpec, KarpenterSpec
from pulumi_batchml.spec.controllers import (
    DevicePluginsSpec,
    GuardSpec,
    OperatorSpec,
    SchedulerSpec,
)
from pulumi_batchml.spec.pool import Ami, PoolSpec
from pulumi_batchml.spec.shares import check_shares
from pulumi_batchml.spec.team import TeamSpec

# The oldest Karpenter for each Kubernetes. NodePool v1 needs 1.0 in any case.
_OLDEST_KARPENTER = {
    "1.30": "1.0.0",
    "1.31": "1.0.5",
    "1.32": "1.2.0",
    "1.33": "1.5.0",
    "1.34": "1.6.0",
    "1.35": "1.9.0",
    "1.36": "1.13.0",
}

# Far enough below zero, Karpenter takes a busy node for empty.
Priority = Annotated[Integer, Field(ge=-1_000_000, le=1_000_000_000)]


class PlatformSpec(Spec):
    """A batch ML platform on one cluster."""

    cluster: ClusterSpec
    """The cluster."""
    karpenter: KarpenterSpec = KarpenterSpec()
    """Its Karpenter."""
    ami: Ami | None = None
    """The node image of pools that name none, such as al2023@v20260301."""
    scheduler: SchedulerSpec = SchedulerSpec()
    """The gang scheduler."""
    operators: tuple[OperatorSpec, ...] = ()
    """Job operators. Volcano Jobs need none."""
    device_plugins: DevicePluginsSpec = DevicePluginsSpec()
    """Device plugins for the platform's pools."""
    guard: GuardSpec = GuardSpec()
    """The admission webhook."""
    pools: dict[Name, PoolSpec] = Field(min_length=1)
    """Node pools, by name."""
    teams: dict[Name, TeamSpec] = Field(default_factory=dict)
    """Teams, by the name of their namespace."""
    priorities: dict[Name, Priority] = Field(default_factory=dict)
    """Priority classes, by name. Higher goes first in its queue; none preempts."""
    overrides: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """JSON merge patches for derived objects (`Kind/name`) and chart values (`Release/name`)."""

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        check_shares(self.pools, self.teams)
        for name, pool in self.pools.items():
            for index, team in enumerate(pool.shared_by):
                if team not in self.teams:
                    path = ("pools", name, "sharedBy", index)
                    raise SpecError(f"there is no team {team}", suggest(team, self.teams), *path)
        names = [operator.name for operator in self.operators]
        for index, name in enumerate(names):
            if name in names[:index]:
                raise SpecError(f"{name} is listed twice", "list it once", "operators", index)
        for name in self.priorities:
            if name.startswith("system-"):
                raise SpecError("Kubernetes keeps system- names", "rename it", "priorities", name)
        return self

    @model_validator(mode="after")
    def _check_eks(self) -> Self:
        if self.cluster.mode == "sandbox":
            return self
        if self.karpenter.version is None:
            fix = 'give the version that the cluster runs, such as "1.14.1"'
            raise SpecError("is missing", fix, "karpenter", "version")
        if self.karpenter.node_role is None:
            fix = "name the IAM role that the cluster lets join as a node"
            raise SpecError("is missing", fix, "karpenter", "nodeRole")
        kubernetes = self.cluster.kubernetes_version
        oldest = _OLDEST_KARPENTER.get(kubernetes) or [*_OLDEST_KARPENTER.values()][-1]
        if version_tuple(self.karpenter.version) < version_tuple(oldest):
            raise SpecError(
                f"Karpenter {self.karpenter.version} is too old for Kubernetes {kubernetes} pools",
                f"upgrade it to {oldest} or later",
                "karpenter",
                "version",
            )
        for name, pool in self.pools.items():
            if not (pool.ami or self.ami):
                fix = "pin one for the platform or the pool, such as al2023@v20260301"
                raise SpecError(f"pool {name} has no node image", fix, "ami")
        return self
