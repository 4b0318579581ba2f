"""A rehearsal of any stack, in a sandbox that lasts only as long."""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from pulumi_batchml.core.kube.api import KubeApi
from pulumi_batchml.errors import BatchmlError
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.messages import Lines
from pulumi_batchml.rehearsal.engine import rehearse
from pulumi_batchml.rehearsal.jobs import Job
from pulumi_batchml.rehearsal.report import Event, Report
from pulumi_batchml.rehearsal.sandbox_spec import Twin, notes_on_local_aws, twin_of
from pulumi_batchml.rehearsal.scenario import Scenario
from pulumi_batchml.sandbox import lifecycle
from pulumi_batchml.sandbox.aws.engine import AwsEngine
from pulumi_batchml.sandbox.aws.programs import aws_programs
from pulumi_batchml.sandbox.engine import Engine, served_version
from pulumi_batchml.sandbox.programs import Programs, all_programs
from pulumi_batchml.spec.stack_file import Stack


def rehearse_stack(
    stack: Stack,
    jobs: Sequence[Job],
    scenario: Scenario,
    listener: Callable[[Event], None] = lambda _: None,
    logs: Path | None = None,
    on_aws: bool = False,
) -> Report:
    """The controllers' logs are copied to `logs`, and kept in any case if the sandbox fails."""
    programs = aws_programs() if on_aws else all_programs()
    home = SandboxHome(Path(tempfile.mkdtemp(prefix="batchml-rehearsal-")))
    try:
        with lifecycle.started(home, programs):
            twin = _deploy(home, programs, stack, jobs, scenario)
            report = rehearse(home, twin.stack.spec, jobs, scenario, listener, tidy=False)
    except BatchmlError as error:
        logs = logs or Path(tempfile.mkdtemp(prefix="batchml-logs-"))
        message = Lines(error).each(lambda line: line.replace(str(home.logs), str(logs)))
        raise BatchmlError(Lines(message, f"The controllers' logs are in {logs}")) from None
    finally:
        try:
            if logs and home.logs.is_dir():
                shutil.copytree(home.logs, logs, dirs_exist_ok=True)
        finally:
            shutil.rmtree(home.root, ignore_errors=True)
    return replace(report, notes=[*twin.notes, *report.notes])


def _deploy(
    home: SandboxHome, programs: Programs, stack: Stack, jobs: Sequence[Job], scenario: Scenario
) -> Twin:
    served = served_version(KubeApi(home.kubeconfig))
    if programs.aws:
        engine = AwsEngine(home, programs)
        engine.provide(stack)
        engine.up(stack)
        return Twin(stack, notes_on_local_aws(stack.spec, served))
    lent = {job.share.pool_name for job in jobs if job.gang.is_preemptible}
    stuck = {job.share.pool_name for job in jobs if scenario.fail_pull}
    twin = twin_of(stack, served, lent, stuck)
    plain = Engine(home, programs)
    plain.provide(twin.stack)
    plain.up(twin.stack)
    return twin
