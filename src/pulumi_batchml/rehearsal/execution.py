"""Jobs whose commands really run, and which so crash and end by themselves."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.core.model import labels
from pulumi_batchml.errors import InputError
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.messages import Lines
from pulumi_batchml.rehearsal.jobs import Job
from pulumi_batchml.rehearsal.recovery import Recovery
from pulumi_batchml.rehearsal.report import Fault, Outcome, State
from pulumi_batchml.rehearsal.run import Run
from pulumi_batchml.rehearsal.timeline import Story
from pulumi_batchml.sandbox import execution
from pulumi_batchml.sandbox.exits import Exit
from pulumi_batchml.sandbox.observer import Ending
from pulumi_batchml.sandbox.traits import traits_of
from pulumi_batchml.sandbox.waiting import becomes_true

_STATUS_SECONDS = 3
"""For a job to say that it has succeeded, once its operator has begun to remove its pods."""


def check_executable(jobs: Sequence[Job]) -> None:
    for job in jobs:
        if cause := traits_of(job.manifest).why_it_cannot_execute:
            problem = f"{job.file}:{job.line}: {job.id} cannot be executed: {cause}"
            raise InputError(Lines(problem, "  fix: rehearse it without --execute"))


def begin_executing(home: SandboxHome, story: Story) -> Callable[[], None]:
    """With this process's PATH and folder. The result tells what pods have printed since."""
    execution.enable(home, os.environ.get("PATH", os.defpath), Path.cwd())
    logs = execution.Logs(home)
    for _ in logs.new_lines():  # Those of earlier jobs.
        pass

    def tell_logs() -> None:
        for _, pod, _, text in logs.new_lines():
            story.quote(pod, text)

    return tell_logs


class ExecutedRun(Run):
    """A pod that has succeeded still counts as one of its gang."""

    is_executed = True
    _marks = ((labels.SANDBOX_EXECUTE, "true"),)
    _running_phases = ("Running", "Succeeded")
    _told = 0
    """How many of its containers' exits have been seen."""
    _crash: Exit | None = None
    """Its last, unless it has run since. Those of its other ranks only follow from it."""

    def give_up(self) -> None:
        if self._crash:
            self._fail_command(self._crash, "")
            self._end()
        else:
            super().give_up()

    def _follow_pods(self, job: Manifest) -> None:
        exits = self._cluster.exits(job)
        for crash in (one for one in exits[self._told :] if one.code):
            self._on_crash(job, crash)
        self._told = len(exits)
        is_short = self.state is State.RUNNING and self._pods.stopped
        if is_short and any(not one.code for one in exits):
            becomes_true(lambda: self._cluster.ending(job), _STATUS_SECONDS)
        super()._follow_pods(job)

    def _may_have_ended(self) -> bool:
        return True

    def _on_crash(self, job: Manifest, crash: Exit) -> None:
        follows_another = self._recovery is not None and crash.uid in self._recovery.before
        if follows_another or self.state is State.EVICTED:
            return
        self._story.tell(f"{self.result.id}: {crash}")
        self._story.progress()
        pods = self._pods.before | {pod["metadata"]["uid"]: pod for pod in self._cluster.pods(job)}
        self._crash, self._recovery = crash, Recovery(pods, is_judged=False)
        if self.state in (State.STARTING, State.RUNNING):
            self._break(Fault.OWN_CRASH)

    def _on_ending(self, ending: Ending) -> None:
        if ending.is_success:
            if self.state is not State.RUNNING:  # It was quicker than a look.
                self._start_running()
            self._end("succeeded")
        elif self._crash and not self._is_out_of_time:
            self._fail_command(self._crash, ending.cause)
            self._end()
        else:
            super()._on_ending(ending)

    def _start_running(self) -> None:
        self._crash = None
        super()._start_running()

    def _fail_command(self, crash: Exit, cause: str) -> None:
        self._fail(Outcome.COMMAND_FAILED, f"failed: {crash}" + f". {cause}" * bool(cause))
