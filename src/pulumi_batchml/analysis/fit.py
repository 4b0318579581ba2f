"""Where a gang's roles can run, and on how many nodes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pulumi_batchml.analysis.packing import Batch, nodes_needed
from pulumi_batchml.analysis.pools import Machine, Pool
from pulumi_batchml.kube.objects import dig
from pulumi_batchml.kube.placement import exclusive_claims, tolerates, unmet_requirement
from pulumi_batchml.kube.quantity import UNIT
from pulumi_batchml.kube.resources import PODS, exceeded
from pulumi_batchml.model.gang import Gang, Role


@dataclass(frozen=True)
class RoleFit:
    """The best that the known pools can do for one role."""

    role: Role
    pool: Pool | None
    """None if its selectors and tolerations allow no pool."""
    allowed: tuple[Machine, ...] = ()
    """The machines of that pool that it may use."""

    @property
    def machines(self) -> tuple[Machine, ...]:
        """Those of them that are large enough."""
        return tuple(m for m in self.allowed if not exceeded(_pod_size(self.role), m.room))


@dataclass(frozen=True)
class GangFit:
    """A gang's roles on their pools."""

    roles: tuple[RoleFit, ...]
    nodes: Mapping[str, int] | None
    """Nodes by pool for the gang's minimum. None if some role fits nowhere."""


def fit_gang(gang: Gang, pools: Mapping[str, Pool]) -> GangFit:
    fits = tuple(_fit_role(role, pools) for role in gang.roles if role.replicas)
    if not all(fit.machines for fit in fits):
        return GangFit(fits, None)
    by_pool: dict[str, list[RoleFit]] = {}
    for fit in fits:
        if fit.pool and fit.role.minimum:
            by_pool.setdefault(fit.pool.name, []).append(fit)
    return GangFit(fits, {name: _nodes(group) for name, group in by_pool.items()})


def _fit_role(role: Role, pools: Mapping[str, Pool]) -> RoleFit:
    options = [
        RoleFit(role, pool, allowed)
        for pool in pools.values()
        if all(tolerates(role.pod_spec, taint) for taint in pool.taints)
        and (
            allowed := tuple(
                m for m in pool.machines if unmet_requirement(role.pod_spec, m.labels) is None
            )
        )
    ]
    return max(options, key=lambda option: bool(option.machines), default=RoleFit(role, None))


def _nodes(fits: Sequence[RoleFit]) -> int:
    common = [m for m in fits[0].machines if all(m in fit.machines for fit in fits)]
    if not common:
        return sum(_nodes([fit]) for fit in fits)
    claims = [dict.fromkeys(_claims(fit.role), UNIT) for fit in fits]
    batches = [
        Batch(_pod_size(fit.role) | claim, fit.role.minimum)
        for fit, claim in zip(fits, claims, strict=True)
    ]
    # Each node has one of everything that pods hold exclusively.
    slots = {name: UNIT for claim in claims for name in claim}
    return min(nodes_needed(batches, {**machine.room, **slots}) or 0 for machine in common)


def _pod_size(role: Role) -> dict[str, int]:
    return {**role.requests, PODS: UNIT}


def _claims(role: Role) -> frozenset[str]:
    labels = {**(dig(role.template, "metadata", "labels") or {}), **role.operator_labels}
    return exclusive_claims(role.template, labels)
