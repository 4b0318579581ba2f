"""The machines of a pool, and picking among them quickly."""

import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pulumi_batchml.core.catalog.instance_types import InstanceType
from pulumi_batchml.core.kube.placement import PossibleLabels
from pulumi_batchml.core.kube.quantity import UNIT
from pulumi_batchml.core.kube.resources import Resources

NODES = "nodes"

Choice = int
"""A set of one pool's machines, as a bit for each."""


@dataclass(frozen=True)
class Machine:
    """One instance type, as a node of one pool."""

    name: str
    capacity: Resources
    room: Resources
    """What is left for gangs, after DaemonSets."""
    labels: PossibleLabels
    type: InstanceType = None  # type: ignore[assignment]  # Release 0.1.0 made one without it.

    def charge(self, resource: str) -> int:
        """What one node takes of its pool's limit."""
        return UNIT if resource == NODES else self.capacity.get(resource, 0)


class MachineIndex:
    """A pool may allow a thousand types, and thousands of jobs each ask which hold their pods."""

    def __init__(self, machines: Sequence[Machine]) -> None:
        self._machines = machines
        self.all: Choice = (1 << len(machines)) - 1
        self._ladders: dict[tuple[str, bool], tuple[list[int], list[Choice]]] = {}

    def holding(self, size: Resources, among: Choice) -> Choice:
        for resource, amount in size.items():
            amounts, below = self._ladders.get((resource, True)) or self._ladder(resource, True)
            among &= ~below[bisect.bisect_left(amounts, amount)]
        return among

    def within(self, limits: Resources, among: Choice) -> Choice:
        for resource, limit in limits.items():
            amounts, below = self._ladder(resource, by_room=False)
            among &= below[bisect.bisect_right(amounts, limit)]
        return among

    def smallest(self, choice: Choice) -> Machine:
        return self._machines[(choice & -choice).bit_length() - 1]

    def each(self, choice: Choice) -> Iterator[tuple[Choice, Machine]]:
        return ((1 << n, machine) for n, machine in enumerate(self._machines) if choice >> n & 1)

    def _ladder(self, resource: str, by_room: bool) -> tuple[list[int], list[Choice]]:
        """The machines' amounts in order, and before each the machines that come earlier."""
        if (resource, by_room) not in self._ladders:
            rungs = sorted(
                (machine.room.get(resource, 0) if by_room else machine.charge(resource), n)
                for n, machine in enumerate(self._machines)
            )
            below = [0]
            for _, n in rungs:
                below.append(below[-1] | 1 << n)
            self._ladders[resource, by_room] = [amount for amount, _ in rungs], below
        return self._ladders[resource, by_room]
