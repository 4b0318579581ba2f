"""Timing a job whose image cannot be pulled, against its pool's readyDeadline."""

from collections.abc import Sequence

from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.rehearsal.report import FailedPull
from pulumi_batchml.rehearsal.sharing import MARGIN_SECONDS
from pulumi_batchml.rehearsal.timeline import Story


class FailingPull:
    """Its time runs from when the gang has its nodes."""

    def __init__(self, story: Story, deadline: float | None) -> None:
        self._story, self._deadline = story, deadline
        self._placed: float | None = None

    @property
    def has_nodes(self) -> bool:
        return self._placed is not None

    def follow(self, pods: Sequence[Manifest]) -> None:
        let_in = [pod["spec"] for pod in pods if not pod["spec"].get("schedulingGates")]
        if let_in and all(spec.get("nodeName") for spec in let_in):
            self._placed = self._story.now

    def given_up(self, cause: str) -> FailedPull:
        return FailedPull(self._held_for, cause)

    def overdue(self, holds_nodes: bool) -> str | None:
        if self._held_for <= (most := (self._deadline or 0) + MARGIN_SECONDS):
            return None
        what = "still held its nodes" if holds_nodes else "had no cause written on it"
        why = "" if self._deadline else ": its pool has no readyDeadline"
        return f"could not pull its image, and {what} after {most:g} s{why}"

    @property
    def _held_for(self) -> float:
        return self._story.now - (self._placed or 0)
