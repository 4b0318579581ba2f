"""How other threads reach the main one, which alone reads and changes what is known."""

import queue
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from pulumi_batchml.agent.reconciler.log import surviving


class Inbox:
    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()

    def post(self, call: Callable[..., object], *arguments: Any) -> None:
        self._calls.put(partial(call, *arguments))

    def wake(self) -> None:
        self._calls.put(tuple)

    def serve(self, seconds: float) -> None:
        """Waits that long at most for a call, and then makes all that have come."""
        try:
            first = self._calls.get(timeout=max(seconds, 0))
        except queue.Empty:
            return
        for call in (first, *(self._calls.get() for _ in range(self._calls.qsize()))):
            with surviving("taking in a change"):
                call()

    def serve_for(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            self.serve(left)
