"""What the gangs take of one pool and its helpers."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from pulumi_batchml.agent.gate.blocks import Blocks
from pulumi_batchml.agent.gate.gangs import counted
from pulumi_batchml.agent.gate.ledger import Charge, Ledger, Node, Scale, Spot, Tenant
from pulumi_batchml.agent.gate.limits import Limits
from pulumi_batchml.agent.gate.model import Gang, Key, Pool, Shape
from pulumi_batchml.agent.gate.standing import Need, Request


class Books:
    """`whole` has every gang, `firm` those that cannot be evicted, and `assured` those and the
    preemptible ones that are within their quota."""

    def __init__(
        self,
        limits: Limits,
        pools: Mapping[str, Pool],
        gangs: Sequence[Gang],
        kept: Mapping[Key, Sequence[Shape]],
        blocks: Blocks,
    ) -> None:
        self.blocks = blocks
        self.limits, self.gangs = limits, {gang.key: gang for gang in gangs}
        self._scales = {name: Scale(pools[name].room) for name in limits.most}
        self._tenant, self._measure = functools.cache(limits.tenant), functools.cache(self._size)
        self._alone: dict[object, Charge] = {}
        self._unplaced: dict[Tenant, dict[int, set[Node]]] = defaultdict(lambda: defaultdict(set))
        """By the amount of each pod, the nodes that were counted for pods that have none."""
        self.lacking: dict[Key, int] = {}
        """The nodes of the pool that gangs with pods past the gate have yet to be given."""
        self.running: dict[str, list[Gang]] = defaultdict(list)
        """By queue, those that are charged."""
        self.empty, self.whole = Ledger(self._scales), Ledger(self._scales)

        charged = [gang for gang in gangs if gang.inside or kept.get(gang.key)]
        for gang in charged:
            self.running[gang.queue].append(gang)
        self.loose = [gang for gang in charged if gang.is_evictable]
        unplaced = [g for g in charged if not g.is_evictable and self._add_placed(g, False)]
        self.firm = self.whole.without()
        unplaced += [gang for gang in self.loose if self._add_placed(gang, True)]
        for gang in sorted(unplaced, key=lambda one: (one.since, one.key)):
            self._add_unplaced(gang, kept.get(gang.key, ()))
        self.assured = self.firm

    def assure(self, leaving: set[Key]) -> None:
        """A quota covers its preemptible gangs by priority and age, as far as they fit."""
        self.assured, refused = self.firm.without(), set()
        for gang in sorted(self.loose, key=lambda one: one.seniority):
            charge, is_shared = (
                self.whole.charges[gang.key],
                not self.limits.budgets[gang.queue].team,
            )
            alike = (gang.queue, charge.amount, *self.assured.opened(charge).items())
            if gang.key in leaving or alike in refused:
                continue
            if is_shared or self.limits.allow(self.assured, gang, charge):
                self.assured.add(gang.key, charge)
            else:
                refused.add(alike)

    def enter(self, request: Request, charge: Charge, is_assured: bool) -> None:
        self.whole.add(request.gang.key, charge)
        if not request.is_preemptible:
            self.firm.add(request.gang.key, charge)
        if is_assured or not request.is_preemptible:
            self.assured.add(request.gang.key, charge)
        if not request.gang.inside:
            self.running[request.gang.queue].append(request.gang)
        self._note_unplaced(dict(request.shapes), charge)

    def is_certain(self, request: Request, charge: Charge) -> bool:
        """Whether it stays within its quota in whatever order the scheduler places pods.

        That order matters only among pods that can share a node, unless their sizes divide it
        evenly, as 1, 2 and 4 GPUs do.
        """
        limits, gang = self.limits, request.gang
        has_pool = limits.quota(gang.queue)[limits.name] >= limits.pool.nodes
        if request.is_preemptible and not has_pool:
            return True  # It would only borrow more.
        own = {self._measure(shape)[1] for shape, _ in request.shapes} - {0}
        doubtful = [
            (tenant, f"beside {node}", 0)
            for tenant in {tenant for tenant, _, _ in charge.spots if tenant.pool == limits.name}
            for amount, nodes in self._unplaced[tenant].items()
            if any(
                _order_matters(amount, n, limits.per_node) for n in {*own, *self._unplaced[tenant]}
            )
            for node in nodes
        ]
        worst = charge._replace(spots=[*charge.spots, *doubtful])
        ledger = self.whole if has_pool else self.firm
        return not doubtful or limits.allow(ledger, gang, worst, borrows=True)

    def pack(
        self,
        ledger: Ledger,
        gang: Gang,
        shapes: Iterable[tuple[Shape, int]],
        is_preemptible: bool,
        zone: str | None,
        avoids: Sequence[str] = (),
    ) -> Charge:
        by_pool: dict[str, dict[Shape, int]] = defaultdict(dict)
        amount = 0
        for shape, count in shapes:
            by_pool[shape.pool][shape] = count
            amount += self._measure(shape)[1] * count
        spots: list[Spot] = []
        barred = self.blocks.nodes_of(zone, avoids) if avoids else ()
        for pool in filter(self._scales.__contains__, by_pool):
            tenant = self._tenant(gang.queue, pool, is_preemptible, zone)
            spots += ledger.pack(tenant, by_pool[pool], barred)
        return Charge(gang.team, amount, spots)

    def plan(self, ledger: Ledger, request: Request, zone: str | None) -> Charge:
        avoids = self.blocks.to_avoid(request, zone) or ()
        return self.pack(ledger, request.gang, request.shapes, request.is_preemptible, zone, avoids)

    def alone(self, request: Request) -> Charge:
        """What it would take of an empty pool, with the pods that it is to make whole."""
        gang, shapes = request.gang, request.shapes
        if request.joins and request.need is Need.REPAIR:
            shapes = counted(pod.shape for pod in (*gang.inside, *request.pods))
        if (key := (gang.queue, shapes)) not in self._alone:
            self._alone[key] = self.pack(self.empty, gang, shapes, False, None)
        return self._alone[key]

    def needs_loan(self, request: Request) -> bool:
        """Whether it is larger than its quota."""
        return not self.limits.allow(self.empty, request.gang, self.alone(request))

    def may_borrow(self, request: Request, charge: Charge, firm: Ledger, whole: Ledger) -> bool:
        """Whether its team is allowed that much, be it idle or not."""
        gang = request.gang
        if not self.limits.budgets[gang.queue].lends:
            return self.limits.allow(whole, gang, charge, borrows=True)
        return request.is_preemptible or self.limits.allow(firm, gang, charge, borrows=True)

    def share(self, gang: Gang) -> float:
        """How much of its due the gang's team has. All teams of a shared pool are due the same."""
        return self.whole.amounts.get(gang.team, 0) / (self.limits.amount(gang.queue) or 1)

    def _add_placed(self, gang: Gang, is_evictable: bool) -> bool:
        """Whether there is more to it than pods that have nodes."""
        spots: list[Spot] = []
        amount, zone = 0, gang.zone
        for pod in gang.inside:
            size, own = self._measure(pod.shape)
            if pod.node and size:
                tenant = self._tenant(gang.queue, pod.shape.pool, is_evictable, zone)
                spots.append((tenant, pod.node, size))
                amount += own
        self.whole.add(gang.key, Charge(gang.team, amount, spots))
        return len(spots) < len(gang.inside) or bool(gang.missing)

    def _add_unplaced(self, gang: Gang, kept: Sequence[Shape]) -> None:
        waiting = [pod.shape for pod in gang.inside if not pod.node]
        shapes = Counter([*waiting, *kept])
        charge = self.pack(
            self.whole, gang, shapes.items(), gang.is_evictable, gang.zone, gang.avoids
        )
        if waiting:
            self.lacking[gang.key] = self.whole.opened(charge).get(self.limits.name, 0)
        for ledger in (self.whole,) if gang.is_evictable else (self.whole, self.firm):
            ledger.add(gang.key, charge)
        self._note_unplaced(shapes, charge)

    def _note_unplaced(self, shapes: Iterable[Shape], charge: Charge) -> None:
        for amount in {self._measure(shape)[1] for shape in shapes} - {0, self.limits.per_node}:
            for tenant, node, _ in charge.spots:
                self._unplaced[tenant][amount].add(node)

    def _size(self, shape: Shape) -> tuple[int, int]:
        """On its pool's scale, and as an amount."""
        scale, is_own = self._scales.get(shape.pool), shape.pool == self.limits.name
        amount = dict(shape.size).get(self.limits.pool.resource, 0)
        return scale.size(shape) if scale else 0, amount * is_own


def _order_matters(one: int, other: int, node: int) -> bool:
    small, large = sorted((one, other))
    return small < large <= node - small and bool(large % small or node % large)
