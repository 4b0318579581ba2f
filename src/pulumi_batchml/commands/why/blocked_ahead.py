"""A job that waits for quota which is held by jobs that will not give it back by themselves."""

from collections.abc import Callable
from dataclasses import replace

from pulumi_batchml.commands.why import status
from pulumi_batchml.commands.why.answer import Answer, Cause, JobAhead
from pulumi_batchml.commands.why.job_state import JobState
from pulumi_batchml.commands.why.stuck_pods import stuck_pod

_MOST_ASKED = 20


def with_blocked_holders(
    state: JobState, answer: Answer, diagnose: Callable[[JobState], Answer]
) -> Answer:
    """Asks of each holder what was asked of the job."""
    if answer.cause is not Cause.WAITING_FOR_QUOTA:
        return answer
    holders = [one for one in answer.behind if one.holds]
    seen = {
        one: JobState(state.reader, one.part, state.now)
        for one in holders[:_MOST_ASKED]
        if one.part
    }
    stuck = {one: fault for one, theirs in seen.items() if (fault := _stuck(theirs))}
    faults = {one: f for one in seen if (f := stuck.get(one) or _fault(seen[one], diagnose))}
    if not faults:
        return answer
    evidence = [f"{_title(one)} is {f.cause}: {f.summary}" for one, f in faults.items()]
    answer = replace(answer, evidence=[*evidence, *answer.evidence])
    fixes = [str(fault.fix) for fault in stuck.values()]
    if others := [_title(one) for one in faults if one not in stuck]:
        fixes.append(f"have {', '.join(others)} corrected or deleted")
    fix = "; ".join(fixes)
    if len(faults) < len(holders):
        return replace(answer, fix=f"{fix}. Until then it starts only if other jobs free enough")
    return replace(
        answer,
        cause=Cause.BEHIND_BLOCKED_JOB,
        summary=f"{answer.summary.rstrip('.')}. What holds the quota will not end by itself",
        fix=fix,
        is_certain=answer.is_certain and all(fault.is_certain for fault in faults.values()),
    )


def _stuck(theirs: JobState) -> Answer | None:
    """Where only pods that were deleted hold its quota."""
    if any(map(status.holds_room, theirs.pods)):
        return None
    return stuck_pod((pod for pod in theirs.all_pods if not status.is_over(pod)), theirs.now)


def _fault(theirs: JobState, diagnose: Callable[[JobState], Answer]) -> Answer | None:
    live = [pod for pod in theirs.pods if not status.is_over(pod)]
    if theirs.all_pods and not live:  # Its pods are on their way out.
        return None
    answer = diagnose(theirs)
    # An operator needs a moment to remove the pods of a job that has ended.
    is_left_over = answer.cause.state == "ended" and theirs.is_settled
    return answer if answer.cause.state == "blocked" or is_left_over else None


def _title(job: JobAhead) -> str:
    return job.object.replace("/", f" {job.namespace}/", 1)
