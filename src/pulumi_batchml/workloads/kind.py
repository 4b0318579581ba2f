"""The interface behind which each job kind sits."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from pulumi_batchml.kube.inventory import Entry
from pulumi_batchml.kube.objects import Manifest
from pulumi_batchml.model.gang import Gang
from pulumi_batchml.workloads.surroundings import Surroundings


@dataclass(frozen=True)
class AdmissionView:
    """CEL expressions that read a job, `object`, as `read` does in Python."""

    queue: str
    queue_field: str
    """Where users write the queue."""
    roles: str
    """A list of the job's entries that have a `template` and optional `replicas`."""
    default_scheduler: str
    """The scheduler of a template that names none; empty where the operator fills it in."""
    counts_limits: str
    """Whether the queue is charged the limits of container `c`."""
    declared_gpus_cover: str = "true"
    """Whether a size that the job declares by hand covers its GPUs."""


class JobKind(ABC):
    """Reads one kind of job into a Gang, and writes the platform's settings back."""

    api_version: str
    kind: str
    plural: str
    operator: str | None
    """The entry of `operators` that runs it. None: the scheduler brings its own controller."""

    @property
    def group(self) -> str:
        return self.api_version.partition("/")[0]

    def read(self, job: Manifest) -> Gang:
        """The job on its own."""
        return self.read_among(Entry(job), Surroundings())

    @abstractmethod
    def read_among(self, entry: Entry, around: Surroundings) -> Gang: ...

    @abstractmethod
    def enqueue(self, job: Manifest, scheduler: str, queue: str) -> None:
        """Makes the job one gang in that queue, with all of its GPUs counted."""

    @abstractmethod
    def set_priority(self, job: Manifest, priority_class: str) -> None: ...

    @abstractmethod
    def set_lifecycle(self, job: Manifest) -> None:
        """Makes the job survive a lost node, and free its nodes when it ends."""

    @abstractmethod
    def admission_view(self) -> AdmissionView: ...
