"""Rules that keep queues and pools the same size, and running gangs in their place."""

from collections.abc import Iterator, Sequence

from pulumi_batchml.check.analysis.fit import GangFit
from pulumi_batchml.check.analysis.pools import Pool
from pulumi_batchml.check.analysis.snapshot import GangPool, Snapshot
from pulumi_batchml.check.rules.finding import ERROR, WARNING, Fault, fault
from pulumi_batchml.check.rules.quotas import over
from pulumi_batchml.check.rules.rule import INTEGRATIONS, KARPENTER, rule
from pulumi_batchml.check.rules.scheduler_facts import scheduler_facts
from pulumi_batchml.check.rules.subjects import gang_pools, gangs, gangs_on, when
from pulumi_batchml.core.jobs.family import families
from pulumi_batchml.core.kube.resources import ACCELERATORS, CPU, describe, gpus_in
from pulumi_batchml.core.kube.unknown import attempt, is_unknown, known
from pulumi_batchml.core.model.gang import Gang
from pulumi_batchml.core.model.queue import Queue
from pulumi_batchml.core.schedulers.setup import Setup

_LIMITS = ("spec", "limits")

Comparison = tuple[Setup, str, int | None, int | None]
"""A scheduler, a resource, how much all pools offer, and how much its queues admit."""


@rule("queues-fit-pools", ERROR, gang_pools, INTEGRATIONS, KARPENTER)
def queues_fit_pools(held: GangPool, snapshot: Snapshot) -> Iterator[Fault]:
    """A gang that is admitted past the pool's limit gets some of its nodes, which then idle. An
    error on our own pools, where it is the quotas that count if our gate holds them.

    Fix: keep the sum of the queues within the pools' limits.
    """
    pool = held.pool
    if pool.is_ours:
        if (most := pool.max_nodes) is None:
            return
        queues = [queue for queue in snapshot.queues.values() if pool.name in queue.nodes]
        if (promised := _promised(pool, queues, snapshot)) > most:
            problem = f"has limits for {most} nodes, but its queues admit gangs for {promised}"
            fix = "size the pool with maxNodes and the queues with quota, not with overrides"
            yield fault(held.entry, problem, fix, _LIMITS, (queue.entry for queue in queues))
        return
    if any(attempt(lambda f: f.is_within_limits, fit) is not True for fit, _ in held.landings):
        return  # One gang alone is too large.
    for setup, resource, offered, admitted in _comparisons(held, snapshot):
        if offered is not None and admitted is not None and admitted > offered:
            config = setup.config_entry if setup.queues_are_one_file else None
            yield fault(
                held.entry,
                f"leaves the pools in the input at {describe(resource, offered)} in all, but "
                f"{setup.family}'s queues admit {describe(resource, admitted)}, so two gangs may "
                "each get half of their nodes",
                f"raise its spec.limits until the pools hold {describe(resource, admitted)}, or "
                f"lower the queues{f' in {config.reference}' if config else ''} to what they hold",
                _LIMITS,
                (queue.entry for queue in setup.queues.values()),
                WARNING,
            )


@rule("pool-limits-match-queues", WARNING, gang_pools, INTEGRATIONS, KARPENTER)
def limits_match_queues(held: GangPool, snapshot: Snapshot) -> Iterator[Fault]:
    """Under YuniKorn and KAI without our gate, gangs that only wait for quota also buy nodes, so
    only the pool's limits cap spend. Our own pools must have a limit.

    Fix: set the limits to the sum of the queues.
    """
    pool = held.pool
    if pool.is_ours:
        if pool.machines and pool.max_nodes is None:
            problem = "has no limit on its nodes, so nothing but its queues caps spend"
            yield fault(held.entry, problem, "keep spec.limits, which maxNodes sets", _LIMITS)
        return
    for setup, resource, offered, admitted in _comparisons(held, snapshot):
        if not scheduler_facts(setup.family).waiting_gangs_buy_nodes or pool.is_static:
            continue
        one_node = max(machine.capacity.get(resource, 0) for machine in pool.machines)
        if pool.most_of(resource) is None:
            problem = f"has no limit on {resource}"
        elif offered is not None and admitted and offered >= admitted + one_node:
            if any(attempt(_is_over_queue, fit, snapshot) is True for fit, _ in held.landings):
                continue  # It is the queue that is too small.
            allowed = describe(resource, admitted)
            problem = (
                f"lets the pools in the input reach {describe(resource, offered)} in all, where "
                f"the queues allow {allowed}"
            )
        else:
            continue
        yield fault(
            held.entry,
            f"{problem}, so gangs that wait for {setup.family}'s quota buy idle nodes",
            f"set spec.limits.{resource} so that the pools together stop at what the queues allow",
            _LIMITS,
            (queue.entry for queue in setup.queues.values()),
        )


def _may_evict(snapshot: Snapshot) -> bool:
    return any(scheduler_facts(family).may_evict(snapshot) for family in families())


@rule("gang-preemption", WARNING, when(_may_evict, gangs), INTEGRATIONS)
def preemption(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """YuniKorn's preemption is on by default and takes single pods, and so can Volcano's evicting
    actions. One lost rank stops the whole gang.

    Fix: turn preemption off, for all queues or for those of gangs.
    """
    facts = scheduler_facts(known(gang.family))
    if not gang.runs_short and (found := facts.eviction(gang, snapshot)):
        yield found


def _promised(pool: Pool, queues: Sequence[Queue], snapshot: Snapshot) -> float:
    """The nodes that these may have together. At our gate, quotas in GPUs share theirs."""
    budgets = filter(None, map(snapshot.budget_of, filter(snapshot.is_held_by_gate, queues)))
    blocks = {None if one.gpus else one.queue: one.nodes.get(pool.name, 0) for one in budgets}
    others = (snapshot.own_setup.lender_of(q) for q in queues if not snapshot.is_held_by_gate(q))
    lenders = {queue.name: queue for queue in others}.values()
    nodes = sum(queue.nodes[pool.name] for queue in lenders)
    if per_node := gpus_in(pool.machines[-1].capacity):
        gpus = sum(gpus_in(queue.ceiling) for queue in lenders)
        nodes = max(nodes, -(-gpus // per_node))
    return nodes + sum(blocks.values())


def _is_over_queue(fit: GangFit, snapshot: Snapshot) -> bool:
    queue, family = snapshot.queue_of(fit.gang), fit.gang.family
    line = snapshot.setups[family].lineage(queue) if queue and family else ()
    return any(over(fit.requests, above) for above in line)


def _comparisons(held: GangPool, snapshot: Snapshot) -> list[Comparison]:
    """Said of each pool that has no limit, or else of the first."""
    blamed, comparisons = snapshot.once(_compare)
    return comparisons if held in blamed else []


def _compare(snapshot: Snapshot) -> tuple[set[GangPool], list[Comparison]]:
    makes = [held.pool.accelerator for held in snapshot.gang_pools]
    asked = (attempt(lambda g: [r.accelerator for r in g.active_roles], g) for g in snapshot.gangs)
    makes += [make for some in asked if not is_unknown(some) for make in some]
    resource = next((make for make in ACCELERATORS if make in makes), CPU)
    alike = (p for p in snapshot.pools.values() if not p.is_ours and resource in p.most_room)
    ceilings = {pool: pool.most_of(resource) for pool in alike}
    offered = None if None in ceilings.values() else sum(filter(None, ceilings.values()))
    comparisons = []
    for setup in snapshot.setups:
        if snapshot.once(gangs_on(setup.family)) or not snapshot.gangs:
            children: dict[str | None, list[Queue]] = {}
            for queue in [queue for queue in setup.queues.values() if queue.pool is None]:
                children.setdefault(
                    queue.parent if queue.parent in setup.queues else None, []
                ).append(queue)
            if children:
                comparisons.append((setup, resource, offered, _admitted(None, children, resource)))
    holders = [held for held in snapshot.gang_pools if held.pool in ceilings]
    return {held for held in holders if ceilings[held.pool] is None} or set(
        holders[:1]
    ), comparisons


def _admitted(
    parent: str | None, children: dict[str | None, list[Queue]], resource: str
) -> int | None:
    """Queues that do not name the resource are taken not to be meant for it."""
    amounts = []
    for queue in children.get(parent, ()):
        below = _admitted(queue.name, children, resource)
        amounts += sorted(n for n in (queue.ceiling.get(resource), below) if n is not None)[:1]
    return sum(amounts) if amounts else None
