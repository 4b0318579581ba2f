"""Ending the jobs that do not start, and those whose time is up."""

from pulumi_batchml.agent.gate.model import Gang, Pool
from pulumi_batchml.agent.gate.standing import Standings
from pulumi_batchml.core.kube.duration import duration_text

TIME_LIMIT, NOT_STARTED, PODS_REFUSED = "TimeLimit", "NotStarted", "PodsRefused"


def keep_deadlines(gang: Gang, pool: Pool, standings: Standings) -> None:
    """After its review. They also hold for the pods that a finished job has left running."""
    if gang.limit:
        _keep_time_limit(gang, gang.limit, standings)
    if gang.stuck or gang.refusal:
        _keep_ready_deadline(gang, pool, standings)


def _keep_time_limit(gang: Gang, limit: float, standings: Standings) -> None:
    runs = not standings.is_ended(gang) and any(pod.gone_by is None for pod in gang.inside)
    holds_quota = runs or standings.noted(gang).kept
    if gang.ends_at and holds_quota and standings.is_past(gang.ends_at):
        whose = "its team's maxRunTime" if limit == gang.max_run_time else "its time limit"
        standings.end_job(gang, TIME_LIMIT, f"It has run for {whose} of {duration_text(limit)}.")


def _keep_ready_deadline(gang: Gang, pool: Pool, standings: Standings) -> None:
    run = gang.admission
    if standings.is_over(gang) or (run and run.started and not run.has_deadline):
        return
    # Or a job that works in an init container would escape its team's maximum.
    seconds = pool.ready_deadline or (None if gang.started else gang.max_run_time)
    if not seconds:
        return
    key = "the pool's readyDeadline" if pool.ready_deadline else "its team's maxRunTime"
    deadline = f"{key} of {duration_text(seconds)}"
    since = None if standings.is_ended(gang) else gang.stuck_since
    if gang.refusal or (since and run and run.was_whole):
        # No pod tells when a gang fell short. One that is stuck may have been spare until now.
        short_since = standings.earlier(gang).short_since or standings.now
        standings.note(gang, short_since=short_since)
        since = short_since if gang.refusal else max(short_since, since or 0)
    if not (since and standings.is_past(since + seconds)):
        return
    if gang.refusal:
        because = f"Its pods could not be made within {deadline}: {gang.refusal}"
        standings.end_job(gang, PODS_REFUSED, because)
    else:
        because = f"It had its nodes and did not start within {deadline}."
        standings.end_job(gang, NOT_STARTED, because)
