"""The causes, and an answer that names one. Scripts read these ids, so none can be renamed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from pulumi_batchml.core.kube.objects import Manifest


class Cause(StrEnum):
    """Why a job is as it is."""

    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    TIME_LIMIT = "time-limit"
    NOT_STARTED = "not-started"
    DELETING = "deleting"
    WAITING_FOR_QUOTA = "waiting-for-quota"
    NO_CAPACITY = "no-capacity"
    NODES_ENDING = "nodes-ending"
    NODES_STARTING = "nodes-starting"
    PODS_STARTING = "pods-starting"
    TOO_EARLY = "too-early"
    SUSPENDED = "suspended"
    NOT_PREPARED = "not-prepared"
    NEVER_FITS = "never-fits"
    MISCONFIGURED = "misconfigured"
    NO_OPERATOR = "no-operator"
    NO_SCHEDULER = "no-scheduler"
    PODS_REFUSED = "pods-refused"
    GUARD_DOWN = "guard-down"
    BEHIND_BLOCKED_JOB = "behind-blocked-job"
    PARTIAL_FIT = "partial-fit"
    GANG_TIMED_OUT = "gang-timed-out"
    POOL_AT_LIMIT = "pool-at-limit"
    LAUNCH_FAILED = "launch-failed"
    SICK_NODE = "sick-node"
    IMAGE_PULL = "image-pull"
    VOLUME_UNAVAILABLE = "volume-unavailable"
    CONTAINER_FAILING = "container-failing"
    UNKNOWN = "unknown"

    @property
    def state(self) -> str:
        """`waiting` passes by itself. `blocked` is not expected to."""
        return next((state for state, causes in _STATES.items() if self in causes), "blocked")


_STATES = {
    "running": {Cause.RUNNING},
    "ended": {Cause.SUCCEEDED, Cause.FAILED, Cause.TIME_LIMIT, Cause.NOT_STARTED, Cause.DELETING},
    "waiting": {
        Cause.WAITING_FOR_QUOTA,
        Cause.NO_CAPACITY,
        Cause.NODES_ENDING,
        Cause.NODES_STARTING,
        Cause.PODS_STARTING,
        Cause.TOO_EARLY,
    },
    "unknown": {Cause.UNKNOWN},
}


@dataclass(frozen=True)
class JobAhead:
    """A job that comes first in the same queue."""

    object: str
    """Kind/name."""
    namespace: str
    holds: str | None
    """Its part of the quota, in words. None: it waits too."""
    part: Manifest | None = field(default=None, compare=False)
    """One of its pods, or its group, if the user may see that."""


@dataclass(frozen=True)
class Answer:
    """One cause, and what to do."""

    cause: Cause
    summary: str
    fix: str | None = None
    evidence: Sequence[str] = ()
    is_certain: bool = True
    """False where the evidence points to this cause, and does not prove it."""
    behind: Sequence[JobAhead] = ()
    rule: str | None = None


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
