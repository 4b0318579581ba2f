"""The interface behind which each scheduler sits."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence

from pulumi_batchml.core.jobs.family import Family
from pulumi_batchml.core.jobs.kind import JobKind
from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.core.model.plan import Stages
from pulumi_batchml.core.model.queue import Queue
from pulumi_batchml.core.schedulers.guard_needs import GuardNeeds
from pulumi_batchml.core.schedulers.support import Support
from pulumi_batchml.integrations.kinds.ray.read import RAY
from pulumi_batchml.spec.cluster import SystemNodesSpec
from pulumi_batchml.spec.controllers import SchedulerSpec


class Scheduler(ABC):
    """How the platform installs and uses one gang scheduler. `setups` reads any back."""

    family: Family
    caps_spend: bool
    """Whether gangs that wait for quota never buy nodes. Otherwise the pools' limits must."""
    needs_queues = True
    """Whether a pod that is in no queue waits for ever."""
    trainer_policy: Manifest | None = None
    """The podGroupPolicy of Trainer's runtimes."""
    support: Support

    @property
    def name(self) -> str:
        """In the spec."""
        return self.family.release.name

    @property
    def pod_name(self) -> str:
        return self.family.pod_name

    @property
    def makes_pod_groups(self) -> bool:
        """Whether operators group a job's pods for it. Otherwise `enrol` marks the pods."""
        return self.family.makes_pod_groups

    @property
    def ray_name(self) -> str:
        """As KubeRay knows it."""
        return str(self.family.pairing(RAY).known_as)

    def notes(self, spec: SchedulerSpec, queues: Sequence[Queue]) -> Iterator[str]:
        """What each update tells the platform's owner."""
        return iter(())

    def gaps(self, spec: SchedulerSpec, operators: Collection[str]) -> list[str]:
        """The parts of the promise that it cannot keep on such a platform."""
        return [
            f"{self.family} {gap.text}"
            for gap in self.support.gaps
            if gap.operator in (None, *operators) and gap.mode in (None, spec.mode)
        ]

    @abstractmethod
    def install(
        self, nodes: SystemNodesSpec, queues: Sequence[Queue], version: str | None = None
    ) -> Stages:
        """Stages, after the last of which it accepts queues and pods. No `version`: the pinned."""

    def render_queue(self, queue: Queue) -> tuple[Manifest, ...]:
        """What a team or a shared pool adds, where each queue is an object."""
        return ()

    def render_queues(self, queues: Sequence[Queue], namespace: str) -> tuple[Manifest, ...]:
        """What holds them all, where they are one file."""
        return ()

    @abstractmethod
    def pick_queues(self, objects: Iterable[Manifest], names: Collection[str]) -> list[Manifest]:
        """What the objects say of these queues, and of no other."""

    def queue_names(self, queue: Queue) -> list[str]:
        """What jobs give in order to use the queue."""
        return [queue.name]

    def queue_notes(self, queue: Queue) -> dict[str, str]:
        """Annotations that tell admission more of it."""
        return {}

    @abstractmethod
    def enrol(self, job: Manifest, kind: JobKind, queue: str, priority_class: str | None) -> None:
        """Makes a job whose pods are final one gang in that queue."""

    def withdraw(self, job: Manifest, kind: JobKind) -> None:  # noqa: B027
        """Removes what `enrol` put on the pods."""

    @abstractmethod
    def guard_needs(self, spec: SchedulerSpec) -> GuardNeeds: ...

    def member_rules(self) -> list[Manifest]:
        """RBAC rules that let a team see why its gangs wait."""
        return []
