"""Rules that keep queues and pools the same size, and running gangs in their place."""

from collections.abc import Iterator

from pulumi_batchml.check.analysis.fit import GangFit
from pulumi_batchml.check.analysis.snapshot import GangPool, Snapshot
from pulumi_batchml.check.rules.finding import ERROR, WARNING, Fault, error_if, fault
from pulumi_batchml.check.rules.quotas import over
from pulumi_batchml.check.rules.rule import KARPENTER, rule
from pulumi_batchml.check.rules.subjects import gang_pools, gangs, gangs_on, when
from pulumi_batchml.core.kube.resources import CPU, GPU, describe
from pulumi_batchml.core.kube.unknown import attempt
from pulumi_batchml.core.model.gang import Gang
from pulumi_batchml.core.model.queue import Queue
from pulumi_batchml.core.schedulers.setup import Setup
from pulumi_batchml.integrations.schedulers.kai.read import KAI
from pulumi_batchml.integrations.schedulers.kai.setup import RESOURCES, KaiSetup, unset_limits
from pulumi_batchml.integrations.schedulers.volcano.config import EVICTING_ACTIONS
from pulumi_batchml.integrations.schedulers.volcano.read import VOLCANO
from pulumi_batchml.integrations.schedulers.volcano.rules.setup import (
    DeclaredQueue,
    declared_queues,
    lender_of,
)
from pulumi_batchml.integrations.schedulers.volcano.setup import VolcanoSetup
from pulumi_batchml.integrations.schedulers.yunikorn.config import YuniKornQueue
from pulumi_batchml.integrations.schedulers.yunikorn.read import YUNIKORN
from pulumi_batchml.integrations.schedulers.yunikorn.setup import YuniKornSetup
from pulumi_batchml.integrations.schedulers.yunikorn.task_groups import task_groups_of

_LIMITS = ("spec", "limits")

Comparison = tuple[Setup, str, int | None, int | None]
"""A scheduler, a resource, how much all pools offer, and how much its queues admit."""


@rule("queues-fit-pools", ERROR, gang_pools, VOLCANO, YUNIKORN, KAI, KARPENTER)
def queues_fit_pools(held: GangPool, snapshot: Snapshot) -> Iterator[Fault]:
    """A gang that is admitted past the pool's limit gets some of its nodes, which then idle. An
    error on our own pools.

    Fix: keep the sum of the queues within the pools' limits.
    """
    pool = held.pool
    if pool.is_ours:
        if (most := pool.max_nodes) is None:
            return
        lenders = (lender_of(q, snapshot) for q in snapshot.queues.values() if pool.name in q.nodes)
        queues = list({queue.name: queue for queue in lenders}.values())
        promised = sum(queue.nodes[pool.name] for queue in queues)
        if per_node := pool.machines[0].capacity.get(GPU):
            gpus = sum(queue.ceiling.get(GPU, 0) for queue in queues)
            promised = max(promised, -(-gpus // per_node))
        if promised > most:
            problem = f"has limits for {most} nodes, but its queues admit gangs for {promised}"
            fix = "size the pool with maxNodes and the queues with quota, not with overrides"
            yield fault(held.entry, problem, fix, _LIMITS, (queue.entry for queue in queues))
        return
    if any(attempt(lambda f: f.is_within_limits, fit) is not True for fit, _ in held.landings):
        return  # One gang alone is too large.
    for setup, resource, offered, admitted in _comparisons(held, snapshot):
        if offered is not None and admitted is not None and admitted > offered:
            yield fault(
                held.entry,
                f"leaves the pools in the input at {describe(resource, offered)} in all, but "
                f"{setup.family}'s queues admit {describe(resource, admitted)}, so two gangs may "
                "each get half of their nodes",
                "raise the limits, or lower the queues",
                _LIMITS,
                (queue.entry for queue in setup.queues.values()),
                WARNING,
            )


@rule("pool-limits-match-queues", WARNING, gang_pools, YUNIKORN, KAI, KARPENTER)
def limits_match_queues(held: GangPool, snapshot: Snapshot) -> Iterator[Fault]:
    """Under YuniKorn and KAI, gangs that only wait for quota also buy nodes, so only the pool's
    limits cap spend. Our own pools must have a limit.

    Fix: set the limits to the sum of the queues.
    """
    pool = held.pool
    if pool.is_ours:
        if pool.machines and pool.max_nodes is None:
            problem = "has no limit on its nodes, so nothing but its queues caps spend"
            yield fault(held.entry, problem, "keep spec.limits, which maxNodes sets", _LIMITS)
        return
    for setup, resource, offered, admitted in _comparisons(held, snapshot):
        if setup.family not in (YUNIKORN, KAI) or pool.is_static:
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
            f"set spec.limits.{resource} to what the queues allow together",
            _LIMITS,
            (queue.entry for queue in setup.queues.values()),
        )


def _kai_queues(snapshot: Snapshot) -> list[DeclaredQueue]:
    return declared_queues(snapshot.setups.of(KaiSetup))


@rule("kai-queue-limits-set", ERROR, _kai_queues, KAI)
def kai_limits_set(subject: DeclaredQueue, snapshot: Snapshot) -> Iterator[Fault]:
    """In a KAI queue an omitted limit is 0. An error where a job in the queue requests it.

    Fix: set each limit to a number, or to -1 for none.
    """
    setup = snapshot.setups.of(KaiSetup)
    if not (unset := unset_limits(subject.queue)):
        return
    blocked = [
        gang.entry
        for gang in snapshot.once(gangs_on(KAI))
        if (queue := setup.queue_of(gang))
        and any(above is subject.queue for above in setup.lineage(queue))
        and set(unset) & gang.minimum_requests.keys()
    ]
    names = ", ".join(RESOURCES[resource][0] for resource in unset)
    problem = (
        f"has no limit for {names}, which KAI takes for 0, so jobs that request any stay Pending"
    )
    fix = "set each to a number, or to -1"
    yield fault(
        subject.entry, problem, fix, ("spec", "resources"), blocked, error_if(bool(blocked))
    )


def _may_evict(snapshot: Snapshot) -> bool:
    config = snapshot.setups.of(VolcanoSetup).config
    return bool(
        snapshot.setups.of(YuniKornSetup).config_entry
        or (config and set(config.actions) & {*EVICTING_ACTIONS})
    )


@rule("gang-preemption", WARNING, when(_may_evict, gangs), VOLCANO, YUNIKORN)
def preemption(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """YuniKorn's preemption is on by default and takes single pods, and so can Volcano's evicting
    actions. One lost rank stops the whole gang.

    Fix: turn preemption off, for all queues or for those of gangs.
    """
    if gang.family not in (VOLCANO, YUNIKORN) or gang.runs_short:
        return
    queue = snapshot.queue_of(gang)
    if isinstance(queue, YuniKornQueue) and queue.entry and task_groups_of(gang):
        if _can_be_victim(queue, snapshot):
            problem = f"lets other queues preempt single pods of the gangs in {queue.name}"
            fix = "set preemption.enabled to false, or that queue's preemption.policy to disabled"
            yield fault(queue.entry, problem, fix, ("data", "queues.yaml"), [gang.entry])
    elif gang.family is VOLCANO and not (queue and queue.pool):
        setup = snapshot.setups.of(VolcanoSetup)
        is_safe = bool(queue and queue.entry and queue.entry.at("spec", "reclaimable") is False)
        actions = setup.config.actions if setup.config else ()
        evicting = [
            a for a in actions if a in EVICTING_ACTIONS and not (is_safe and "reclaim" in a)
        ]
        if evicting and setup.config_entry:
            problem = f"has the action {evicting[0]}, which can evict pods of running gangs"
            fix = "remove it, unless all jobs checkpoint often"
            yield fault(setup.config_entry, problem, fix, setup.config_path, [gang.entry])


def _can_be_victim(queue: YuniKornQueue, snapshot: Snapshot) -> bool:
    setup = snapshot.setups.of(YuniKornSetup)
    is_on = setup.config.preempts if setup.config else False
    if is_on is False or queue.properties.get("preemption.policy", "").lower() == "disabled":
        return False
    # Only a queue with a guarantee preempts.
    line = {above.name for above in setup.lineage(queue)}
    return bool(is_on) or any(q.deserved for q in setup.queues.values() if q.name not in line)


def _is_over_queue(fit: GangFit, snapshot: Snapshot) -> bool:
    queue, family = snapshot.queue_of(fit.gang), fit.gang.family
    line = snapshot.setups[family].lineage(queue) if queue and family else ()
    return any(over(fit.requests, above) for above in line)


def _comparisons(held: GangPool, snapshot: Snapshot) -> list[Comparison]:
    """Said of each pool that has no limit, or else of the first."""
    blamed, comparisons = snapshot.once(_compare)
    return comparisons if held in blamed else []


def _compare(snapshot: Snapshot) -> tuple[set[GangPool], list[Comparison]]:
    has_gpus = any(held.pool.has_gpus for held in snapshot.gang_pools) or any(
        attempt(lambda g: g.uses_gpus, gang) is True for gang in snapshot.gangs
    )
    resource = GPU if has_gpus else CPU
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
