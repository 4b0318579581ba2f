"""What a scheduler asks of the guard."""

from dataclasses import dataclass


@dataclass(frozen=True)
class GuardNeeds:
    """The scheduler's names for things, and the cures that it needs."""

    scheduler_name: str
    group_annotation: str
    """On a pod that belongs to a group, which has the queue."""
    queue_annotation: str
    """On a pod that stands alone."""
    group_api: str
    queue_gate: str | None
    """The gate that holds a pod until its queue has room, if the scheduler lifts one."""
