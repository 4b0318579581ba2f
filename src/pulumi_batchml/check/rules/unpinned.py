"""A pod that names no pool may land on any. That is its own fault, and not each pool's."""

from collections.abc import Iterator
from dataclasses import replace

from pulumi_batchml.check.analysis.eviction import deadline_of, is_exposed
from pulumi_batchml.check.analysis.fit import GangFit, RoleFit
from pulumi_batchml.check.analysis.pools import Pool
from pulumi_batchml.check.analysis.snapshot import Complete, GangPool, Snapshot
from pulumi_batchml.check.rules import disruption
from pulumi_batchml.check.rules.finding import ERROR, Fault, error_if
from pulumi_batchml.check.rules.rule import KARPENTER, Rule, rule
from pulumi_batchml.check.rules.subjects import fits, gang_fault, when
from pulumi_batchml.check.rules.topics import rules_in
from pulumi_batchml.core.kube.unknown import attempt, is_unknown
from pulumi_batchml.core.model import labels

Faults = dict[Pool, list[tuple[Rule, Fault]]]

_OF_POOLS = rules_in(disruption)
_EVICTS = {
    disruption.consolidation.id: "consolidate busy nodes",
    disruption.spot.id: "launch spot nodes",
    disruption.expiry.id: "expire nodes",
}
_NAMED = 3


def _strays(snapshot: Snapshot) -> dict[RoleFit, Faults]:
    """The roles that would each be the cause of findings on several pools, or that may be."""
    free = {held.pool for held in snapshot.gang_pools if not held.is_declared}
    judged: dict[object, Faults] = {}

    def faults_of(fit: GangFit, one: RoleFit) -> Faults:
        pools = tuple(pool for pool in one.landing_pools if pool in free)
        if len(pools) < 2 or one.placement.is_confined:
            return {}
        if (key := (pools, _likeness(fit, one, snapshot))) not in judged:
            each = {pool: _faults(pool, fit, one, snapshot) for pool in pools}
            judged[key] = {pool: faults for pool, faults in each.items() if faults}
        return judged[key]

    jobs = [fit for fit in snapshot.fits if not fit.gang.is_loose] if len(free) > 1 else []
    found = ((one, attempt(faults_of, fit, one)) for fit in jobs for one in fit.roles)
    return {one: faults for one, faults in found if is_unknown(faults) or len(faults) > 1}


def _likeness(fit: GangFit, one: RoleFit, snapshot: Snapshot) -> object:
    """All that the rules of pools ask of a role."""
    gang, role = fit.gang, one.role
    is_needed = not role.is_replaceable and bool(role.minimum)
    exposure = is_exposed(gang, role, snapshot), is_needed, deadline_of(gang, role)
    return one.placement, exposure, gang.deadline, gang.family, fit.spans_nodes


def _faults(pool: Pool, fit: GangFit, one: RoleFit, snapshot: Snapshot) -> list[tuple[Rule, Fault]]:
    held = GangPool(pool, is_declared=False, landings=[(fit, one)])
    return [(own, found) for own in _OF_POOLS for found in own.judge(held, snapshot)]


def _pools_without_strays(snapshot: Snapshot) -> list[GangPool]:
    strays = snapshot.once(_strays)
    pools = (
        held
        if held.is_declared or not strays
        else replace(held, landings=[pair for pair in held.landings if pair[1] not in strays])
        for held in snapshot.gang_pools
    )
    return [held for held in pools if held.is_declared or held.landings]


POOL_RULES = tuple(replace(own, subjects=_pools_without_strays) for own in _OF_POOLS)
"""Those about disruption, which leave such pods to the rule below."""


@rule("gang-pod-unpinned", ERROR, when(lambda snapshot: snapshot.once(_strays), fits), KARPENTER)
def unpinned(fit: GangFit, snapshot: Snapshot) -> Iterator[Fault]:
    """A pod that selects no pool may land on one that was made for services, and its eviction ends
    the job. An error if the input has all the pools, and each would move it to repack nodes.

    Fix: select a pool that keeps busy nodes.
    """
    for one in fit.roles:
        faults = snapshot.once(_strays).get(one, {})
        risks = {pool: _risks(found) for pool, found in faults.items()}
        if one.role.is_replaceable or not (risky := [pool for pool in risks if risks[pool]]):
            continue
        names = ", ".join(pool.name for pool in risky[:_NAMED]) + ", ..." * (len(risky) > _NAMED)
        ways = [way for way in _EVICTS.values() if any(way in own for own in risks.values())]
        problem = (
            f"{one.role.name} selects no pool, and of those that it may land on, {names} may "
            f"{' or '.join(ways)}, so it may be evicted"
        )
        safe = next((pool.name for pool in one.landing_pools if not risks.get(pool)), None)
        fix = f"give {one.role.name} the nodeSelector {labels.NODE_POOL}: {safe or risky[0].name}"
        if not safe:
            mends = (found.fix for own, found in faults[risky[0]] if own.id in _EVICTS)
            fix += f", and in NodePool {risky[0].name} {' and '.join(mends)}"
        repacking = _EVICTS[disruption.consolidation.id]
        if ways == [repacking]:
            fix += f', or annotate its pod template with {labels.DO_NOT_DISRUPT}: "true"'
        is_sure = Complete.PLATFORM in snapshot.complete and all(
            repacking in risks.get(pool, ()) for pool in one.landing_pools
        )
        related = (pool.entry for pool in risky)
        yield gang_fault(fit.gang, problem, fix, ("spec",), related, error_if(is_sure), one.role)


def _risks(faults: list[tuple[Rule, Fault]]) -> list[str]:
    """Consolidation is a mere warning where it cannot move the pod."""
    return [
        _EVICTS[own.id]
        for own, found in faults
        if own.id in _EVICTS and (own is not disruption.consolidation or found.severity is ERROR)
    ]
