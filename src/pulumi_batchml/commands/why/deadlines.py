"""Jobs that the gate has ended, and how long the others have left."""

from dataclasses import replace

from pulumi_batchml.agent.gate.deadlines import NOT_STARTED, PODS_REFUSED, TIME_LIMIT
from pulumi_batchml.agent.gate.grouping import Grouping
from pulumi_batchml.agent.gate.index import GangIndex
from pulumi_batchml.agent.gate.model import Gang, Job
from pulumi_batchml.agent.gate.reading import limit_of, read_home, read_pod
from pulumi_batchml.commands.why import status
from pulumi_batchml.commands.why.answer import Answer, Cause
from pulumi_batchml.commands.why.job_state import JobState
from pulumi_batchml.commands.why.owners import uid
from pulumi_batchml.core.jobs.kinds import kind_of
from pulumi_batchml.core.jobs.status import status_of
from pulumi_batchml.core.kube.duration import duration_text, seconds_in
from pulumi_batchml.core.kube.objects import Manifest, annotation, dig, name_of
from pulumi_batchml.core.model import labels

_ADVICE = {
    TIME_LIMIT: (Cause.TIME_LIMIT, "if it needs longer, give it a higher --time"),
    NOT_STARTED: (Cause.NOT_STARTED, "correct what its pod says"),
    PODS_REFUSED: (Cause.NOT_STARTED, "correct what the refusal names"),
}


def ended_by_gate(state: JobState) -> Answer | None:
    job, shown = state.job, status_of(state.job)
    written = annotation(job, labels.ENDED)
    if not written or status.is_deleting(job) or shown.outcome(job) == "succeeded":
        return None
    reason, _, because = written.partition(": ")
    cause, fix = _ADVICE.get(reason, (Cause.FAILED, "correct the cause"))
    again = "delete it and submit it again"
    if shown.is_suspended(job) and not shown.has_ended(job):
        again = f"set {'.'.join(shown.suspend)} to false"
    return Answer(
        cause, f"the platform has ended it. {because.rstrip('.')}", f"{fix}, then {again}"
    )


def with_time_left(state: JobState, answer: Answer) -> Answer:
    if answer.cause.state == "ended" or not (gang := _as_the_gate_sees_it(state)):
        return answer
    evidence, remarks = list(answer.evidence), [answer.summary]
    written = annotation(state.job, labels.TIME)
    if written is not None and not seconds_in(written):
        evidence.append(f"its {labels.TIME} is ignored, since {written!r} is no duration like 4h")
    if gang.limit and gang.ends_at:
        left = _left(gang.ends_at, state)
        remarks.append(f"It has {left} left of its time limit of {duration_text(gang.limit)}")
    if gang.stuck_since and not gang.started and (seconds := _ready_deadline(state, gang)):
        remarks.append(
            f"It is ended in {_left(gang.stuck_since + seconds, state)} unless it starts"
        )
    return replace(answer, summary=". ".join(remarks), evidence=evidence)


def _left(moment: float, state: JobState) -> str:
    seconds = max(moment - state.now, 0)
    return duration_text(seconds if seconds < 600 else seconds // 60 * 60)


def _ready_deadline(state: JobState, gang: Gang) -> float | None:
    pool = state.snapshot.pools.get(state.budget.pool if state.budget else gang.stuck[0].shape.pool)
    return seconds_in(pool.entry.annotations.get(labels.READY_DEADLINE)) if pool else None


def _as_the_gate_sees_it(state: JobState) -> Gang | None:
    """None unless it has been let in."""
    pods = [pod for pod in state.pods if annotation(pod, labels.ADMITTED)]
    described = state.described.objects if state.described else ()
    named = (one for one in described if one["kind"] == "Namespace")
    namespace = next((one for one in named if name_of(one) == state.namespace), None)
    if not (pods and namespace):
        return None
    scheduler = Grouping(pods[0]["spec"]["schedulerName"])
    index, job = GangIndex(scheduler, ()), _job(state.job)
    index.put_settings({state.namespace: read_home(namespace)}, {})
    index.put_job(job.uid, job)
    for pod in filter(None, (read_pod(one, scheduler) for one in pods)):
        index.put_pod(pod.uid, pod._replace(owner=("", job.kind, job.name, job.uid)))
    return max(index.gangs({}, state.now).values(), key=lambda one: one.since, default=None)


def _job(job: Manifest) -> Job:
    kind = kind_of(job)
    deadline = dig(job, *(kind.deadline_path if kind else ("spec", "activeDeadlineSeconds")))
    names = job["apiVersion"], job["kind"], job["metadata"]["namespace"], name_of(job), uid(job)
    return Job(
        *names, has_one_gang=job["kind"] != "Job" or bool(kind), limit=limit_of(job, deadline)
    )
