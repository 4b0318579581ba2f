"""Whether the reconciler, without which no gang passes the gate, is at work."""

from pulumi_batchml.agent.gate.actions import Wait
from pulumi_batchml.commands.why import status
from pulumi_batchml.commands.why.answer import Answer, Cause
from pulumi_batchml.commands.why.job_state import PATIENCE_SECONDS, JobState
from pulumi_batchml.commands.why.line import Line
from pulumi_batchml.core.kube.objects import Manifest, dig
from pulumi_batchml.core.model import labels

_LEASE = ("coordination.k8s.io/v1", "Lease")
_ANSWER_SECONDS = 10
"""How long the reconciler may take to let a new gang in, or to say why not."""
_REPAIR = (
    "have an administrator run batchml doctor, and read the log of "
    f"{labels.SYSTEM_NAMESPACE}/{labels.RECONCILER}"
)


def silent(state: JobState) -> Answer:
    """For a gang at the gate of which it has said nothing."""
    if down := no_leader(state, []):
        return down
    # It takes a while to write on each of a thousand gangs.
    is_leading = bool(_lease(state)) or any(
        event.source == labels.RECONCILER and state.now - event.last <= _ANSWER_SECONDS
        for event in state.namespace_events
    )
    if state.quiet_for <= (PATIENCE_SECONDS if is_leading else _ANSWER_SECONDS):
        return too_early(state)
    summary = (
        "the reconciler has neither let it in nor said why in "
        f"{status.duration_text(state.quiet_for)}, "
        + ("though it is leading" if is_leading else "so it is down or not leading")
    )
    return Answer(Cause.GUARD_DOWN, summary, _REPAIR, is_certain=False)


def stopped_since(state: JobState, wait: Wait, line: Line) -> Answer | None:
    """What it wrote stays on the pod when it stops."""
    evidence = [f"its last word was: {wait.message}"]
    if _lease(state) is not None:
        return no_leader(state, evidence)
    if (stale := _out_of_date(state, line)) is None:
        return None
    summary = f"the reconciler still holds it though {stale}, so it is down or not leading"
    fix = f"ask again in a few seconds. If the answer stays, {_REPAIR}"
    return Answer(Cause.GUARD_DOWN, summary, fix, evidence, is_certain=False)


def too_early(state: JobState) -> Answer:
    waited = status.duration_text(state.quiet_for)
    summary = f"it came to the gate {waited} ago, and is not yet decided on"
    return Answer(Cause.TOO_EARLY, summary, "ask again in a few seconds")


def _lease(state: JobState) -> Manifest | None:
    return state.reader.find(_LEASE, labels.RECONCILER, labels.SYSTEM_NAMESPACE)


def no_leader(state: JobState, evidence: list[str]) -> Answer | None:
    """None also for a user who may not see the lease."""
    if (lease := _lease(state)) is None:
        return None
    seen = f"no replica holds Lease/{labels.RECONCILER}"
    if dig(lease, "spec", "holderIdentity"):
        age = state.now - status.seconds(dig(lease, "spec", "renewTime"))
        if age <= max(dig(lease, "spec", "leaseDurationSeconds") or 0, PATIENCE_SECONDS):
            return None
        seen = f"Lease/{labels.RECONCILER} was last renewed {status.duration_text(age)} ago"
    summary = "the reconciler is down or not leading, and no gang passes the gate without it"
    return Answer(Cause.GUARD_DOWN, summary, _REPAIR, [seen, *evidence])


def _out_of_date(state: JobState, line: Line) -> str | None:
    """All that a user has to go by who may not see the lease."""
    wait = line.first_wait
    if wait is None:
        first = line.ahead[0] if line.ahead else None
        return f"{first.title} has gone" if first and first.has_gone else None
    if wait.cause == "no-capacity" and wait.until and state.now - wait.until > PATIENCE_SECONDS:
        return f"its next try was due {status.duration_text(state.now - wait.until)} ago"
    if line.holders and all(job.has_gone for job in line.holders):
        return "the jobs that it waited for have gone"
    return None
