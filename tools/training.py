"""The examples' PyTorch jobs, really run in a sandbox: for the tests, a benchmark and the demo."""

import itertools
import json
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import yaml

from pulumi_batchml.commands.prepare.prepare import prepare
from pulumi_batchml.commands.prepare.team import TeamView
from pulumi_batchml.core.jobs.kinds import kind_of
from pulumi_batchml.core.kube.objects import Manifest, branch, dig, name_of
from pulumi_batchml.core.kube.source import Source
from pulumi_batchml.core.model import labels
from pulumi_batchml.errors import BatchmlError
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.plan.render.platform import describe_team
from pulumi_batchml.rehearsal.fleet import Fleet
from pulumi_batchml.rehearsal.timeline import Story
from pulumi_batchml.sandbox import execution
from pulumi_batchml.sandbox.observer import Observer
from pulumi_batchml.sandbox.waiting import becomes_true
from pulumi_batchml.spec.platform import PlatformSpec
from tools.frameworks import path_with

RANKS = 3
LONG_STEP_SECONDS = 20
"""As for a large model. The other ranks then outlive a dead one by more than its restart takes."""
_EXAMPLES = Path(__file__).parents[1] / "examples"
FILES = {
    "PyTorchJob": "jobs/pytorchjob.yaml",
    "Volcano Job": "jobs/volcano-pytorch.yaml",
    "TrainJob": "trainer-jobs/torch.yaml",
}
_NUMBERS = itertools.count(1)
_VOLUME = "checkpoints"
_STORAGE = {"fsx": {"id": "fs-0a1b", "mountName": "abcd1234"}, "mountPath": "/mnt/checkpoints"}
PLATFORM = {
    "pools": {"h100": {"instanceTypes": ["p5.48xlarge"], "maxNodes": 4, "reclaimAfter": "1s"}},
    "teams": {
        "research": {"quota": {"h100": 3}, "volumes": {_VOLUME: _STORAGE}},
        "vision": {"quota": {"h100": 1}, "volumes": {_VOLUME: _STORAGE}},
    },
}
"""A job fits the quota of research, and in vision must borrow."""

_PRINT_WEIGHTS = (
    "import sys, torch; parts = torch.load(sys.argv[1])['model'].values(); "
    "print(torch.cat([part.flatten() for part in parts]).tolist())"
)


class Training:
    """One job of `RANKS` nodes. Its steps are slow, so that faults can come between them."""

    def __init__(
        self, home: SandboxHome, cluster: Observer, title: str, steps: int, pause: float = 0.1
    ) -> None:
        self._home, self._cluster, self._title, self.steps = home, cluster, title, steps
        self._variables = {"STEPS": str(steps), "STEP_PAUSE": str(pause)}
        self._logs, self._fleet = execution.Logs(home), Fleet(cluster, Story(lambda _: None))
        self._lines: list[str] = []
        self.listener: Callable[[str, str], None] = lambda pod, line: None
        list(self._logs.new_lines())  # Those of earlier jobs.
        execution.enable(home, path_with("torch"), home.logs)

    def submit(
        self,
        spec: PlatformSpec,
        team: str = "research",
        annotations: Mapping[str, str] | None = None,
    ) -> list[Manifest]:
        """Returns the job and its code, as they were made."""
        text = (_EXAMPLES / FILES[self._title]).read_text()
        job, code = yaml.safe_load_all(text)
        name = name_of(job)
        # Volcano's controller can lose track of a job that has the name of one just deleted.
        job["metadata"]["name"] = f"{name}-{next(_NUMBERS)}"
        _resize(job, self._variables)
        branch(job, "metadata", "annotations").update(annotations or {})
        source = Source(FILES[self._title], yaml.safe_dump_all([job, code]))
        job, code = yaml.safe_load_all(prepare(source, TeamView(describe_team(spec, team))).text)
        kind = kind_of(job)
        assert kind
        for role in kind.read(job).roles:
            with kind.template(job, role) as template:
                branch(template, "metadata", "annotations")[labels.SANDBOX_EXECUTE] = "true"
        self._folder = execution.volume_folder(self._home, team, _VOLUME) / name
        shutil.rmtree(self._folder, ignore_errors=True)
        code = self._cluster.api.create(code)
        self.job = self._cluster.api.create(job)
        return [self.job, code]

    def lines(self, start: str = "") -> list[str]:
        """What its ranks have printed, as far as it starts so."""
        for _, pod, _, line in self._logs.new_lines():
            self._lines.append(line)
            self.listener(pod, line)
        return [line for line in self._lines if line.startswith(start)]

    def until(self, condition: Callable[[], object], what: str, within: float = 180) -> None:
        if not becomes_true(lambda: (self.lines(), condition())[1], within, every=0.05):
            last = "\n".join(self._lines[-30:])
            raise BatchmlError(f"waited {within:g} s in vain for {what}. It last printed:\n{last}")

    def train(self, steps: int) -> None:
        """Waits for that many more."""
        goal = len(self.lines("step ")) + steps
        self.until(lambda: len(self.lines("step ")) >= goal, f"{steps} more steps")

    @property
    def meetings(self) -> int:
        """How often its ranks have all met."""
        return len(self.lines("training on ")) + len(self.lines("resumed "))

    @property
    def container_restarts(self) -> int:
        statuses = (
            dig(pod, "status", "containerStatuses", 0) for pod in self._cluster.pods(self.job)
        )
        return sum(status["restartCount"] for status in statuses if status)

    def finish(self) -> list[float]:
        """Its weights, once its operator says that it has succeeded."""
        self.until(lambda: self._cluster.has_succeeded(self.job), "it to succeed")
        return _weights_in(self._folder, self.steps)

    def kill_rank(self) -> None:
        pod = self._last_pod()
        execution.kill(self._home, pod["metadata"]["namespace"], name_of(pod))

    def lose_node(self) -> None:
        """Its machine dies with no warning. The rest is up to the platform."""
        self._fleet.follow({})
        self._fleet.lose(self._last_pod()["spec"]["nodeName"])

    def _last_pod(self) -> Manifest:
        return max(self._cluster.pods(self.job, "Running"), key=name_of)


def weights_of_one_process(steps: int) -> list[float]:
    """With no cluster and no torchrun."""
    alone = {"RANK": "0", "WORLD_SIZE": "1", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0"}
    with tempfile.TemporaryDirectory() as folder:
        script = _EXAMPLES / "scripts/train.py"
        _python(script, private=True, STEPS=str(steps), CHECKPOINT_DIR=folder, **alone)
        return _weights_in(Path(folder), steps)


def _weights_in(folder: Path, step: int) -> list[float]:
    return list(json.loads(_python("-c", _PRINT_WEIGHTS, folder / f"step-{step:08}.pt")))


def _python(*arguments: str | Path, private: bool = False, **variables: str) -> str:
    command: list[str | Path] = ["python", *arguments]
    if private:  # PyTorch's store listens on every interface.
        up = 'PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec "$@"'
        command = ["unshare", "--map-root-user", "--net", "sh", "-c", up, "sh", *command]
    env = {"PATH": path_with("torch"), "GLOO_SOCKET_IFNAME": "lo", **variables}
    return subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout


def _resize(job: Manifest, variables: Mapping[str, str]) -> None:
    """To one rank in each pod, where torchrun would start one for each core."""
    if job["kind"] == "PyTorchJob":
        job["spec"]["nprocPerNode"] = "1"
    if workers := dig(job, "spec", "pytorchReplicaSpecs", "Worker") or dig(job, "spec", "tasks", 1):
        workers["replicas"] = RANKS - 1
        container: Any = workers["template"]["spec"]["containers"][0]  # The master's too.
    else:
        container = job["spec"]["trainer"]
        container |= {"numNodes": RANKS, "numProcPerNode": 1}
    container["env"] += [{"name": name, "value": value} for name, value in variables.items()]
