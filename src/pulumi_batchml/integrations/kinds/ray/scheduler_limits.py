"""What KubeRay cannot do for a RayJob with one scheduler, whose `rules` part provides it."""

from collections.abc import Callable
from typing import NamedTuple

from pulumi_batchml.core.jobs.family import Family
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.model.controller import Controller


class Unsupported(NamedTuple):
    what: str
    fix: str
    key: str
    """In the job's spec."""


NO_RAY_JOBS = Unsupported("RayJobs", "use a RayCluster", "submissionMode")


class RayJobLimit(NamedTuple):
    family: Family
    find: Callable[[Entry, Controller | None], Unsupported | None]
    """By the job, and by KubeRay if that is among the objects."""
