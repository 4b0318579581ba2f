"""The nodes that Karpenter would launch for a set of pods."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pulumi_batchml.agent.gate.model import ALONE
from pulumi_batchml.check.analysis.machines import Choice, Machine
from pulumi_batchml.check.analysis.pools import Pool
from pulumi_batchml.core.kube.quantity import UNIT
from pulumi_batchml.core.kube.resources import CPU, MEMORY, PODS, Resources, times, total

_FEW = 8


class Batch(NamedTuple):
    """Pods that are alike."""

    size: Resources
    pods: int
    machines: Mapping[Pool, Choice]
    """Those that each pod fits, in the order in which Karpenter tries pools."""
    claims: frozenset[str] = frozenset()
    """What a pod holds alone on its node."""
    bought_as: str | None = None
    """The capacity type that it selects."""


class Launch(NamedTuple):
    """Nodes of one type."""

    pool: Pool
    machine: Machine
    nodes: int


def pods_per_node(size: Resources, room: Resources) -> int:
    """`size` must ask for something."""
    return min(room.get(name, 0) // amount for name, amount in size.items() if amount)


def pack(batches: Sequence[Batch], within_limits: bool) -> list[Launch] | None:
    """First fit, largest CPU and then memory first, each node of the smallest type that holds it.

    None if the pools' limits stop that part of the way.
    """
    batches = sorted(batches, key=_turn)
    left = [batch.pods for batch in batches]
    budgets: dict[Pool, dict[str, int]] = {}
    least = _least(batches) if len(batches) > _FEW else {}
    launches = []
    for first, batch in enumerate(batches):
        while left[first]:
            for pool, choice in batch.machines.items():
                budget = budgets.setdefault(pool, dict(pool.limits)) if within_limits else {}
                if choice := pool.index.within(budget, choice):
                    break
            else:
                return None
            taken, machine = _fill_node(pool, choice, batches, left, first, least)
            charges = {name: machine.charge(name) for name in budget if machine.charge(name)}
            # The next nodes would be filled alike.
            copies = min([left[index] // count for index, count in taken.items()])
            for name, charge in charges.items():
                copies = min(copies, budget[name] // charge)
            for index, count in taken.items():
                left[index] -= count * copies
            for name, charge in charges.items():
                budget[name] -= charge * copies
            launches.append(Launch(pool, machine, copies))
    return launches


def _turn(batch: Batch) -> tuple[int, int, list[tuple[str, int]]]:
    """Karpenter takes pods that tie in any order. On our pools it is the gate's that counts."""
    tie = []
    if any(pool.is_ours for pool in batch.machines):
        claims = {ALONE + claim: UNIT for claim in batch.claims}
        tie = sorted(one for one in {**batch.size, **claims}.items() if one[0] != PODS)
    return -batch.size.get(CPU, 0), -batch.size.get(MEMORY, 0), tie


def _least(batches: Sequence[Batch]) -> Resources:
    """What every pod needs."""
    return {name: min(b.size.get(name, 0) for b in batches) for name in batches[0].size}


def _fill_node(
    pool: Pool,
    choice: Choice,
    batches: Sequence[Batch],
    left: Sequence[int],
    first: int,
    least: Resources,
) -> tuple[dict[int, int], Machine]:
    """How many pods of each batch one node takes, and its type."""
    used: dict[str, int] = {}
    claimed: frozenset[str] = frozenset()
    taken, bought_as = {}, None
    for index in range(first, len(batches)):
        batch = batches[index]
        shared = choice & batch.machines.get(pool, 0)
        if not (left[index] and shared) or claimed & batch.claims:
            continue
        if bought_as and batch.bought_as not in (None, bought_as):
            continue
        most = 1 if batch.claims else left[index]
        count, holding = _most_beside(used, batch.size, most, pool, shared)
        if count:
            taken[index], choice, claimed = count, holding, claimed | batch.claims
            bought_as = bought_as or batch.bought_as
            for name, amount in batch.size.items():
                used[name] = used.get(name, 0) + amount * count
            if least and not pool.index.holding(total([used, least]), choice):
                break  # Not even the smallest pod would fit.
    return taken, pool.index.smallest(choice)


def _most_beside(
    used: Resources, size: Resources, most: int, pool: Pool, choice: Choice
) -> tuple[int, Choice]:
    """How many more pods one of the machines can take, and which machines can."""
    is_one = not choice & (choice - 1)
    room = pool.index.smallest(choice).room if is_one else pool.most_room
    for name, amount in size.items():
        if amount * most > (free := room.get(name, 0) - used.get(name, 0)):
            most = free // amount
    if is_one:
        return most, choice
    fits, holders, count = 0, 0, most
    while fits < most:
        if holding := pool.index.holding(total([used, times(size, count)]), choice):
            fits, holders = count, holding
        else:
            most = count - 1
        count = (fits + most + 1) // 2
    return fits, holders
