"""Programs that admit a job, and may change its pods, before any scheduler sees them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pulumi_batchml.core.model.gang import Gang
from pulumi_batchml.integrations import registry

if TYPE_CHECKING:
    from pulumi_batchml.check.analysis.snapshot import Snapshot


@dataclass(frozen=True)
class JobQueue:
    """A folder's `detect` may provide one."""

    admit: Callable[["Snapshot"], Sequence[Gang] | None]
    """All the gangs, as it would let them start. None if it touches none."""


def job_queues() -> tuple[JobQueue, ...]:
    return registry.provided("detect", JobQueue)
