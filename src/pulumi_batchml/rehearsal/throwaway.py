"""A rehearsal of any stack, in a sandbox that lasts only as long."""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from pulumi_batchml.errors import BatchmlError
from pulumi_batchml.kube.api import KubeApi
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.rehearsal.engine import rehearse
from pulumi_batchml.rehearsal.jobs import Job
from pulumi_batchml.rehearsal.report import Event, Report
from pulumi_batchml.rehearsal.scenario import Scenario
from pulumi_batchml.rehearsal.twin import twin_of
from pulumi_batchml.sandbox import lifecycle
from pulumi_batchml.sandbox.engine import Engine
from pulumi_batchml.sandbox.programs import all_programs
from pulumi_batchml.spec.stack_file import Stack


def rehearse_stack(
    stack: Stack,
    jobs: Sequence[Job],
    scenario: Scenario,
    listener: Callable[[Event], None] = lambda _: None,
    logs: Path | None = None,
) -> Report:
    """The controllers' logs are copied to `logs`, and kept in any case if the sandbox fails."""
    programs = all_programs()
    home = SandboxHome(Path(tempfile.mkdtemp(prefix="batchml-rehearsal-")))
    try:
        with lifecycle.started(home, programs):
            served = KubeApi(home.kubeconfig).request("GET", "/version")
            twin = twin_of(stack, "{major}.{minor}".format(**served))
            Engine(home, programs).up(twin.stack)
            report = rehearse(home, twin.stack.spec, jobs, scenario, listener, tidy=False)
    except BatchmlError as error:
        logs = logs or Path(tempfile.mkdtemp(prefix="batchml-logs-"))
        message = str(error).replace(str(home.logs), str(logs))
        raise BatchmlError(f"{message}\nThe controllers' logs are in {logs}") from None
    finally:
        try:
            if logs and home.logs.is_dir():
                shutil.copytree(home.logs, logs, dirs_exist_ok=True)
        finally:
            shutil.rmtree(home.root, ignore_errors=True)
    return replace(report, notes=[*twin.notes, *report.notes])
