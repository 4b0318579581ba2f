"""Whose turn it is in one pool."""

import heapq
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import replace

from pulumi_batchml.agent.gate import reasons
from pulumi_batchml.agent.gate.books import Books, excess
from pulumi_batchml.agent.gate.holds import Hold, nodes_in, slack_of
from pulumi_batchml.agent.gate.launches import Launches
from pulumi_batchml.agent.gate.ledger import Charge
from pulumi_batchml.agent.gate.reclaim import Reclaim
from pulumi_batchml.agent.gate.standing import Need, Request, Standings

_LOANS = "."
"""Beside the queues' names, the key of the hold on idle quota."""


class Line:
    """It is gone through twice: for the requests within their quota, and then for loans."""

    def __init__(
        self, books: Books, launches: Launches, reclaim: Reclaim, standings: Standings
    ) -> None:
        self._books, self._limits, self._launches = books, books.limits, launches
        self._reclaim, self._standings = reclaim, standings
        self._reasons = reasons.Reasons(books, standings)
        self._holds: dict[str, Hold] = {}
        self._owners: dict[str, Hold] = {}
        """The holds of requests that wait for their own quota to come back."""
        self._lends = False

    def serve(self, requests: Iterable[Request]) -> None:
        unpaid = []
        for request in requests:
            if self._standings.is_ended(request.gang) and request.joins:
                continue
            if request.is_paid:
                self._restart(request)
            elif self._could_ever_fit(request):
                unpaid.append(request)
            else:
                self._standings.wait(request.gang, self._reasons.too_large(request))
        left = self._round(unpaid)
        self._holds, self._lends = dict(self._owners), True
        self._round(left)

    def _round(self, requests: Iterable[Request]) -> list[Request]:
        """Each time, the next of the team with the least of its share. Returns those left over."""
        lines: dict[str, deque[Request]] = defaultdict(deque)
        for request in sorted(requests, key=lambda one: one.turn):
            lines[request.gang.team].append(request)

        def rank(team: str) -> tuple[bool, float, object, str]:
            gang, turn = lines[team][0].gang, lines[team][0].turn
            is_first = self._standings.earlier(gang).holds_others
            return not is_first, self._books.share(gang), turn, team

        left, teams = [], sorted(map(rank, lines))
        while teams:
            team = heapq.heappop(teams)[-1]
            request = lines[team].popleft()
            if (is_in := self._consider(request)) is None:
                left.append(request)
            elif is_in and (more := request.pods[len(request.first) :]):
                lines[team].appendleft(request._replace(pods=more))
            if lines[team]:
                heapq.heappush(teams, rank(team))
        return left

    def _consider(self, request: Request) -> bool | None:
        """Whether it was let in. None if only a loan could let it in."""
        gang, standings = request.gang, self._standings
        if request.joins and standings.is_ended(gang):
            return False
        if not (placed := self._launches.place(request)):
            standings.wait(gang, reasons.no_capacity(standings.noted(gang).retry_at))
            return False
        zone, charge = placed
        hold = self._holds.get(gang.queue)
        is_next = self._passes(request, charge, hold)
        if is_next and not (request.is_preemptible or self._books.is_certain(request, charge)):
            self._hold_queue(request, charge, None)
            return None
        if (is_next or (hold and hold.are_entitled)) and self._reclaim.entitle(request, zone):
            if is_next and not self._reclaim.lack(self._books.whole, request, charge):
                return self._admit(request, zone, charge)
            self._claim(request, zone, None if is_next else hold)
            return False
        is_guest = bool(not is_next and hold and hold.can_evict and request.is_preemptible)
        if self._lends and (is_next or (is_guest and not request.joins)):
            if self._can_lend(request, charge):
                return self._admit(request, zone, charge, is_loan=True, has_passed=is_guest)
            self._hold_loans(request, charge)
        self._hold_queue(request, charge, None if is_next else hold)
        return None

    def _passes(self, request: Request, charge: Charge, hold: Hold | None) -> bool:
        nodes = len(nodes_in([charge], self._limits.name))
        if (
            hold is None
            or (request.joins is not None and not nodes)  # A helper, on which its gang may wait.
            or (0 < nodes <= hold.slack and nodes == len(charge.spots))
            or self._standings.now < hold.oldest + self._limits.pool.overtake_for
        ):
            return True
        if hold.first.team != request.gang.team:
            self._standings.note(hold.first, holds_others=True)
        return False

    def _can_lend(self, request: Request, charge: Charge) -> bool:
        books, hold = self._books, self._holds.get(_LOANS)
        return (
            not self._owners
            and self._passes(request, charge, hold)
            and books.may_borrow(request, charge, books.firm, books.whole)
            and not excess(books.whole, charge, self._limits.lendable)
        )

    def _could_ever_fit(self, request: Request) -> bool:
        books, charge = self._books, self._books.alone(request)
        is_allowed = books.may_borrow(request, charge, books.empty, books.empty)
        return is_allowed and not excess(books.empty, charge, self._limits.lendable)

    def _admit(
        self,
        request: Request,
        zone: str | None,
        charge: Charge,
        is_loan: bool = False,
        has_passed: bool = False,
    ) -> bool:
        if hold := self._holds.get(queue := request.gang.queue):
            taken = len(nodes_in([charge], self._limits.name))
            self._holds[queue] = replace(hold, slack=hold.slack - taken)
        self._launches.take(zone, charge)
        self._books.enter(request, charge, is_assured=not is_loan)
        self._reclaim.enter(request, charge)
        self._standings.admit(request, zone, is_loan, has_passed)
        return True

    def _restart(self, request: Request) -> None:
        """Its quota is charged already."""
        gang, standings = request.gang, self._standings
        if standings.is_ended(gang) and not standings.noted(gang).kept:
            return
        charges = self._books.whole.remove(gang.key)
        if placed := self._launches.place(request):
            self._launches.take(*placed)
            has_passed = bool(gang.admission and gang.admission.has_passed)
            is_loan = gang.key not in self._books.assured.charges
            standings.admit(request, placed[0], is_loan, has_passed)
        else:
            standings.wait(gang, reasons.no_capacity(standings.noted(gang).retry_at))
        self._books.whole.add(gang.key, *charges)

    def _claim(self, request: Request, zone: str | None, ahead: Hold | None) -> None:
        """For a request whose quota is lent. Nothing more is lent until it is in."""
        gang, books, standings = request.gang, self._books, self._standings
        since = standings.earlier(gang).needs_since or standings.now
        standings.note(gang, needs_since=since)
        due = since + self._limits.pool.reclaim_after
        victims = self._reclaim.victims_for(request, zone)
        books.assured.add(gang.key, books.plan(books.assured, request, zone))
        if victims and standings.is_past(due):
            self._reclaim.evict(victims, gang)
        if victims is None:
            standings.wait(gang, self._reasons.borrowed())
        elif ahead and not victims:
            standings.wait(gang, reasons.behind(ahead.last))
        else:
            standings.wait(gang, self._reasons.reclaiming(victims, due))
        hold = Hold(gang, gang, gang.created, are_entitled=victims is not None)
        self._owners[gang.queue] = self._add_hold(gang.queue, hold)

    def _hold_queue(self, request: Request, charge: Charge, ahead: Hold | None) -> None:
        """Later jobs wait for it only if it can start once its own queue's jobs have ended."""
        gang, books = request.gang, self._books
        needs_loan, block = books.needs_loan(request), self._limits.block(gang.queue)
        can_start = not needs_loan or all(
            books.whole.nodes(pool) - books.whole.nodes(pool, block) + nodes
            <= self._limits.lendable[pool]
            for pool, nodes in books.empty.opened(books.alone(request)).items()
        )
        if not can_start:
            self._standings.wait(gang, self._reasons.no_idle_quota())
            return
        self._standings.wait(
            gang, reasons.behind(ahead.last) if ahead else self._reasons.quota(gang)
        )
        if request.need is not Need.GROWTH:
            slack = 0 if gang.queue in self._holds else slack_of(request, charge, books)
            self._add_hold(
                gang.queue, Hold(gang, gang, gang.created, slack, can_evict=not needs_loan)
            )

    def _hold_loans(self, request: Request, charge: Charge) -> None:
        """Idle quota is saved up for it only if it can start once the other loans have ended."""
        books = self._books
        if (
            request.need is not Need.GROWTH
            and books.may_borrow(request, charge, books.firm, books.whole)
            and not excess(books.assured, books.alone(request), self._limits.lendable)
        ):
            self._add_hold(_LOANS, Hold(request.gang, request.gang, request.gang.created))

    def _add_hold(self, key: str, hold: Hold) -> Hold:
        self._holds[key] = self._holds[key].and_then(hold) if key in self._holds else hold
        return self._holds[key]
