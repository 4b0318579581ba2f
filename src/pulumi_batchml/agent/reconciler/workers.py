"""Threads for requests, so that no slow one holds up a decision or the other requests."""

import itertools
import math
import queue
import threading
import time
from collections.abc import Callable, Hashable
from enum import IntEnum

from pulumi_batchml.agent.reconciler.inbox import Inbox
from pulumi_batchml.agent.reconciler.log import surviving

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 30


class Rank(IntEnum):
    """The lowest goes first."""

    HOLD = -1
    EVICTION = 0
    LIFT = 1
    GROUP = 2
    CHORE = 3
    WAIT = 4
    EVENT = 5


class BackOff:
    """Pauses that double with each failure in a row."""

    def __init__(self) -> None:
        self._pauses: dict[Hashable, tuple[float, float]] = {}

    def fail(self, key: Hashable) -> None:
        pause = min(self._pauses[key][1] * 2, _LONGEST_PAUSE) if key in self else _FIRST_PAUSE
        self._pauses[key] = (time.monotonic() + pause, pause)

    def clear(self, key: Hashable) -> None:
        self._pauses.pop(key, None)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._pauses

    def holds(self, key: Hashable) -> bool:
        return key in self._pauses and time.monotonic() < self._pauses[key][0]

    def next_end(self) -> float:
        """In seconds from now. It also forgets the failures that were not repeated."""
        now = time.monotonic()
        for key in [k for k, (end, _) in self._pauses.items() if now > end + 2 * _LONGEST_PAUSE]:
            del self._pauses[key]
        return min((end - now for end, _ in self._pauses.values() if end > now), default=math.inf)


class Workers:
    """Only `put` may be called from another thread than the main one."""

    def __init__(self, inbox: Inbox, threads: int) -> None:
        self._inbox, self._turns = inbox, itertools.count()
        self._queue: queue.PriorityQueue[tuple[Rank, int, int, Callable[[], object]]]
        self._queue = queue.PriorityQueue()
        self._busy: set[Hashable] = set()
        self.back_off = BackOff()
        for _ in range(threads):
            threading.Thread(target=self._work, daemon=True).start()

    @property
    def backlog(self) -> int:
        return self._queue.qsize()

    def put(self, rank: Rank, work: Callable[[], object], turn: int = 0) -> None:
        self._queue.put((rank, turn, next(self._turns), work))

    def attempt(self, key: Hashable, rank: Rank, work: Callable[[], object]) -> bool:
        """Begins the work, unless that of the same key is under way or has just failed.

        It fails by raising, or by returning False.
        """
        if key in self._busy or self.back_off.holds(key):
            return False

        def run() -> None:
            outcome: object = False
            try:
                outcome = work()
            finally:
                self._inbox.post(self._finish, key, outcome is not False)

        self._busy.add(key)
        self.put(rank, run)
        return True

    def _finish(self, key: Hashable, has_succeeded: bool) -> None:
        self._busy.discard(key)
        (self.back_off.clear if has_succeeded else self.back_off.fail)(key)

    def _work(self) -> None:
        while True:
            rank, _, _, work = self._queue.get()
            with surviving(rank.name.lower()):
                work()
