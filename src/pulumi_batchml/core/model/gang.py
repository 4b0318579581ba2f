"""A job of any kind, as schedulers and rules see it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from pulumi_batchml.cheap import changed, record
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import KeyPath, Manifest, dig, merge_patch
from pulumi_batchml.core.kube.placement import label_text
from pulumi_batchml.core.kube.resources import Resources, accelerator_in, times, total
from pulumi_batchml.core.kube.unknown import is_unknown
from pulumi_batchml.core.model.labels import PREEMPTIBLE

if TYPE_CHECKING:
    from pulumi_batchml.core.jobs.family import Family


@dataclass(frozen=True)
class Added:
    """A container that an operator puts into a pod."""

    container: Manifest
    is_init: bool = False
    set_by: str | None = None
    """Where users give it other settings, if they can."""
    is_certain: bool = True
    """False if those settings are the operator's own, which the job does not show."""
    flag: str | None = None
    """An operator that has this flag adds another container, from a file."""


def with_added(pod: Mapping[str, Any], added: Iterable[Added]) -> Mapping[str, Any]:
    for one in added:
        key = "initContainers" if one.is_init else "containers"
        pod = {**pod, key: [*(pod.get(key) or ()), one.container]}
    return pod


def _marks(template: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    metadata = template.get("metadata") if type(template) is dict else dig(template, "metadata")
    marks = metadata.get(key) if type(metadata) is dict else dig(metadata, key)
    return {} if marks is None else marks


@record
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
    growth: int | None = 0
    """How many more pods an autoscaler may add. None: any number."""
    is_replaceable: bool = False
    """Whether the job goes on when one of these pods is lost."""
    scheduler: str | None = None
    """The schedulerName that its pods get. None: the default."""
    placeholder: Resources | None = None
    """The size of the pod that holds the room of each until it comes, if there is one."""
    is_spawned: bool = False
    """Whether it is another pod of the gang that makes its pods."""
    entry: Entry | None = None
    """The object that holds the template, where that is not the job."""
    operator_env: Mapping[str, str] | None = None
    """The variables that its operator adds for PyTorch. None for a kind that has no such ranks."""
    phase: int = 0
    """The roles of one phase are a gang, which comes once those that it waits for have finished."""
    follows: bool = False
    """Whether it starts later within its phase too."""
    is_awaited: bool = False
    """Whether another role waits for it to finish."""
    added: tuple[Added, ...] = ()

    @property
    def has_pods(self) -> bool:
        return is_unknown(self.replicas) or self.replicas > 0 or self.growth != 0

    @property
    def labels(self) -> Mapping[str, Any]:
        return _marks(self.template, "labels")

    @property
    def annotations(self) -> Mapping[str, Any]:
        return _marks(self.template, "annotations")

    @property
    def pod_spec(self) -> Mapping[str, Any]:
        spec: Mapping[str, Any] = self.template["spec"]
        return spec

    @property
    def pod(self) -> Mapping[str, Any]:
        """Its spec, with the containers that its operator adds."""
        return with_added(self.pod_spec, self.added)

    @property
    def accelerator(self) -> str | None:
        return accelerator_in(self.requests)

    @property
    def uses_gpus(self) -> bool:
        return self.accelerator is not None

    def patched(self, patch: Manifest) -> "Role":
        """With what its operator writes into the template."""
        return changed(self, template=merge_patch(self.template, patch))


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


@record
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
    """A size that its group states, which its queue is charged."""
    entry: Entry = field(kw_only=True, compare=False)
    related: tuple[Entry, ...] = ()
    """Other objects that make it up: a PodGroup, a runtime."""
    operator: str | None = None
    """The program that makes its pods, unless Kubernetes or the scheduler does."""
    family: "Family | None" = None
    """The gang scheduler that it is meant for."""
    group: str | None = None
    """The name of its PodGroup."""
    operator_groups: bool = False
    """Whether it relies on its own controller to make its group."""
    is_grouped: bool = False
    """Whether its scheduler is told that the pods belong together."""
    waits_for_queue: bool = False
    """Whether its pods are made only once its queue has admitted it."""
    counted_limits: Literal["all", "lone", "none"] = "all"
    """Which limits its queue is charged in place of requests. lone: if there are no requests."""
    runs_short: bool = False
    """Whether its pods start, and work, even if some of its minimum never come."""
    is_loose: bool = False
    """Whether it is no gang at all, but pods that need nothing of each other."""
    has_role_minimums: bool = False
    """Whether its scheduler waits for each role's minimum, and not only for their sum."""
    details: Any = None
    """What only its scheduler's folder writes and reads."""
    deadline: int | None = None
    """The seconds after which it is ended."""
    recreates_pods: bool = False
    """Whether its operator makes a failed pod again at once."""
    copies: int = 1
    """How many gangs like it its job runs side by side."""
    queueing: Any = None
    """Set by the folder of a program that admits it before any scheduler sees its pods."""

    @property
    def reference(self) -> str:
        return self.entry.reference

    @property
    def active_roles(self) -> list[Role]:
        return [role for role in self.roles if role.has_pods]

    @property
    def phases(self) -> "list[Gang]":
        """The gangs that it runs as, one after another. Most are one."""
        numbers = sorted({role.phase for role in self.roles})
        return [self._phase(number) for number in numbers] if len(numbers) > 1 else [self]

    def _phase(self, number: int) -> "Gang":
        own = (role for role in self.roles if role.phase == number)
        roles = tuple(changed(r, minimum=r.replicas, starts_later=r.follows) for r in own)
        return changed(self, roles=roles, minimum=sum(r.minimum for r in roles), details=None)

    @property
    def has_choice(self) -> bool:
        """Whether pods of other sizes than its roles' minimums could make up its own."""
        spare = [role.requests for role in self.roles if role.minimum < role.replicas]
        counted = [role.requests for role in self.roles if role.minimum and role.replicas > 1]
        is_fixed = self.is_elastic or self.has_role_minimums
        return not is_fixed and any(one != other for one in spare for other in counted)

    @property
    def is_preemptible(self) -> bool:
        """As the gate tells: by its job, or by all of its pods."""
        marks = [role.annotations.get(PREEMPTIBLE) for role in self.active_roles]
        own = self.entry.annotations.get(PREEMPTIBLE)
        return label_text(own) == "true" or set(map(label_text, marks)) == {"true"}

    @property
    def can_grow(self) -> bool:
        return any(role.growth != 0 for role in self.roles)

    @property
    def replicas(self) -> int:
        return sum(role.replicas for role in self.roles)

    @property
    def uses_gpus(self) -> bool:
        return any(role.uses_gpus for role in self.active_roles)

    @property
    def may_use_gpus(self) -> bool:
        """Also in a role that has no pods for now."""
        return any(role.uses_gpus for role in self.roles)

    @property
    def minimum_requests(self) -> dict[str, int]:
        return total(times(role.requests, role.minimum) for role in self.roles)
