"""The largest gang that a team can start on each of its pools."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.core.kube.quantity import MIB, UNIT
from pulumi_batchml.core.kube.resources import CPU, GPU, MEMORY, STORAGE, Resources
from pulumi_batchml.core.model.description import Description, FederatedDescription


@dataclass(frozen=True)
class Capacity:
    """A gang of that many pods of that size can start, once its queue is empty."""

    team: str
    pool: str
    queue: str
    is_shared: bool
    nodes: int
    pod: Resources
    """The largest pod, which takes one whole node."""
    slots: int | None = None
    """How many jobs the queue runs at once. None: as many as fit."""
    member: str | None = None

    @property
    def gpus(self) -> int:
        return self.nodes * self.pod.get(GPU, 0) // UNIT


def capacities(described: Description | FederatedDescription) -> Iterator[Capacity]:
    if isinstance(described, FederatedDescription):
        for member, own in described.members.items():
            yield from (replace(one, member=member) for one in capacities(own))
        return
    snapshot = Snapshot.of(described.objects)
    setup = snapshot.own_setup
    for queue in (leaf for own in snapshot.queues.values() for leaf in setup.leaves_of(own)):
        pool = snapshot.pools.get(queue.pool or "")
        if pool is None or not pool.machines:
            continue
        # Of a pool's types, the one with the most memory. They differ in little else.
        room = max((machine.room for machine in pool.machines), key=lambda room: room[MEMORY])
        pod = {name: amount for name, amount in room.items() if amount and queue.ceiling.get(name)}
        pod |= {name: pod[name] // MIB * MIB for name in (MEMORY, STORAGE) if name in pod}
        bounds = [queue.nodes.get(pool.name), pool.max_nodes]
        bounds += [queue.ceiling[name] // pod[name] for name in (GPU, CPU, MEMORY) if pod.get(name)]
        nodes = min(bound for bound in bounds if bound is not None)
        slots = queue.jobs_at_once
        nodes = 1 if slots == 0 else nodes  # That leaf takes only jobs of one pod.
        is_shared = queue.team is None
        yield Capacity(described.team, pool.name, queue.name, is_shared, nodes, pod, slots or None)
