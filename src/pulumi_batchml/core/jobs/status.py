"""How a job shows that it has ended or is suspended. A kind's `status` provides one `JobStatus`.

The reconciler reads these in the cluster, so they are plain data and need no other package.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from pulumi_batchml.core.kube.objects import Manifest, annotation, api_group, dig
from pulumi_batchml.core.model.labels import EVICTED

Outcome = Literal["succeeded", "failed", "aborted"]
"""An aborted job has lost its pods, but can be resumed."""


@dataclass(frozen=True)
class JobStatus:
    """The defaults are Kubernetes' conventions. Paths start at the job."""

    kinds: Sequence[tuple[str, str]] = ()
    """Each as its API group and kind."""
    conditions: Mapping[str, Outcome] = field(
        default_factory=lambda: {
            "Failed": "failed",
            "Succeeded": "succeeded",
            "Complete": "succeeded",
        }
    )
    """The first of these that is True decides, before the phase does."""
    phase: Sequence[str] = ("status", "phase")
    phases: Mapping[str, Outcome] = field(
        default_factory=lambda: {"Succeeded": "succeeded", "Failed": "failed"}
    )
    closing_phases: Mapping[str, Outcome] = field(default_factory=dict)
    """Those in which a run is over, but its operator has yet to remove the pods, or to retry."""
    result: Sequence[str] = ()
    """Where it says how its program ended, if a phase of success does not vouch for that."""
    bad_results: Sequence[str] = ()
    message_keys: Sequence[str] = ("reason", "message")
    """The keys beside the phase that explain it."""
    suspend: Sequence[str] = ("spec", "suspend")

    def outcome(self, job: Manifest, *, or_closing: bool = False) -> Outcome | None:
        """None while its operator is still at work on it."""
        if condition := self._condition(job):
            return self.conditions[condition["type"]]
        phases = {**self.phases, **self.closing_phases} if or_closing else self.phases
        outcome = phases.get(str(dig(job, *self.phase)))
        if outcome == "succeeded" and self.result and dig(job, *self.result) in self.bad_results:
            return "failed"
        return outcome

    def has_ended(self, job: Manifest) -> bool:
        """Whether it will never run again."""
        return self.outcome(job) in ("succeeded", "failed")

    def is_suspended(self, job: Manifest) -> bool:
        """By its spec, and not just for the length of an eviction."""
        return dig(job, *self.suspend) is True and annotation(job, EVICTED) is None

    def message(self, job: Manifest) -> str:
        """Its operator's words for how it stands."""
        if condition := self._condition(job):
            words = [condition.get("reason"), condition.get("message")]
        else:
            words = [dig(job, *self.phase[:-1], key) for key in self.message_keys]
        return ": ".join(str(word) for word in words if word)

    def _condition(self, job: Manifest) -> Manifest | None:
        stated = dig(job, "status", "conditions") or ()
        true = {dig(one, "type"): one for one in stated if dig(one, "status") == "True"}
        return next((true[name] for name in self.conditions if name in true), None)


def status_of(job: Manifest) -> JobStatus:
    """How to read that object's status."""
    from pulumi_batchml.integrations import registry  # Here, so that it is not shipped.

    kind = (api_group(job), job.get("kind"))
    known = registry.provided("status", JobStatus)
    return next((one for one in known if kind in one.kinds), JobStatus())
