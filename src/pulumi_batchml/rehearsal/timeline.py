"""A rehearsal's clock, and what it has to tell."""

import time
from collections.abc import Callable

from pulumi_batchml.rehearsal.report import Event, LogLine, Note


class Story:
    """Time moves only at a tick, so that all that is seen in one look has the same time."""

    def __init__(self, listener: Callable[[Event], None]) -> None:
        self.events: list[Event] = []
        self.notes: list[Note] = []
        self.now = 0.0
        self.progressed = 0.0
        """When a job last came nearer to its end."""
        self._listener = listener
        self._began: float | None = None

    def tick(self) -> None:
        if self._began is None:
            self._began = time.monotonic()
        self.now = time.monotonic() - self._began

    def progress(self) -> None:
        self.progressed = self.now

    def tell(self, text: str, is_injected: bool = False) -> None:
        self.events.append(Event(self.now, text, is_injected))
        self._listener(self.events[-1])

    def quote(self, pod: str, text: str) -> None:
        self._listener(LogLine(self.now, text, pod=pod))

    def note(self, note: Note) -> None:
        if note not in self.notes:
            self.notes.append(note)
