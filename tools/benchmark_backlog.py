"""Times one team's start with no backlog, and behind another team's backlog of PyTorchJobs."""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import yaml

from pulumi_batchml.commands.prepare.team import TeamView
from pulumi_batchml.core.jobs.kinds import kind_of
from pulumi_batchml.core.kube.api import KubeApi
from pulumi_batchml.core.kube.objects import Manifest, manifest, merge_patch
from pulumi_batchml.core.kube.resources import GPU
from pulumi_batchml.errors import BatchmlError
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.plan.render.platform import describe_team
from pulumi_batchml.sandbox import lifecycle
from pulumi_batchml.sandbox.engine import Engine
from pulumi_batchml.sandbox.observer import Observer
from pulumi_batchml.sandbox.programs import all_programs
from pulumi_batchml.sandbox.waiting import becomes_true
from pulumi_batchml.spec.stack_file import load_stack

PODS, RUNS, PATIENCE_SECONDS = 2, 3, 900
PLATFORM = {
    "cluster": {"name": "bench", "mode": "sandbox", "kubernetesVersion": "1.34"},
    "operators": ["training"],
    "pools": {"h100": {"instanceTypes": ["p5.48xlarge"], "maxNodes": 4, "idleTimeout": "1h"}},
    "teams": {"busy": {"quota": {"h100": 2}}, "other": {"quota": {"h100": 2}}},
}


class Times(NamedTuple):
    """Seconds from a job's submission until all its ranks run, on warm nodes."""

    alone: float
    during_burst: float
    """Sent just after the last job of the backlog, while the operator is still making its pods."""
    behind_backlog: float
    """Sent once all of the backlog waits at the gate."""
    burst_seconds: float
    """From the backlog's first job until then."""


class _Teams:
    def __init__(self, api: KubeApi, views: dict[str, TeamView]) -> None:
        self._api, self.cluster, self._started = api, Observer(api), 0
        self._jobs = {team: _prepared(view) for team, view in views.items()}

    def submit(self, team: str, name: str) -> Manifest:
        return self._api.create(merge_patch(self._jobs[team], {"metadata": {"name": name}}))

    def pods_of(self, team: str, phase: str | None = None) -> int:
        own = (pod for pod in self.cluster.all_pods.all() if pod["metadata"]["namespace"] == team)
        return sum(phase in (None, pod["status"]["phase"]) for pod in own)

    def start(self) -> float:
        self._started += 1
        began, job = time.monotonic(), self.submit("other", f"timed-{self._started}")
        _until(lambda: self.pods_of("other", "Running") == PODS, "a start")
        seconds = time.monotonic() - began
        self._api.delete(job)

        def is_gone() -> bool:
            for obj in (left := self.cluster.owned_by(job)):
                self._api.delete(obj)
            return not left

        _until(is_gone, "the job to go")
        return seconds

    def usual_start(self) -> float:
        return statistics.median(self.start() for _ in range(RUNS))


def _until(condition: Callable[[], bool], what: str) -> None:
    if not becomes_true(condition, PATIENCE_SECONDS):
        raise BatchmlError(f"waited {PATIENCE_SECONDS} s in vain for {what}")


def _prepared(team: TeamView) -> Manifest:
    container = {"name": "pytorch", "image": "trainer", "resources": {"limits": {GPU: 8}}}
    workers = {"replicas": PODS, "template": {"spec": {"containers": [container]}}}
    spec = {"pytorchReplicaSpecs": {"Worker": workers}}
    job = manifest("kubeflow.org/v1", "PyTorchJob", "job", spec=spec)
    kind = kind_of(job)
    assert kind
    return team.options(job, kind)[0].job


def time_starts(folder: Path, backlog: int = 1000) -> Times:
    """In a sandbox of its own, below that folder."""
    file = folder / "Pulumi.backlog.yaml"
    file.write_text(yaml.safe_dump({"config": {"batchml:platform": PLATFORM}}))
    home, programs, stack = SandboxHome(folder / "backlog"), all_programs(), load_stack(file)
    with lifecycle.started(home, programs):
        Engine(home, programs).up(stack)
        views = {team: TeamView(describe_team(stack.spec, team)) for team in stack.spec.teams}
        teams = _Teams(KubeApi(home.kubeconfig), views)
        teams.start()  # It buys the nodes.
        alone, began = teams.usual_start(), time.monotonic()
        with ThreadPoolExecutor(4) as senders:
            list(senders.map(lambda n: teams.submit("busy", f"queued-{n}"), range(backlog)))
        during_burst = teams.start()
        _until(lambda: teams.pods_of("busy") == PODS * backlog, "its pods")
        burst_seconds = time.monotonic() - began
        times = Times(alone, during_burst, teams.usual_start(), burst_seconds)
        teams.cluster.close()
        return times


def report(folder: Path, backlog: int = 1000) -> None:
    times = time_starts(folder, backlog)
    print(
        f"a start takes {times.alone:.1f} s alone, and {times.behind_backlog:.1f} s behind "
        f"{backlog:,} jobs of another team; {times.during_burst:.1f} s in the "
        f"{times.burst_seconds:.0f} s in which those are sent and get their pods",
        flush=True,
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        report(Path(scratch), *map(int, sys.argv[1:]))
