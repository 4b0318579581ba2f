"""What a scheduler asks of the guard."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from pulumi_batchml.core.cel import Check
from pulumi_batchml.core.kube.objects import Manifest

ONE_POD = "pods"
"""How the name ends of a queue that has no slots, and so takes no gangs."""


_OF_SPARK = "sparkoperator.k8s.io/launched-by-spark-operator"


@dataclass(frozen=True)
class Hook:
    """Requests that the guard changes, be it a webhook or a policy."""

    name: str
    operation: str
    resource: str
    conditions: Mapping[str, str]

    @property
    def rules(self) -> list[Manifest]:
        rule = {"operations": [self.operation], "resources": [self.resource]}
        return [{"apiGroups": [""], "apiVersions": ["v1"], **rule}]

    @property
    def match_conditions(self) -> list[Manifest]:
        return [{"name": key, "expression": cel} for key, cel in self.conditions.items()]


@dataclass(frozen=True)
class GuardNeeds:
    """The scheduler's names for things, and the cures that it needs."""

    scheduler_name: str
    group_annotation: str | None
    """On a pod whose group has been checked for it. None: each pod is checked by itself."""
    queue_mark: tuple[Literal["labels", "annotations"], str]
    """Where a pod names its queue, unless its PodGroup does."""
    group_api: str | None
    """That of its PodGroups, if those name a queue."""
    status_webhook: tuple[str, Mapping[str, str]] | None
    """The name of its cure for pods' status, and the CEL conditions under which one is needed."""
    queue_gate: str | None = None
    """The gate that holds a pod until its queue has room, if anything lifts one."""
    gated_groups: str | None = None
    """The apiVersion of its PodGroups, where it is the reconciler that lifts that gate."""
    needs_nudges: bool = False
    """Whether it tries a group's pods again only when the group changes."""
    demands: Mapping[str, Check] = field(default_factory=dict)
    """By kind, what a job must meet besides."""

    @property
    def jobs_name_queue(self) -> bool:
        """Whether an operator takes the queue from the job. Otherwise each pod names it."""
        return bool(self.group_api and not self.gated_groups)

    @property
    def has_slots(self) -> bool:
        """Whether pods carry their whole gang, and name a leaf below the team's queue."""
        return not (self.group_api or self.gated_groups)

    def hooks(self, has_spark: bool) -> tuple[Hook, ...]:
        """For new pods, and then for their status."""
        ours = new = f"object.spec.schedulerName == {json.dumps(self.scheduler_name)}"
        if has_spark:  # Its own webhook, which comes after the guard, names the scheduler.
            new += f" || object.metadata.?labels[?'{_OF_SPARK}'].hasValue()"
        protect = Hook("protect", "CREATE", "pods", {"gang-pod": new})
        if self.status_webhook is None:
            return (protect,)
        cure, conditions = self.status_webhook
        return protect, Hook(cure, "UPDATE", "pods/status", {"gang-pod": ours, **conditions})

    @property
    def queue_place(self) -> str:
        section, key = self.queue_mark
        return f"the {section[:-1]} {key}"

    def queue_in(self, template: str) -> str:
        section, key = self.queue_mark
        return f"{template}.?metadata.?{section}[?'{key}'].orValue('')"

    def share_of(self, queue: str) -> str:
        """The team's queue that `queue` is, or is a leaf of."""
        return f"({queue} + '.').split('.')[1]" if self.has_slots else queue
