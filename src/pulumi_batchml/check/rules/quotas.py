"""Rules that compare a gang with its queue."""

import math
from collections.abc import Iterator

from pulumi_batchml.check.analysis.fit import GangFit
from pulumi_batchml.check.analysis.snapshot import Complete, Snapshot
from pulumi_batchml.check.rules.finding import ERROR, UNDECIDED, WARNING, Fault, error_if
from pulumi_batchml.check.rules.fit import FITS_NODE
from pulumi_batchml.check.rules.over_budget import devices_aside, efa_fix, helpers_fix, over_budget
from pulumi_batchml.check.rules.rule import INTEGRATIONS, OURS, SCHEDULERS, rule
from pulumi_batchml.check.rules.scheduler_facts import scheduler_facts
from pulumi_batchml.check.rules.subjects import fits, gang_fault, gangs, severity_of_absence, when
from pulumi_batchml.core.kube.resources import (
    EFA,
    Resources,
    describe,
    exceeded,
    largest,
    passed,
    times,
    total,
)
from pulumi_batchml.core.kube.unknown import attempt, known
from pulumi_batchml.core.model.gang import Gang
from pulumi_batchml.core.model.queue import Queue, has_slots
from pulumi_batchml.core.schedulers.setup import Setup
from pulumi_batchml.errors import nearest

QUEUE_EXISTS = "gang-queue-exists"
FITS_QUEUE = "gang-fits-queue"
FITS_RESOURCE_QUOTA = "gang-fits-resource-quota"
GROWS_PAST_QUEUE = "gang-grows-past-queue"
NAME_OPEN_QUEUE = "name an open leaf queue"
BEYOND_QUOTA = "Its queue counts only requests, so it may take nodes that are spare or others'"

_MOST_SUGGESTED = 200
_OURS = when(lambda snapshot: snapshot.queues, fits)
BEFORE_SIZE = ("gang-min-exceeds-replicas", FITS_NODE, QUEUE_EXISTS)


@rule(
    QUEUE_EXISTS, ERROR, gangs, INTEGRATIONS, unless=("operator-gang-scheduler",), decides_fit=True
)
def queue_exists(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """A job that names a missing, closed or parent queue is accepted, and then never gets pods or
    is failed. A warning where the queue is only not in the input.

    Fix: name an open leaf queue, or create it.
    """
    if (
        gang.family is None
        or (name := (setup := snapshot.setups[gang.family]).queue_name(gang)) is None
    ):
        return
    if queue := setup.queue_of(gang):
        if closed := _closed_to(gang, queue):
            flaw, fix = closed
            problem = f"uses queue {name}, which {flaw}, so it will not run"
            yield gang_fault(gang, problem, fix, related=[queue.entry])
        return
    if any(snapshot.inventory.find(kind, name) for kind in setup.queue_kinds):
        return  # It is there, and cannot be read.
    is_expected = bool(setup.queues or setup.entry or snapshot.pools)
    severity = severity_of_absence(snapshot, Complete.PLATFORM, is_expected)
    outcome = "so it will not run" if severity is ERROR else "and without which it will not run"
    problem = f"uses queue {name}, which is not in the input, {outcome}"
    if setup.has_all_queues:
        severity = ERROR
        problem = f"would go to queue {name}, which {gang.family} does not have, so it is rejected"
    elif setup.queues_are_one_file:  # That is not here.
        severity = ERROR if Complete.REST in snapshot.complete else UNDECIDED
    if fallback := setup.fallback():
        severity = WARNING
        problem = f"asks for queue {name}, which does not exist, so it lands in {fallback.name}"
    fix = "create that queue, and give it to the check"
    if setup.queues_are_one_file and setup.config_entry:
        fix = f"create that queue in {setup.config_entry.reference}"
    if 0 < len(setup.queues) <= _MOST_SUGGESTED:
        leaves = [one.name for one in setup.queues.values() if one.is_leaf]
        if match := nearest(name, leaves):
            fix = f"did you mean {match}?"
    yield gang_fault(gang, problem, fix, related=[setup.config_entry], severity=severity)


@rule(FITS_QUEUE, ERROR, fits, *SCHEDULERS, unless=BEFORE_SIZE, decides_fit=True)
def fits_queue(fit: GangFit, snapshot: Snapshot) -> Iterator[Fault]:
    """A gang starts whole or not at all, so it must fit its queue, and each queue above that, all
    at once. On our own platform that is its quota and its `borrow`, in whole nodes or in GPUs, or
    for a preemptible job all the quotas of its pool.

    Fix: raise the quota, or shrink the job.
    """
    gang = fit.gang
    if gang.family is None or (own := snapshot.queue_of(gang)) is None:
        return
    budget = snapshot.budget_of(own)
    if budget and (found := over_budget(fit, budget, snapshot)):
        yield found
    elif not (budget and own.entry is budget.entry):  # Unless the budget is its only queue.
        yield from _over_queue(fit, own, snapshot.setups[gang.family], snapshot)


def _over_queue(fit: GangFit, own: Queue, setup: Setup, snapshot: Snapshot) -> Iterator[Fault]:
    gang = fit.gang
    wanted = fit.requests
    for pool, counted in fit.counted_nodes.items() if own.nodes else ():
        if (needed := math.ceil(counted)) > (allowed := own.nodes.get(pool, needed)):
            gpus = devices_aside(wanted) if pool == own.pool else ""
            beyond = "" if over(wanted, own) or has_slots(own) else f". {BEYOND_QUOTA}"
            yield gang_fault(
                gang,
                f"needs {needed} whole nodes of pool {pool} at once{gpus}, but queue {own.name} "
                f"has {allowed}, so it cannot start within its quota{beyond}",
                _more_nodes_fix(own, pool, needed, snapshot),
                related=[own.entry],
            )
            return
    stated, lower_it = scheduler_facts(gang.family).stated_size(gang)
    charged = largest([wanted, stated]) if stated else wanted
    for queue in setup.lineage(own):
        for name in over(charged, queue)[:1]:
            least = largest([stated, *(role.requests for role in gang.roles if role.minimum)])
            is_stuck = not gang.runs_short or name in over(least, queue)
            fix = f"{_larger_queue(fit, queue, setup, charged)}, or shrink the job"
            if queue.pool:
                fix = efa_fix(queue.pool) if name == EFA else "ask for less"
            if name not in over(wanted, queue):
                fix = lower_it
            yield gang_fault(
                gang,
                f"needs {describe(name, charged[name])} at once, but queue {queue.name} has "
                f"{describe(name, queue.ceiling.get(name, 0))}, so it will "
                f"{'not start' if is_stuck else 'run short'}",
                fix,
                related=[one.entry for one in setup.lineage(queue) if over(charged, one)],
                severity=error_if(is_stuck),
            )
            return
        for name in passed(charged, queue.each_user)[:1]:
            where = f" in {queue.entry.reference}" if queue.entry else ""
            yield gang_fault(
                gang,
                f"needs {describe(name, charged[name])} at once, but the limits of queue "
                f"{queue.name} allow each user {describe(name, queue.each_user[name])}",
                f"raise that limit's maxresources{where}, or shrink the job",
                related=[queue.entry],
                severity=error_if(not gang.runs_short),
            )
            return


@rule(GROWS_PAST_QUEUE, WARNING, gangs, INTEGRATIONS, unless=(*BEFORE_SIZE, FITS_QUEUE))
def grows_past_queue(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """Volcano and KAI call a pod unschedulable even if only its quota stops it, so Karpenter buys
    it a node that it cannot use.

    Fix: cap the job at what its queue holds, or gate its pods.
    """
    facts = scheduler_facts(known(gang.family))
    if gang.family is None or not facts.extra_pods_buy_nodes:
        return
    if not (gang.can_grow or gang.replicas > gang.minimum) or facts.is_gated(gang, snapshot):
        return
    if (own := snapshot.queue_of(gang)) is None or snapshot.is_held_by_gate(own):
        return
    most = total(times(r.requests, r.replicas + (r.growth or 0)) for r in gang.roles)
    unbounded = {name for role in gang.roles if role.growth is None for name in role.requests}
    for queue in snapshot.setups[gang.family].lineage(own):
        for name in [*over(most, queue), *sorted(unbounded & queue.ceiling.keys())][:1]:
            size = "without bound" if name in unbounded else f"to {describe(name, most[name])}"
            fix = "lower its maximum to what the queue holds"
            yield gang_fault(
                gang,
                f"may grow {size}, but queue {queue.name} has "
                f"{describe(name, queue.ceiling.get(name, 0))}; nodes will be bought for the rest",
                fix if name in unbounded else f"{fix}, or raise the queue",
                related=[queue.entry],
            )
            return


@rule("gang-strands-nodes", WARNING, _OURS, OURS)
def strands_nodes(fit: GangFit, snapshot: Snapshot) -> Iterator[Fault]:
    """Without our gate, a queue counts what pods request, and not the part of a node that they
    leave unusable.

    Fix: size each pod as a whole node, or as an even share of one.
    """
    queue = snapshot.queue_of(fit.gang)
    if not (queue and _counts_requests(queue, snapshot) and queue.pool and fit.nodes):
        return
    here = [(one, one.pool) for one in fit.roles if one.pool and one.pool.name == queue.pool]
    used = total(times(one.role.requests, one.role.minimum) for one, _ in here)
    room = here[0][1].most_room if here else {}
    charged = max(
        (amount / room[name] for name, amount in used.items() if room.get(name)), default=0
    )
    if (needed := fit.nodes.get(queue.pool, 0)) > max(math.ceil(charged), 1):
        yield gang_fault(
            fit.gang,
            f"fills {needed} nodes but is charged for {charged:.1f}, so several such gangs at "
            "once can hold nodes that are another team's",
            "size each pod as a whole node, or as an even share of one",
            related=[queue.entry],
        )


@rule("gang-outgrows-helpers", WARNING, _OURS, OURS)
def outgrows_helpers(fit: GangFit, snapshot: Snapshot) -> Iterator[Fault]:
    """Without our gate, a queue has one CPU budget for its GPU and helper nodes, so it cannot hold
    helpers apart.

    Fix: raise the pool's helpers.perNode, or give helpers a larger type.
    """
    queue = snapshot.queue_of(fit.gang)
    if not (queue and _counts_requests(queue, snapshot)):
        return
    if not (queue.pool and queue.pool in (nodes := fit.nodes or {})):
        return
    for pool, allowed in queue.nodes.items():
        due = allowed * nodes[queue.pool] // max(queue.nodes.get(queue.pool, 0), 1)
        if due < nodes.get(pool, 0) <= allowed:
            yield gang_fault(
                fit.gang,
                f"needs {nodes[pool]} helper nodes where its GPU nodes bring {due}, so several "
                "such gangs at once can hold helper nodes that are another team's",
                f"raise pools.{queue.pool}.helpers.perNode, or set "
                f"pools.{queue.pool}.helpers.instanceType to a larger type",
                related=[snapshot.pools[pool].entry],
            )


def over(wanted: Resources, queue: Queue) -> list[str]:
    return (exceeded if queue.lists_all else passed)(wanted, queue.ceiling)


def slots_key(queue: Queue) -> str:
    if queue.team is None:
        return f"pools.{queue.pool}.gangSlots"
    return f"teams.{queue.team}.gangSlots.{queue.pool}"


def _larger_queue(fit: GangFit, queue: Queue, setup: Setup, charged: Resources) -> str:
    """With all else that would stop the gang next."""
    amounts = {name: charged[name] for name in over(charged, queue)}
    fix = scheduler_facts(setup.family).larger_queue(queue, amounts)
    if above := [one.name for one in setup.lineage(queue)[1:] if over(charged, one)]:
        fix += f", and likewise {' and '.join(above)} above it"
    if attempt(lambda: bool(fit.launches) and fit.is_within_limits is False) is True:
        full = (pool for pool, taken in fit.charges.items() if passed(taken, pool.limits))
        fix += f", and the limits of {' and '.join(p.entry.reference for p in full)} to match"
    return fix


def _counts_requests(queue: Queue, snapshot: Snapshot) -> bool:
    return not (has_slots(queue) or snapshot.is_held_by_gate(queue))


def _closed_to(gang: Gang, queue: Queue) -> tuple[str, str] | None:
    if not queue.is_leaf:
        return "is a parent", NAME_OPEN_QUEUE
    return scheduler_facts(gang.family).closed_queue(queue)


def _more_nodes_fix(queue: Queue, pool: str, needed: int, snapshot: Snapshot) -> str:
    if pool != queue.pool:
        return helpers_fix(queue.pool)
    smaller = f"or shrink the job to {queue.nodes[pool]} nodes"
    whole = snapshot.queues.get(queue.parent or "", queue).nodes.get(pool, 0)
    if needed <= whole:
        return f"put a slot of {needed} into {slots_key(queue)}, {smaller}"
    if whole != queue.nodes[pool]:
        smaller = f"with a slot of that size in {slots_key(queue)}, {smaller}"
    if queue.team is None:
        return f"raise pools.{pool}.maxNodes to {needed}, {smaller}"
    more = needed - whole
    return (
        f"raise teams.{queue.team}.quota.{pool} to {needed} (pool {pool} must have {more} more "
        f"to give: see its maxNodes), {smaller}"
    )
