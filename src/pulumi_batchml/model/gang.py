"""A job of any kind, as schedulers and rules see it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pulumi_batchml.kube.objects import KeyPath
from pulumi_batchml.kube.resources import GPU, Resources, times, total


@dataclass(frozen=True)
class Role:
    """Pods of a gang that share one template."""

    name: str
    replicas: int
    minimum: int
    """How many of them the gang needs in order to start."""
    template: Mapping[str, Any]
    requests: Resources
    """The size of one pod, with the containers that its operator adds."""
    path: KeyPath
    """Where the template is in the job."""
    operator_labels: Mapping[str, str] = field(default_factory=dict)
    starts_later: bool = False
    """Whether its pods are made only once another role runs."""

    @property
    def pod_spec(self) -> Mapping[str, Any]:
        spec: Mapping[str, Any] = self.template["spec"]
        return spec

    @property
    def uses_gpus(self) -> bool:
        return GPU in self.requests


@dataclass(frozen=True)
class Framework:
    """A plugin that tells pods how to find each other."""

    name: str
    leader: str | None
    """The role that it cannot work without, if there is one."""
    followers: str | None
    """The role that it takes for the leader's peers."""
    finisher: str | None
    """The role whose end is the end of the work, where other roles would run for ever."""


@dataclass(frozen=True)
class Gang:
    """Pods that start together or not at all."""

    kind: str
    name: str
    namespace: str | None
    roles: tuple[Role, ...]
    minimum: int
    """The number of pods that the scheduler waits for."""
    queue: str | None
    scheduler: str | None
    priority_class: str | None = None
    framework: Framework | None = None
    is_elastic: bool = False
    """Whether it is known to work with fewer pods than its replicas."""
    declared: Resources = field(default_factory=dict)
    """A size that the job states by hand, which its queue is charged."""

    @property
    def replicas(self) -> int:
        return sum(role.replicas for role in self.roles)

    @property
    def uses_gpus(self) -> bool:
        return any(role.uses_gpus for role in self.roles if role.replicas)

    @property
    def minimum_requests(self) -> dict[str, int]:
        return total(times(role.requests, role.minimum) for role in self.roles)
