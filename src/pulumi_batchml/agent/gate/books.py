"""The limits of one pool and its helpers, and what the gangs take of them."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from pulumi_batchml.agent.gate.ledger import Charge, Ledger, Node, Scale, Spot, Tenant
from pulumi_batchml.agent.gate.model import Budget, Gang, Key, Pool, Shape
from pulumi_batchml.agent.gate.standing import Need, Request
from pulumi_batchml.core.kube.quantity import UNIT

Shapes = Iterable[tuple[Shape, int]]

_REMAINDERS = "."
"""The block of all quotas that are no whole number of nodes. No queue has this name."""


class Limits:
    """A block is a number of nodes: one queue's, or those that quotas in GPUs add up to."""

    def __init__(self, name: str, pools: Mapping[str, Pool], budgets: Mapping[str, Budget]) -> None:
        self.name, self.pool, self.budgets = name, pools[name], budgets
        self.per_node = self.pool.room.get(self.pool.resource, 0)
        self.most = {key: pools[key].nodes for one in budgets.values() for key in one.nodes}
        whole: Counter[str] = Counter()
        parts: Counter[str] = Counter()
        for budget in budgets.values():
            (parts if budget.gpus else whole).update(budget.nodes)
        if gpus := sum(budget.gpus or 0 for budget in budgets.values()):
            parts[name] = math.ceil(gpus * UNIT / (self.per_node or UNIT))
        self.remainders = {key: min(n, self.most[key] - whole[key]) for key, n in parts.items()}
        self.lendable = {key: min(whole[key] + parts[key], n) for key, n in self.most.items()}

    def block(self, queue: str) -> str:
        return _REMAINDERS if self.budgets[queue].gpus else queue

    def quota(self, queue: str) -> Mapping[str, int]:
        budget = self.budgets[queue]
        return self.remainders if budget.gpus else budget.nodes

    def amount(self, queue: str) -> int:
        budget = self.budgets[queue]
        return budget.gpus * UNIT if budget.gpus else budget.nodes[self.name] * self.per_node

    def tenant(self, queue: str, pool: str, is_preemptible: bool, zone: str | None) -> Tenant:
        budget = self.budgets[queue]
        has_neighbours = not budget.gpus and budget.nodes[self.name] < self.pool.nodes
        return Tenant(pool, self.block(queue), is_preemptible and has_neighbours, zone)

    def allow(self, ledger: Ledger, gang: Gang, charge: Charge, *, borrows: bool = False) -> bool:
        """Whether the gang's queue stays within its quota, with that added to the ledger."""
        budget, block = self.budgets[gang.queue], self.block(gang.queue)
        more = budget.borrow if borrows else {}
        most = self.amount(gang.queue) + more.get(self.name, 0) * self.per_node
        if budget.gpus and charge.amount and ledger.amounts[gang.team] + charge.amount > most:
            return False
        quota = self.quota(gang.queue)
        return all(
            ledger.nodes(pool, block) + opened <= quota.get(pool, 0) + more.get(pool, 0)
            for pool, opened in ledger.opened(charge).items()
        )


class Books:
    """`whole` has every gang, `firm` those that cannot be evicted, and `assured` those and the
    preemptible ones that are within their quota."""

    def __init__(
        self,
        limits: Limits,
        pools: Mapping[str, Pool],
        gangs: Sequence[Gang],
        kept: Mapping[Key, Sequence[Shape]],
    ) -> None:
        self.limits, self.gangs = limits, {gang.key: gang for gang in gangs}
        self._scales = {name: Scale(pools[name].room) for name in limits.most}
        self._amounts: dict[Shape, int] = {}
        self._alone: dict[object, Charge] = {}
        self.empty, self.whole = Ledger(self._scales), Ledger(self._scales)
        self.firm = self.assured = self.whole
        self.lacking: dict[Key, int] = {}
        """The nodes of the pool that gangs with pods past the gate have yet to be given."""

        self._unplaced: dict[Tenant, dict[int, set[Node]]] = defaultdict(lambda: defaultdict(set))
        """By the amount of each pod, the nodes that were counted for pods that have none."""

        unplaced = [gang for gang in gangs if self._add_placed(gang) or kept.get(gang.key)]
        for gang in sorted(unplaced, key=lambda one: (one.since, one.key)):
            waiting = [pod.shape for pod in gang.inside if not pod.node]
            shapes = Counter([*waiting, *kept.get(gang.key, ())])
            charge = self.pack(self.whole, gang, shapes.items(), gang.is_evictable, gang.zone)
            if waiting:
                self.lacking[gang.key] = self.whole.opened(charge)[limits.name]
            self.whole.add(gang.key, charge)
            self._note_unplaced(shapes, charge)

    def assure(self, requests: Sequence[Request], leaving: set[Key]) -> None:
        """Sorts the gangs into the other two ledgers."""
        charged = [self.gangs[key] for key in self.whole.charges]
        loose = [gang for gang in charged if gang.is_evictable and gang.key not in leaving]
        firm = [gang.key for gang in charged if not gang.is_evictable]
        self.assured = self.firm = self.whole.only(firm)
        if loose or any(request.is_preemptible for request in requests):
            self.assured = self.whole.only(firm)
        firsts: dict[str, dict[str, Gang]] = defaultdict(dict)
        for request in sorted(requests, key=lambda one: one.turn):
            if request.need is Need.START and not self.needs_loan(request):
                firsts[request.gang.queue].setdefault(request.gang.team, request.gang)
        for gang in sorted(loose, key=lambda one: (-one.priority, one.since, one.key)):
            charges = self.whole.charges[gang.key]
            spots = [spot for charge in charges for spot in charge.spots]
            charge = Charge(gang.team, sum(one.amount for one in charges), spots)
            has_passed = any(_has_passed(gang, other) for other in firsts[gang.queue].values())
            if not has_passed and self.limits.allow(self.assured, gang, charge):
                self.assured.add(gang.key, charge)

    def enter(self, request: Request, charge: Charge, is_assured: bool) -> None:
        is_firm = not request.is_preemptible
        ledgers = [self.whole, *[self.firm] * is_firm, *[self.assured] * (is_firm or is_assured)]
        for ledger in dict.fromkeys(ledgers):
            ledger.add(request.gang.key, charge)
        self._note_unplaced(dict(request.shapes), charge)

    def is_certain(self, request: Request, charge: Charge) -> bool:
        """Whether it stays within its quota in whatever order the scheduler places pods.

        That order matters only among pods that can share a node, unless their sizes divide it
        evenly, as 1, 2 and 4 GPUs do.
        """
        limits, gang = self.limits, request.gang
        if limits.quota(gang.queue)[limits.name] >= limits.pool.nodes:
            return True  # It has no neighbour.
        own = {self._amount(shape) for shape, _ in request.shapes} - {0}
        doubtful = [
            (tenant, f"beside {node}", 0)
            for tenant in {tenant for tenant, _, _ in charge.spots if tenant.pool == limits.name}
            for amount, nodes in self._unplaced[tenant].items()
            if any(_order_matters(amount, mine, limits.per_node) for mine in own)
            for node in nodes
        ]
        worst = charge._replace(spots=[*charge.spots, *doubtful])
        return not doubtful or limits.allow(self.firm, gang, worst, borrows=True)

    def pack(
        self, ledger: Ledger, gang: Gang, shapes: Shapes, is_preemptible: bool, zone: str | None
    ) -> Charge:
        by_pool: dict[str, dict[Shape, int]] = defaultdict(dict)
        amount = 0
        for shape, count in shapes:
            by_pool[shape.pool][shape] = count
            amount += self._amount(shape) * count
        spots: list[Spot] = []
        for pool in filter(self._scales.__contains__, by_pool):
            tenant = self.limits.tenant(gang.queue, pool, is_preemptible, zone)
            spots += ledger.pack(tenant, by_pool[pool])
        return Charge(gang.team, amount, spots)

    def plan(self, ledger: Ledger, request: Request, zone: str | None) -> Charge:
        return self.pack(ledger, request.gang, request.shapes, request.is_preemptible, zone)

    def alone(self, request: Request) -> Charge:
        """What it would take of an empty pool."""
        if (key := (request.gang.queue, request.shapes)) not in self._alone:
            self._alone[key] = self.plan(self.empty, request, None)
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
        return self.whole.amounts[gang.team] / (self.limits.amount(gang.queue) or 1)

    def _add_placed(self, gang: Gang) -> bool:
        """Whether it also has pods without a node."""
        spots: list[Spot] = []
        amount, tenant = 0, None
        for pod in gang.inside:
            if pod.node and (pool := pod.shape.pool) in self._scales:
                if tenant is None or tenant.pool != pool:
                    tenant = self.limits.tenant(gang.queue, pool, gang.is_evictable, gang.zone)
                spots.append((tenant, pod.node, self._scales[pool].size(pod.shape)))
                amount += self._amount(pod.shape)
        if spots:
            self.whole.add(gang.key, Charge(gang.team, amount, spots))
        return len(spots) < len(gang.inside)

    def _note_unplaced(self, shapes: Iterable[Shape], charge: Charge) -> None:
        for amount in {self._amount(shape) for shape in shapes} - {0, self.limits.per_node}:
            for tenant, node, _ in charge.spots:
                self._unplaced[tenant][amount].add(node)

    def _amount(self, shape: Shape) -> int:
        if shape not in self._amounts:
            is_own = shape.pool == self.limits.name
            self._amounts[shape] = dict(shape.size).get(self.limits.pool.resource, 0) * is_own
        return self._amounts[shape]


def excess(ledger: Ledger, charge: Charge, most: Mapping[str, int]) -> dict[str, float]:
    """By each of its pools, how far the ledger would pass those bounds with it."""
    opened = ledger.opened(charge)
    over = {pool: ledger.nodes(pool) + nodes - most[pool] for pool, nodes in opened.items()}
    return {pool: nodes for pool, nodes in over.items() if nodes > 0}


def _order_matters(one: int, other: int, node: int) -> bool:
    small, large = sorted((one, other))
    return small < large <= node - small and bool(large % small or node % large)


def _has_passed(running: Gang, waiting: Gang) -> bool:
    """Then the quota that it uses is the other's, and only lent."""
    if not (running.admission and running.admission.has_passed):
        return False
    if running.team != waiting.team:
        return waiting.created <= running.since
    return (-waiting.priority, waiting.created) <= (-running.priority, running.created)
