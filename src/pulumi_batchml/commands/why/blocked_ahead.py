"""A job that waits for quota which is held by jobs that will not give it back by themselves."""

from collections.abc import Callable
from dataclasses import replace

from pulumi_batchml.commands.why import status
from pulumi_batchml.commands.why.answer import Answer, Cause, JobAhead
from pulumi_batchml.commands.why.job_state import JobState

_MOST_ASKED = 20


def with_blocked_holders(
    state: JobState, answer: Answer, diagnose: Callable[[JobState], Answer]
) -> Answer:
    """Asks of each holder what was asked of the job."""
    if answer.cause is not Cause.WAITING_FOR_QUOTA:
        return answer
    holders = [one for one in answer.behind if one.holds]
    faults = {one: f for one in holders[:_MOST_ASKED] if (f := _fault(state, one, diagnose))}
    if not faults:
        return answer
    evidence = [f"{_title(one)} is {f.cause}: {f.summary}" for one, f in faults.items()]
    answer = replace(answer, evidence=[*evidence, *answer.evidence])
    fix = f"have {', '.join(map(_title, faults))} corrected or deleted"
    if len(faults) < len(holders):
        return replace(answer, fix=f"{fix}. Until then it starts only if other jobs free enough")
    return replace(
        answer,
        cause=Cause.BEHIND_BLOCKED_JOB,
        summary=f"{answer.summary.rstrip('.')}. What holds the quota will not end by itself",
        fix=fix,
        is_certain=answer.is_certain and all(fault.is_certain for fault in faults.values()),
    )


def _fault(
    state: JobState, holder: JobAhead, diagnose: Callable[[JobState], Answer]
) -> Answer | None:
    if holder.part is None:
        return None
    theirs = JobState(state.reader, holder.part, state.now)
    live = [pod for pod in theirs.pods if not status.is_over(pod)]
    if theirs.all_pods and not live:  # Its pods are on their way out.
        return None
    answer = diagnose(theirs)
    # An operator needs a moment to remove the pods of a job that has ended.
    is_left_over = answer.cause.state == "ended" and theirs.is_settled
    return answer if answer.cause.state == "blocked" or is_left_over else None


def _title(job: JobAhead) -> str:
    return job.object.replace("/", f" {job.namespace}/", 1)
