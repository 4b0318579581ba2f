"""Rules that compare a gang with the nodes and the queue that it will land on."""

import math
from collections.abc import Iterator

from pulumi_batchml.analysis.snapshot import Snapshot
from pulumi_batchml.kube.objects import dig
from pulumi_batchml.kube.placement import tolerates, unmet_requirement
from pulumi_batchml.kube.quantity import UNIT
from pulumi_batchml.kube.resources import (
    EFA,
    GPU,
    STORAGE,
    describe,
    exceeded,
    largest,
    times,
    total,
)
from pulumi_batchml.model import marks
from pulumi_batchml.model.gang import Role
from pulumi_batchml.model.queue import Queue
from pulumi_batchml.rules.finding import Fault, Severity
from pulumi_batchml.rules.gangs import gang_fault
from pulumi_batchml.rules.rule import rule


@rule("gang-matches-pool", Severity.ERROR)
def matches_pool(snapshot: Snapshot) -> Iterator[Fault]:
    """Karpenter launches nothing for a pod whose selectors or tolerations rule out every pool."""
    for gang, gang_fit in snapshot.fits:
        for fit in [fit for fit in gang_fit.roles if not fit.pool][:1]:
            problem, fix = _mismatch(fit.role, snapshot)
            yield gang_fault(gang, f"{problem}, so it will stay Pending", fix, fit.role.path)


@rule("gang-pod-fits-node", Severity.ERROR)
def pod_fits_node(snapshot: Snapshot) -> Iterator[Fault]:
    """A node offers less than its type's size: the system and DaemonSets take their part first."""
    for gang, gang_fit in snapshot.fits:
        for fit in gang_fit.roles:
            if not fit.pool or fit.machines:
                continue
            role, pool = fit.role, fit.pool.name
            machine = min(fit.allowed, key=lambda m: len(exceeded(role.requests, m.room)))
            name = (exceeded(role.requests, machine.room) or ["pods"])[0]
            wanted, room = role.requests.get(name, UNIT), machine.room.get(name, 0)
            yield gang_fault(
                gang,
                f"each {role.name} pod needs {describe(name, wanted)}, but a {machine.name} of "
                f"pool {pool} has room for {describe(name, room)}, so no node will be launched",
                _smaller_pod_fix(name, room, pool, snapshot),
                role.path,
                (f"NodePool/{pool}",),
            )
            break


@rule("gang-fits-queue", Severity.ERROR)
def fits_queue(snapshot: Snapshot) -> Iterator[Fault]:
    """A gang starts whole or not at all, so its nodes must fit the quota all at once."""
    for gang, gang_fit in snapshot.fits:
        queue = snapshot.queues.get(gang.queue or "")
        nodes = gang_fit.nodes
        if queue is None or nodes is None:  # A pod that fits no node is another rule's finding.
            continue
        related = (f"Queue/{queue.name}",)
        wanted = gang.minimum_requests
        for pool, needed in nodes.items():
            if needed > (allowed := queue.nodes.get(pool, needed)):
                gpus = f" ({describe(GPU, wanted[GPU])})" if GPU in wanted else ""
                yield gang_fault(
                    gang,
                    f"needs {needed} whole nodes of pool {pool} at once"
                    f"{gpus * (pool == queue.pool)}, but queue {queue.name} has {allowed}, "
                    "so it cannot start within its quota",
                    _more_nodes_fix(queue, pool, needed),
                    related=related,
                )
                break
        else:
            charged = largest([wanted, gang.declared])
            for name in exceeded(charged, queue.ceiling)[:1]:
                fix = f"set pools.{queue.pool}.efa to true" if name == EFA else "ask for less"
                yield gang_fault(
                    gang,
                    f"needs {describe(name, charged[name])} at once, but queue {queue.name} has "
                    f"{describe(name, queue.ceiling.get(name, 0))}, so it will stay Pending",
                    fix if charged[name] == wanted.get(name) else "remove minResources",
                    related=related,
                )


@rule("gang-strands-nodes", Severity.WARNING)
def strands_nodes(snapshot: Snapshot) -> Iterator[Fault]:
    """A queue counts what pods request, not the part of a node that they leave unusable."""
    for gang, gang_fit in snapshot.fits:
        queue = snapshot.queues.get(gang.queue or "")
        here = [one for one in gang_fit.roles if queue and one.pool and one.pool.name == queue.pool]
        if not (queue and queue.pool and gang_fit.nodes and here):
            continue
        used = total(times(one.role.requests, one.role.minimum) for one in here)
        room = here[0].machines[0].room
        charged = max(
            (amount / room[name] for name, amount in used.items() if name in room), default=0
        )
        if (needed := gang_fit.nodes.get(queue.pool, 0)) > max(math.ceil(charged), 1):
            yield gang_fault(
                gang,
                f"fills {needed} nodes but is charged for {charged:.1f}, so several such gangs at "
                "once can hold nodes that are another team's",
                "size each pod as a whole node, or as an even share of one",
                related=(f"Queue/{queue.name}",),
            )


@rule("gang-outgrows-helpers", Severity.WARNING)
def outgrows_helpers(snapshot: Snapshot) -> Iterator[Fault]:
    """A queue has one CPU budget for its GPU and helper nodes, so it cannot hold helpers apart."""
    for gang, gang_fit in snapshot.fits:
        queue = snapshot.queues.get(gang.queue or "")
        nodes = gang_fit.nodes or {}
        if not (queue and queue.pool in nodes and queue.pool):
            continue
        for pool, allowed in queue.nodes.items():
            due = allowed * nodes[queue.pool] // queue.nodes[queue.pool]
            if due < nodes.get(pool, 0) <= allowed:
                yield gang_fault(
                    gang,
                    f"needs {nodes[pool]} helper nodes where its GPU nodes bring {due}, so several "
                    "such gangs at once can hold helper nodes that are another team's",
                    f"raise pools.{queue.pool}.helpers.perNode, or give helpers a larger type",
                    related=(f"NodePool/{pool}",),
                )


def _mismatch(role: Role, snapshot: Snapshot) -> tuple[str, str]:
    pool = snapshot.pools.get(dig(role.pod_spec, "nodeSelector", marks.POOL))
    if pool is None or not pool.machines:
        return f"{role.name} can use none of the pools", "set its pool with batchml prepare"
    for taint in pool.taints:
        if not tolerates(role.pod_spec, taint):
            problem = f"{role.name} does not tolerate the taint {taint['key']} of pool {pool.name}"
            return problem, "add that toleration"
    unmet = unmet_requirement(role.pod_spec, pool.machines[0].labels)
    problem = f"{role.name} needs a node with {unmet}, which pool {pool.name} never has"
    return problem, "remove that selector or affinity, or use another pool"


def _smaller_pod_fix(resource: str, room: int, pool: str, snapshot: Snapshot) -> str:
    if room == 0:
        pools = snapshot.pools.values()
        others = [p.name for p in pools if any(resource in m.room for m in p.machines)]
        return f"use pool {others[0]}" if others else "remove the request: no pool offers that"
    owner = next((p.name for p in snapshot.pools.values() if p.helper_pool == pool), None)
    if owner:
        larger = f"set pools.{owner}.helpers.instanceType to a larger type"
    elif resource == STORAGE:
        larger = f"raise pools.{pool}.disk"
    else:
        larger = "use a pool of larger nodes"
    return f"ask for at most {describe(resource, room)} in each pod, or {larger}"


def _more_nodes_fix(queue: Queue, pool: str, needed: int) -> str:
    if pool != queue.pool:
        return f"raise pools.{queue.pool}.helpers.perNode, or use fewer pods without GPUs"
    smaller = f"or shrink the job to {queue.nodes[pool]} nodes"
    if queue.team is None:
        return f"raise pools.{pool}.maxNodes to {needed}, {smaller}"
    more = needed - queue.nodes[pool]
    return (
        f"raise teams.{queue.team}.quota.{pool} to {needed} (pool {pool} must have {more} more "
        f"to give: see its maxNodes), {smaller}"
    )
