"""How many nodes a set of pods needs."""

from collections.abc import Iterable
from dataclasses import dataclass

from pulumi_batchml.kube.resources import CPU, MEMORY, Resources, less, times


@dataclass(frozen=True)
class Batch:
    """Pods of one size."""

    size: Resources
    count: int


def pods_per_node(size: Resources, room: Resources) -> int:
    """`size` must ask for something."""
    return min(room.get(name, 0) // amount for name, amount in size.items() if amount)


def nodes_needed(batches: Iterable[Batch], room: Resources) -> int | None:
    """Packs as Karpenter does: first fit, largest CPU and then memory first.

    None if some pod fits no node.
    """
    free: list[Resources] = []
    for batch in sorted(batches, key=lambda b: (-b.size.get(CPU, 0), -b.size.get(MEMORY, 0))):
        if batch.count and not pods_per_node(batch.size, room):
            return None
        left, index = batch.count, 0
        while left:
            if index == len(free):
                free.append(room)
            placed = min(left, pods_per_node(batch.size, free[index]))
            free[index] = less(free[index], times(batch.size, placed))
            left, index = left - placed, index + 1
    return len(free)
