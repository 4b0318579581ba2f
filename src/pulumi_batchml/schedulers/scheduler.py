"""The interface behind which each scheduler sits."""

from abc import ABC, abstractmethod

from pulumi_batchml.guard.needs import GuardNeeds
from pulumi_batchml.kube.objects import Manifest
from pulumi_batchml.model.plan import Item
from pulumi_batchml.model.queue import Queue
from pulumi_batchml.spec.cluster import SystemNodesSpec
from pulumi_batchml.spec.controllers import SchedulerSpec


class Scheduler(ABC):
    """How the platform installs one gang scheduler. `setups` reads any installation back."""

    name: str
    """In the spec, and as pods' `schedulerName`."""
    training_operator_flag: str
    """The training operator's `--gang-scheduler-name`."""

    @abstractmethod
    def install(self, nodes: SystemNodesSpec) -> tuple[tuple[Item, ...], ...]:
        """Stages, after the last of which it accepts queues."""

    @abstractmethod
    def render_queue(self, queue: Queue) -> Manifest: ...

    @abstractmethod
    def guard_needs(self, spec: SchedulerSpec) -> GuardNeeds: ...

    @abstractmethod
    def member_rules(self) -> list[Manifest]:
        """RBAC rules that let a team see why its gangs wait."""
