"""What a scheduler asks of the guard."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

ONE_POD = "pods"
"""How the name ends of a queue that has no slots, and so takes no gangs."""


@dataclass(frozen=True)
class GuardNeeds:
    """The scheduler's names for things, and the cures that it needs."""

    scheduler_name: str
    group_annotation: str
    """On a pod that belongs to a gang."""
    queue_mark: tuple[Literal["labels", "annotations"], str]
    """Where a pod names its queue, unless its PodGroup does."""
    group_api: str | None
    """That of its PodGroups. None: pods carry it all, and name a leaf below the team's queue."""
    status_webhook: tuple[str, Mapping[str, str]]
    """The name of its cure for pods' status, and the CEL conditions under which one is needed."""
    queue_gate: str | None = None
    """The gate that holds a pod until its queue has room, if the scheduler lifts one."""

    @property
    def queue_place(self) -> str:
        section, key = self.queue_mark
        return f"the {section[:-1]} {key}"

    def queue_in(self, template: str) -> str:
        section, key = self.queue_mark
        return f"{template}.?metadata.?{section}[?'{key}'].orValue('')"

    def share_of(self, queue: str) -> str:
        """The team's queue that `queue` is, or is a leaf of."""
        return queue if self.group_api else f"({queue} + '.').split('.')[1]"
