"""What the platform owes a job when something goes wrong, by the stack and the job alone."""

from collections.abc import Sequence
from dataclasses import dataclass

from pulumi_batchml.agent.reconciler.kind import KindAgent
from pulumi_batchml.core.kube.duration import duration_text, seconds_in
from pulumi_batchml.core.kube.objects import annotation
from pulumi_batchml.core.model import labels
from pulumi_batchml.errors import InputError
from pulumi_batchml.integrations import registry
from pulumi_batchml.rehearsal.jobs import Job
from pulumi_batchml.rehearsal.report import JobResult, State
from pulumi_batchml.spec.platform import PlatformSpec

_BLUR_SECONDS = 2
"""The cluster's timestamps round down, and a look comes late."""


@dataclass(frozen=True)
class Terms:
    """Times are in seconds."""

    restarts_whole: bool = False
    ready_deadline: float | None = None
    time_limit: float | None = None
    counts_waiting: bool = False
    """Whether its time limit is its operator's, which counts from the submission."""

    def may_be_out_of_time(self, job: JobResult, now: float) -> bool:
        """By the earliest time from which its limit can count."""
        since = job.submitted if self.counts_waiting else job.first(State.STARTING)
        if self.time_limit is None or since is None:
            return False
        return now - since >= self.time_limit - _BLUR_SECONDS

    def overrun(self, job: JobResult, now: float) -> str | None:
        """Of one that runs, by the latest such time: that of its start in this turn."""
        queued = job.last(State.QUEUED) or 0
        began = next(s.start for s in job.states if s.name == State.RUNNING and s.start >= queued)
        if self.time_limit is None or now - began <= self.time_limit:
            return None
        return f"ran on beyond its time limit of {duration_text(self.time_limit)}"


def terms_of(job: Job, spec: PlatformSpec) -> Terms:
    gang = job.gang
    if not spec.has_gate:
        return Terms(time_limit=gang.deadline, counts_waiting=True)
    agents = registry.provided("reconciler", KindAgent)
    own = (agent for agent in agents if (job.kind.group, job.kind.kind) in agent.kinds)
    stated = (spec.teams[job.team].max_run_time, annotation(job.manifest, labels.TIME))
    return Terms(
        restarts_whole=any(agent.restarted_by(job.manifest) for agent in own),
        ready_deadline=seconds_in(spec.pools[job.share.pool_name].ready_deadline),
        time_limit=min(filter(None, (*map(seconds_in, stated), gang.deadline)), default=None),
    )


def check_deadlines_are_short(jobs: Sequence[Job], spec: PlatformSpec, timeout: float) -> None:
    """A stack that runs as it is would keep a failed pull waiting for an hour."""
    for job in jobs:
        if (deadline := terms_of(job, spec).ready_deadline or 0) > timeout:
            key, time = f"pools.{job.share.pool_name}.readyDeadline", duration_text(deadline)
            raise InputError(
                f"--fail-pull: with --aws the stack is unchanged, and {key} is {time}\n"
                f"  fix: leave out --aws, shorten that key, or wait it out with --timeout {time}"
            )
