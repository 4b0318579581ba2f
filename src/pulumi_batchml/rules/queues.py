"""Rules that keep a queue's promise real, also while the cluster has no GPU node."""

from collections.abc import Iterator

from pulumi_batchml.analysis.snapshot import Snapshot
from pulumi_batchml.kube.resources import GPU, describe, exceeded
from pulumi_batchml.rules.finding import Fault, Severity
from pulumi_batchml.rules.rule import rule
from pulumi_batchml.schedulers.registry import SCHEDULERS


@rule("queue-scales-from-zero", Severity.ERROR)
def scales_from_zero(snapshot: Snapshot) -> Iterator[Fault]:
    """Beyond its guarantee a queue is bounded by the nodes that exist, and none does yet."""
    for queue in snapshot.queues.values():
        for name in exceeded(queue.ceiling, queue.assured)[:1]:
            yield Fault(
                f"Queue/{queue.name}",
                f"allows {describe(name, queue.ceiling[name])} but guarantees "
                f"{describe(name, queue.assured.get(name, 0))}, so a larger gang is never admitted "
                "and no node is launched for it",
                "make guarantee.resource and deserved equal to capability",
            )


@rule("queue-amounts-in-order", Severity.ERROR)
def amounts_in_order(snapshot: Snapshot) -> Iterator[Fault]:
    """Volcano refuses any other order, and would do so in the middle of an update."""
    for queue in snapshot.queues.values():
        wrong = exceeded(queue.assured, queue.deserved) + exceeded(queue.deserved, queue.ceiling)
        for name in wrong[:1]:
            yield Fault(
                f"Queue/{queue.name}",
                f"does not keep guarantee <= deserved <= capability for {name}",
                "make all three equal",
            )


@rule("queues-fit-pools", Severity.ERROR)
def queues_fit_pools(snapshot: Snapshot) -> Iterator[Fault]:
    """A gang that is admitted past the pool's limit gets some of its nodes, which then idle."""
    for pool in snapshot.pools.values():
        if (most := pool.max_nodes) is None:
            continue
        queues = [queue for queue in snapshot.queues.values() if pool.name in queue.nodes]
        promised = sum(queue.nodes[pool.name] for queue in queues)
        if per_node := pool.machines[0].capacity.get(GPU):
            gpus = sum(queue.ceiling.get(GPU, 0) for queue in queues)
            promised = max(promised, -(-gpus // per_node))
        if promised > most:
            yield Fault(
                f"NodePool/{pool.name}",
                f"has limits for {most} nodes, but its queues admit gangs for {promised}",
                "size the pool with maxNodes and the queues with quota, not with overrides",
                related=tuple(f"Queue/{queue.name}" for queue in queues),
            )


@rule("scheduler-config-valid", Severity.ERROR)
def scheduler_config(snapshot: Snapshot) -> Iterator[Fault]:
    """The scheduler must admit whole gangs before their nodes exist, and never evict them."""
    for chart in snapshot.charts:
        for scheduler in SCHEDULERS.values():
            for problem, fix in scheduler.config_faults(chart):
                yield Fault(f"Release/{chart.release}", problem, fix)
