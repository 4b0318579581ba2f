"""What `why` knows of each scheduler. Its `why` provides a `SchedulerDiagnosis`, if it needs one.

Each is asked about every job, since a namespace may belong to no team and name no scheduler.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pulumi_batchml.commands.why.answer import Answer, Cause
from pulumi_batchml.commands.why.reader import Type
from pulumi_batchml.core.jobs.family import Family
from pulumi_batchml.core.kube.objects import Manifest, annotation, dig
from pulumi_batchml.integrations import registry

if TYPE_CHECKING:
    from pulumi_batchml.commands.why.job_state import JobState


@dataclass(frozen=True)
class PodGroups:
    """The PodGroups in whose status a scheduler says whether their queue has admitted them."""

    type: Type
    annotations: Sequence[str]
    """Those by which a pod names its group."""
    admitted_phase: str
    """The phase of a group that is admitted, and does not run yet."""


class SchedulerDiagnosis:
    """By default a scheduler adds nothing to the general answers."""

    family: Family
    pod_groups: PodGroups | None = None
    gates: Sequence[str] = ()
    """The scheduling gates that it lifts by itself."""
    queue_objects: Sequence[str] = ()
    """As Kind/name, what holds its queues if they are not objects of the kind Queue."""
    stopping_rules: Mapping[str, Cause] = {}
    """Its own rules whose error keeps a job from starting."""
    admission_rules: Sequence[str] = ()
    """Those of them that do not matter to a job which its queue has admitted."""

    def is_placeholder(self, pod: Manifest) -> bool:
        """Whether the pod only keeps room for one of the job's."""
        return False

    def gave_up(self, state: "JobState") -> Answer | None:
        """If it will not try the job again."""
        return None

    def held_by_queue(self, state: "JobState") -> Answer | None:
        """If it keeps the job waiting in a queue."""
        return None

    def hidden_pods(self, state: "JobState") -> Answer | None:
        """If it keeps Karpenter from seeing pods that need nodes."""
        return None


def scheduler_diagnoses() -> tuple[SchedulerDiagnosis, ...]:
    return registry.provided("why", SchedulerDiagnosis)


def is_placeholder(pod: Manifest) -> bool:
    return any(one.is_placeholder(pod) for one in scheduler_diagnoses())


def pod_groups(scheduler: str | None = None) -> list[PodGroups]:
    """Those of the scheduler with that name in the spec, or of all."""
    named = (one for one in scheduler_diagnoses() if scheduler in (None, one.family.release.name))
    return [one.pod_groups for one in named if one.pod_groups]


def group_annotations() -> list[str]:
    return [key for groups in pod_groups() for key in groups.annotations]


def group_of(pod: Manifest) -> str | None:
    return next(filter(None, (annotation(pod, key) for key in group_annotations())), None)


def is_admitted(group: Manifest) -> bool:
    """And not running yet."""
    found = (group["apiVersion"], group["kind"]), dig(group, "status", "phase")
    return any(found == (one.type, one.admitted_phase) for one in pod_groups())
