"""Jobs that are not trying to start: ended, suspended or being deleted."""

from pulumi_batchml.commands.why import status
from pulumi_batchml.commands.why.answer import Answer, Cause, counted
from pulumi_batchml.commands.why.job_state import JobState
from pulumi_batchml.core.jobs.status import status_of
from pulumi_batchml.core.kube.objects import Manifest, dig, name_of


def ended_or_suspended(state: JobState) -> Answer | None:
    job = state.job
    if status.is_deleting(job):
        held = ", ".join(dig(job, "metadata", "finalizers") or ())
        fix = f"if it stays, see to the controller of its finalizer {held}" if held else None
        return Answer(Cause.DELETING, "it is being deleted", fix)
    shown = status_of(job)
    outcome = shown.outcome(job, or_closing=True)
    if outcome == "succeeded":
        return Answer(Cause.SUCCEEDED, "it has finished", _leftovers(state))
    if outcome == "failed":
        evidence = [said] if (said := shown.message(job)) else []
        evidence += filter(None, map(_how_it_failed, state.pods))
        fix = "read its pods' logs, then delete it and submit it again"
        return Answer(Cause.FAILED, "it has failed", _leftovers(state) or fix, evidence)
    if outcome == "aborted":
        fix = state.kind.resume_command.format(namespace=state.namespace, name=name_of(job)) or None
        return Answer(Cause.SUSPENDED, "it was aborted, by hand or by one of its policies", fix)
    if shown.is_suspended(job):
        return Answer(Cause.SUSPENDED, "it is suspended", f"set {'.'.join(shown.suspend)} to false")
    if dig(job, "spec", "replicas") == 0:
        return Answer(Cause.SUSPENDED, "it is scaled to zero", "raise spec.replicas")
    return None


def _how_it_failed(pod: Manifest) -> str | None:
    if status.phase(pod) != "Failed":
        return None
    ends = (dig(one, "state", "terminated") or {} for one in status.containers(pod))
    exits = [
        f"exit code {end['exitCode']} {status.reason_of(end)}"
        for end in ends
        if end.get("exitCode")
    ]
    taken = status.reason_of(status.condition(pod, "DisruptionTarget"))
    said = taken or status.reason_of(pod["status"]) or next(iter(exits), "failed")
    return f"Pod/{name_of(pod)}: {said}".strip()


def _leftovers(state: JobState) -> str | None:
    if left := sum(map(status.holds_room, state.pods)):
        return f"it still has {counted(left, 'pod')} on nodes: delete the job to free those"
    return None
