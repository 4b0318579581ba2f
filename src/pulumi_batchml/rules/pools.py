"""Rules that keep Karpenter from taking a running gang's nodes."""

from collections.abc import Iterator

from pulumi_batchml.analysis.pools import Pool
from pulumi_batchml.analysis.snapshot import Snapshot
from pulumi_batchml.kube.objects import dig
from pulumi_batchml.kube.placement import can_match
from pulumi_batchml.model import marks
from pulumi_batchml.rules.finding import Fault, Severity
from pulumi_batchml.rules.rule import rule


@rule("gang-pool-consolidation", Severity.ERROR)
def consolidation(snapshot: Snapshot) -> Iterator[Fault]:
    """Karpenter knows nothing of gangs, and one moved pod ends the whole job."""
    for pool in snapshot.pools.values():
        policy = dig(pool.spec, "disruption", "consolidationPolicy") or "WhenEmptyOrUnderutilized"
        if policy != "WhenEmpty" and not _is_frozen(pool, "Underutilized"):
            problem = f"consolidates {policy}, so Karpenter may evict workers to repack them"
            yield _fault(pool, problem, "set spec.disruption.consolidationPolicy to WhenEmpty")


@rule("gang-pool-drift", Severity.ERROR)
def drift(snapshot: Snapshot) -> Iterator[Fault]:
    """Any change to a pool's template or image marks its nodes as drifted, busy ones too."""
    for pool in snapshot.pools.values():
        if not _is_frozen(pool, "Drifted"):
            problem = "lets drift replace nodes, so a new image may evict running gangs"
            yield _fault(pool, problem, 'keep a budget of "0" nodes for the reason Drifted')


@rule("gang-pool-expiry", Severity.ERROR)
def expiry(snapshot: Snapshot) -> Iterator[Fault]:
    """Expiry ignores budgets, and a reused node can reach its age under a new gang."""
    for pool in snapshot.pools.values():
        age = dig(pool.spec, "template", "spec", "expireAfter") or "720h"
        if age != "Never":
            problem = f"drains each node after {age}, whatever runs on it"
            yield _fault(pool, problem, "set spec.template.spec.expireAfter to Never")


@rule("gang-pool-grace-period", Severity.WARNING)
def grace_period(snapshot: Snapshot) -> Iterator[Fault]:
    """With a grace period, a drain kills even the pods that are marked do-not-disrupt."""
    for pool in snapshot.pools.values():
        if period := dig(pool.spec, "template", "spec", "terminationGracePeriod"):
            problem = f"kills gangs that are still running {period} after a drain begins"
            yield _fault(pool, problem, "remove spec.template.spec.terminationGracePeriod")


@rule("gang-pool-no-spot", Severity.WARNING)
def spot(snapshot: Snapshot) -> Iterator[Fault]:
    """EC2 can take a spot node at two minutes' notice, and the whole gang stops with it."""
    is_spot = {"key": marks.CAPACITY_TYPE, "operator": "In", "values": ["spot"]}
    for pool in snapshot.pools.values():
        if any(can_match(is_spot, machine.labels) for machine in pool.machines):
            fix = f"remove spot from pools.{pool.name}.capacityTypes, unless jobs checkpoint often"
            yield _fault(pool, "may launch spot nodes, which EC2 can take from a gang", fix)


@rule("gang-pool-keeps-marks", Severity.ERROR)
def keeps_marks(snapshot: Snapshot) -> Iterator[Fault]:
    """Jobs find a pool by its label, and only its taint keeps every other pod off its nodes."""
    for pool in snapshot.pools.values():
        if marks.pool_taint(pool.name) not in pool.taints:
            fix = f"keep {marks.POOL}={pool.name}:NoSchedule in spec.template.spec.taints"
            yield _fault(pool, "lacks its taint, so any pending pod can launch its nodes", fix)
        elif dig(pool.spec, "template", "metadata", "labels", marks.POOL) != pool.name:
            fix = f"keep {marks.POOL}: {pool.name} in spec.template.metadata.labels"
            yield _fault(pool, "lacks its label, so no job can select it", fix)


@rule("gang-pool-has-no-machine", Severity.ERROR)
def no_machine(snapshot: Snapshot) -> Iterator[Fault]:
    """A pool whose requirements exclude each other launches nothing, and says so only in a log."""
    for pool in snapshot.pools.values():
        if not pool.machines:
            fix = f"name the types in pools.{pool.name}.instanceTypes, not in an override"
            yield _fault(pool, "has requirements that no known instance type meets", fix)


def _is_frozen(pool: Pool, reason: str) -> bool:
    """Whether a budget forbids disruption for that reason at all times."""
    return any(
        str(budget.get("nodes")) in ("0", "0%")
        and not budget.get("schedule")
        and reason in (budget.get("reasons") or [reason])
        for budget in dig(pool.spec, "disruption", "budgets") or ()
        if isinstance(budget, dict)
    )


def _fault(pool: Pool, problem: str, fix: str) -> Fault:
    return Fault(f"NodePool/{pool.name}", problem, fix)
