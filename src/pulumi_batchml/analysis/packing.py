"""The nodes that Karpenter would launch for a set of pods."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pulumi_batchml.analysis.machines import Choice, Machine
from pulumi_batchml.analysis.pools import Pool
from pulumi_batchml.kube.resources import CPU, MEMORY, Resources, times, total


@dataclass(frozen=True)
class Batch:
    """Pods that are alike."""

    size: Resources
    count: int
    machines: Mapping[Pool, Choice]
    """Those that each pod fits, in the order in which Karpenter tries pools."""
    claims: frozenset[str] = frozenset()
    """What a pod holds alone on its node."""


@dataclass(frozen=True)
class Launch:
    """Nodes of one type."""

    pool: Pool
    machine: Machine
    count: int


def pods_per_node(size: Resources, room: Resources) -> int:
    """`size` must ask for something."""
    return min(room.get(name, 0) // amount for name, amount in size.items() if amount)


def pack(batches: Sequence[Batch], within_limits: bool) -> list[Launch] | None:
    """First fit, largest CPU and then memory first, each node of the smallest type that holds it.

    None if the pools' limits stop that part of the way.
    """
    batches = sorted(batches, key=lambda b: (-b.size.get(CPU, 0), -b.size.get(MEMORY, 0)))
    left = [batch.count for batch in batches]
    budgets = {
        pool: dict(pool.limits) if within_limits else {} for b in batches for pool in b.machines
    }
    launches = []
    for first, batch in enumerate(batches):
        while left[first]:
            affordable = ((p, p.index.within(budgets[p], c)) for p, c in batch.machines.items())
            if (option := next((pair for pair in affordable if pair[1]), None)) is None:
                return None
            pool, choice = option
            taken, machine = _fill_node(pool, choice, batches, left)
            budget = budgets[pool]
            charges = {name: machine.charge(name) for name in budget if machine.charge(name)}
            copies = min(
                *(left[index] // count for index, count in taken.items()),
                *(budget[name] // charge for name, charge in charges.items()),
                left[first],
            )
            for index, count in taken.items():
                left[index] -= count * copies
            for name, charge in charges.items():
                budget[name] -= charge * copies
            launches.append(Launch(pool, machine, copies))
    return launches


def _fill_node(
    pool: Pool, choice: Choice, batches: Sequence[Batch], left: Sequence[int]
) -> tuple[dict[int, int], Machine]:
    """How many pods of each batch one node takes, and its type."""
    used: Resources = {}
    claimed: frozenset[str] = frozenset()
    taken = {}
    for index, batch in enumerate(batches):
        shared = choice & batch.machines.get(pool, 0)
        if not (left[index] and shared) or claimed & batch.claims:
            continue
        fits, most = (
            0,
            min(1 if batch.claims else left[index], pods_per_node(batch.size, pool.most_room)),
        )
        count = most
        while fits < most:
            if holding := pool.index.holding(total([used, times(batch.size, count)]), shared):
                fits, choice = count, holding
            else:
                most = count - 1
            count = (fits + most + 1) // 2
        if fits:
            taken[index] = fits
            used, claimed = total([used, times(batch.size, fits)]), claimed | batch.claims
    return taken, pool.index.smallest(choice)
