"""Whether any choice of nodes at all holds a set of pods within the pools' limits."""

from collections.abc import Iterator, Sequence

from pulumi_batchml.check.analysis.machines import Choice, Machine
from pulumi_batchml.check.analysis.packing import Batch, pods_per_node
from pulumi_batchml.check.analysis.pools import Pool
from pulumi_batchml.core.kube.resources import Resources, less, times

_MOST_STEPS = 20_000

Counts = tuple[int, ...]


def is_feasible(batches: Sequence[Batch]) -> bool | None:
    """None if the search was too long to finish."""
    if any(_is_too_many(batch) for batch in batches):
        return False
    pools = list(dict.fromkeys(pool for batch in batches for pool in batch.machines))
    if any(_outgrow(pool, batches) for pool in pools):
        return False
    return _search(batches, pools)


def _is_too_many(batch: Batch) -> bool:
    """Even with every pool to itself."""
    room = 0
    for pool, choice in batch.machines.items():
        gains = [
            (machine, 1 if batch.claims else pods_per_node(batch.size, machine.room))
            for _, machine in pool.index.each(choice)
        ]
        if (most := _most_gained(pool, gains)) is None:
            return False
        room += most
    return batch.pods > room


def _outgrow(pool: Pool, batches: Sequence[Batch]) -> bool:
    """Whether the pods that have no other pool need more of something than it can have."""
    confined = [batch for batch in batches if list(batch.machines) == [pool]]
    choice = 0
    for batch in confined:
        choice |= batch.machines[pool]
    for name in {name for batch in confined for name in batch.size}:
        gains = [(machine, machine.room.get(name, 0)) for _, machine in pool.index.each(choice)]
        most = _most_gained(pool, gains)
        if most is not None and sum(b.size.get(name, 0) * b.pods for b in confined) > most:
            return True
    return False


def _most_gained(pool: Pool, gains: Sequence[tuple[Machine, int]]) -> int | None:
    """A bound on the sum of what each launched node gives. None: the limits set none."""
    gains = [(machine, gain) for machine, gain in gains if gain]
    bounds = []
    for name, limit in pool.limits.items():
        if gains and all(machine.charge(name) for machine, _ in gains):
            at_best_rate = max(limit * gain // machine.charge(name) for machine, gain in gains)
            most_nodes = limit // min(machine.charge(name) for machine, _ in gains)
            bounds += [at_best_rate, most_nodes * max(gain for _, gain in gains)]
    return min(bounds, default=None)


def _search(batches: Sequence[Batch], pools: Sequence[Pool]) -> bool | None:
    """Adds one node at a time, which must hold a pod of the first batch that has any left."""
    keys = [(pool, name) for pool in pools for name in pool.limits]
    start = tuple(batch.pods for batch in batches), tuple(pool.limits[name] for pool, name in keys)
    stack, seen, steps = [start], {start}, 0
    while stack:
        left, budget = stack.pop()
        if not any(left):
            return True
        first = next(index for index, count in enumerate(left) if count)
        for pool, choice in batches[first].machines.items():
            for bit, machine in pool.index.each(choice):
                charges = (machine.charge(name) if owner is pool else 0 for owner, name in keys)
                rest = tuple(amount - c for amount, c in zip(budget, charges, strict=True))
                is_affordable = min(rest, default=0) >= 0
                for after in (
                    _fillings(batches, left, pool, bit, machine.room) if is_affordable else [left]
                ):
                    if (steps := steps + 1) > _MOST_STEPS:
                        return None
                    if after[first] < left[first] and (after, rest) not in seen:
                        seen.add((after, rest))
                        stack.append((after, rest))
    return False


def _fillings(
    batches: Sequence[Batch], left: Counts, pool: Pool, machine: Choice, room: Resources
) -> Iterator[Counts]:
    """What can be left of the batches after one node. The last takes all that it can."""
    stack: list[tuple[Counts, Resources, frozenset[str]]] = [((), room, frozenset())]
    while stack:
        after, free, claimed = stack.pop()
        if (index := len(after)) == len(batches):
            yield after
            continue
        batch, most = batches[index], 0
        if batch.machines.get(pool, 0) & machine and not claimed & batch.claims:
            most = min(
                left[index], 1 if batch.claims else left[index], pods_per_node(batch.size, free)
            )
        for count in range(most if index == len(batches) - 1 else 0, most + 1):
            claims = claimed | batch.claims if count else claimed
            stack.append(
                ((*after, left[index] - count), less(free, times(batch.size, count)), claims)
            )
