"""Times real PyTorch from a rank's death to its next step, beside the operator's own restart."""

import tempfile
import time
from pathlib import Path

import yaml

from pulumi_batchml.core.kube.api import KubeApi
from pulumi_batchml.core.model import labels
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.rehearsal.fleet import until
from pulumi_batchml.sandbox import lifecycle
from pulumi_batchml.sandbox.engine import Engine
from pulumi_batchml.sandbox.observer import Observer
from pulumi_batchml.sandbox.programs import all_programs
from pulumi_batchml.sandbox.waiting import becomes_true
from pulumi_batchml.spec.stack_file import Stack, load_stack
from tools.training import FILES, LONG_STEP_SECONDS, PLATFORM, Training

RUNS, PATIENCE_SECONDS = 3, 300
_ALONE = {labels.RESTART: "pod"}
CASES: list[tuple[str, float, dict[str, str]]] = [
    *((title, 0.1, {}) for title in FILES),
    ("PyTorchJob", LONG_STEP_SECONDS, {}),
    ("PyTorchJob", 0.1, _ALONE),
    ("PyTorchJob", LONG_STEP_SECONDS, _ALONE),
]


def recovery(
    home: SandboxHome, stack: Stack, title: str, pause: float, marks: dict[str, str]
) -> str:
    cluster = Observer(KubeApi(home.kubeconfig))
    run = Training(home, cluster, title, 10_000, pause)
    made = run.submit(stack.spec, annotations=marks)
    run.train(1 if pause > 1 else 15)
    old = {pod["metadata"]["uid"] for pod in cluster.pods(run.job)}
    began, pods_at = time.monotonic(), 0.0
    run.kill_rank()

    def has_met() -> bool:
        nonlocal pods_at
        new = {pod["metadata"]["uid"] for pod in cluster.pods(run.job, "Running")} - old
        if len(new) == len(old) and not pods_at:
            pods_at = time.monotonic() - began
        return run.meetings > 1

    seconds = f"over {PATIENCE_SECONDS} s"
    if becomes_true(has_met, PATIENCE_SECONDS, every=0.05):
        run.until(lambda: run.lines()[-1].startswith("step "), "its next step")
        seconds = f"{time.monotonic() - began:.1f} s"
    how = f"new pods at {pods_at:.1f} s" if pods_at else f"{run.container_restarts} restarts"
    for obj in made:
        cluster.api.delete(obj)
    until(lambda: not cluster.owned_by(run.job), "the job to go")
    cluster.close()
    return f"{seconds} ({how})"


def main(folder: Path) -> None:
    cluster = {"name": "bench", "mode": "sandbox", "kubernetesVersion": "1.34"}
    platform = {**PLATFORM, "cluster": cluster, "operators": ["training", "trainer"]}
    file = folder / "Pulumi.bench.yaml"
    file.write_text(yaml.safe_dump({"config": {"batchml:platform": platform}}))
    home, programs, stack = SandboxHome(folder / "home"), all_programs(), load_stack(file)
    with lifecycle.started(home, programs):
        Engine(home, programs).up(stack)
        for title, pause, marks in CASES:
            way = "pod by pod" if marks else "whole"
            runs = [recovery(home, stack, title, pause, marks) for _ in range(RUNS)]
            print(f"{title}, steps of {pause:g} s, {way}: {', '.join(runs)}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
