"""Jobs that are not trying to start: ended, suspended or being deleted."""

from pulumi_batchml.commands.why import status
from pulumi_batchml.commands.why.answer import Answer, Cause, counted
from pulumi_batchml.commands.why.job_state import Case
from pulumi_batchml.core.kube.objects import Manifest, dig, name_of

# Each operator has its own place, and words, for how a job stands.
_STATE_FIELDS = (("state", "phase"), ("applicationState", "state"), ("jobDeploymentStatus",))
_ENDS = {
    Cause.SUCCEEDED: ("Succeeded", "Complete", "Completed", "Completing", "SUCCEEDING"),
    Cause.FAILED: (
        *("Failed", "FAILING", "SUBMISSION_FAILED", "ValidationFailed"),
        *("Terminated", "Terminating"),
    ),
    Cause.SUSPENDED: ("Aborted", "Aborting"),
}
_CAUSES = {word.lower(): cause for cause, words in _ENDS.items() for word in words}
_SUSPEND_FIELDS = (("spec", "suspend"), ("spec", "runPolicy", "suspend"))


def not_trying(case: Case) -> Answer | None:
    job = case.job
    if status.is_leaving(job):
        held = ", ".join(dig(job, "metadata", "finalizers") or ())
        fix = f"if it stays, see to the controller of its finalizer {held}" if held else None
        return Answer(Cause.DELETING, "it is being deleted", fix)
    cause, said = outcome(job)
    if cause is Cause.SUCCEEDED:
        return Answer(cause, "it has finished", _leftovers(case))
    if cause is Cause.FAILED:
        evidence = [said] if said else []
        evidence += filter(None, map(_how_it_failed, case.pods))
        fix = "read its pods' logs, then delete it and submit it again"
        return Answer(cause, "it has failed", _leftovers(case) or fix, evidence)
    if cause is Cause.SUSPENDED:
        fix = f"vcctl job resume -n {case.namespace} -N {name_of(job)}"
        return Answer(cause, "it was aborted, by hand or by one of its policies", fix)
    for path in _SUSPEND_FIELDS:
        if dig(job, *path) is True:
            return Answer(Cause.SUSPENDED, "it is suspended", f"set {'.'.join(path)} to false")
    if dig(job, "spec", "replicas") == 0:
        return Answer(Cause.SUSPENDED, "it is scaled to zero", "raise spec.replicas")
    return None


def outcome(job: Manifest) -> tuple[Cause | None, str]:
    """How the job has ended, if it has, and its operator's words for that."""
    for name in ("Failed", "Succeeded", "Complete"):
        if status.is_true(job, name):
            return _CAUSES[name.lower()], status.reason_of(status.condition(job, name))
    states = [dig(job, "status", *path) for path in (*_STATE_FIELDS, ("phase",))]
    state = next((one for one in states if isinstance(one, str) and one), "")
    cause = _CAUSES.get(state.lower())
    # A RayJob can be Complete though its program was stopped.
    if cause is Cause.SUCCEEDED and dig(job, "status", "jobStatus") in ("FAILED", "STOPPED"):
        cause = Cause.FAILED
    holder = dig(job, "status", "state")
    said = status.reason_of(holder if isinstance(holder, dict) else job.get("status") or {})
    return cause, dig(job, "status", "applicationState", "errorMessage") or said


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


def _leftovers(case: Case) -> str | None:
    if left := sum(map(status.holds_room, case.pods)):
        return f"it still has {counted(left, 'pod')} on nodes: delete the job to free those"
    return None
