"""Rules about pools that leave no room to grow."""

from collections.abc import Iterator

from pulumi_batchml.cheap import changed
from pulumi_batchml.check.analysis.fit import GangFit
from pulumi_batchml.check.analysis.snapshot import GangPool, Snapshot
from pulumi_batchml.check.rules.finding import ERROR, WARNING, Fault, error_if, fault
from pulumi_batchml.check.rules.fit import FITS_LIMITS, FITS_NODE
from pulumi_batchml.check.rules.quotas import FITS_QUEUE
from pulumi_batchml.check.rules.rule import KARPENTER, rule
from pulumi_batchml.check.rules.subjects import fits, gang_fault, gang_pools, when
from pulumi_batchml.core.kube.quantity import format_quantity
from pulumi_batchml.core.kube.resources import describe, passed

_LIMITED = when(lambda snapshot: any(pool.limits for pool in snapshot.pools.values()), fits)


@rule("gang-pool-limit-below-node", ERROR, gang_pools, KARPENTER)
def limit_below_node(held: GangPool, _: Snapshot) -> Iterator[Fault]:
    """Karpenter launches no node that would take a pool past a limit, not even the first. A warning
    for a limit of 0, which may be meant to pause the pool.

    Fix: raise the limit to at least one whole node.
    """
    pool = held.pool
    if held.landings or pool.is_static or pool.gap or not (pool.limits and pool.machines):
        return  # Where a job lands, the rules about its fit say how much it needs.
    if pool.index.within(pool.limits, pool.index.all):
        return
    machine = pool.index.smallest(pool.index.all)
    charged = {name: machine.charge(name) for name in pool.limits}
    name, *_others = over = passed(charged, pool.limits)
    problem = (
        f"stops at {describe(name, pool.limits[name])}, and one {machine.name} counts as "
        f"{describe(name, charged[name])}, so it will never launch a node"
    )
    steps = (f"spec.limits.{key} to {format_quantity(charged[key])}" for key in over)
    severity = error_if(all(pool.limits[key] for key in over))
    yield fault(
        pool.entry, problem, f"raise {' and '.join(steps)}", ("spec", "limits"), (), severity
    )


@rule(
    "gang-growth-fits-pool",
    WARNING,
    _LIMITED,
    KARPENTER,
    unless=(FITS_NODE, FITS_QUEUE, FITS_LIMITS),
)
def growth_fits_pool(fit: GangFit, snapshot: Snapshot) -> Iterator[Fault]:
    """A role that an autoscaler grows needs room for more than it starts with. If its gang already
    fills the pools, or one node is above their limit, every pod that is added stays Pending.

    Fix: raise the pool's limit by at least a node.
    """
    gang = fit.gang
    for one in [one for one in fit.roles if one.role.growth != 0 and one.machines]:
        if one.gap or (_has_room_twice(fit) and one.role.minimum):
            continue
        roles = (changed(r, minimum=r.minimum + 1) if r is one.role else r for r in gang.roles)
        (grown,) = snapshot.with_gangs(changed(gang, roles=tuple(roles))).fits
        if not (grown.launches and fit.is_within_limits) or grown.is_within_limits is not False:
            continue
        pool, name = next(
            (pool, name)
            for pool, taken in grown.charges.items()
            for name in passed(taken, pool.limits)
        )
        if pool.is_static or pool.is_ours:  # Our gate holds such pods, and says why.
            continue
        problem = (
            f"can never grow {one.role.name} beyond {one.role.minimum} pods, since pool "
            f"{pool.name} stops at {describe(name, pool.limits[name])}"
        )
        due = format_quantity(grown.charges[pool][name])
        fix = f"raise spec.limits.{name} of {pool.entry.reference} to {due} or more"
        yield gang_fault(gang, problem, fix, related=[pool.entry], role=one.role)
        return


def _has_room_twice(fit: GangFit) -> bool:
    """Spares most jobs a second packing."""
    charges = fit.charges.items()
    return all(2 * n <= pool.limits[name] for pool, taken in charges for name, n in taken.items())
