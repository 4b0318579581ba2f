"""Times real PyTorch from a rank's death to its next step, beside the operator's own restart."""

import statistics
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
from tools.training import FILES, PLATFORM, Training

RUNS, PATIENCE_SECONDS = 3, 300
CASES = [
    *((title, title, {}) for title in FILES),
    ("PyTorchJob, as its operator restarts it", "PyTorchJob", {labels.RESTART: "pod"}),
]


def recovery(
    home: SandboxHome, stack: Stack, title: str, marks: dict[str, str]
) -> tuple[float, float] | None:
    """The seconds until it makes a step, and those until its last container was started."""
    cluster = Observer(KubeApi(home.kubeconfig))
    run = Training(home, cluster, title, steps=10_000)
    made = run.submit(stack.spec, annotations=marks)
    run.train(15)
    old = {pod["metadata"]["uid"] for pod in cluster.pods(run.job)}
    began, new_at = time.monotonic(), 0.0
    run.kill_rank()

    def has_resumed() -> bool:
        nonlocal new_at
        new = {pod["metadata"]["uid"] for pod in cluster.pods(run.job, "Running")} - old
        if len(new) == len(old) and not new_at:
            new_at = time.monotonic() - began
        return bool(run.lines("resumed"))

    seconds = None
    if becomes_true(has_resumed, PATIENCE_SECONDS, every=0.05):
        run.train(1)
        seconds = time.monotonic() - began, new_at
    for obj in made:
        cluster.api.delete(obj)
    until(lambda: not cluster.owned_by(run.job), "the job to go")
    cluster.close()
    return seconds


def main(folder: Path) -> None:
    cluster = {"name": "bench", "mode": "sandbox", "kubernetesVersion": "1.34"}
    platform = {**PLATFORM, "cluster": cluster, "operators": ["training", "trainer"]}
    file = folder / "Pulumi.bench.yaml"
    file.write_text(yaml.safe_dump({"config": {"batchml:platform": platform}}))
    home, programs, stack = SandboxHome(folder / "home"), all_programs(), load_stack(file)
    with lifecycle.started(home, programs):
        Engine(home, programs).up(stack)
        for name, title, marks in CASES:
            runs = [recovery(home, stack, title, marks) for _ in range(RUNS)]
            each = ", ".join(
                f"{one[0]:.1f} s" if one else f"over {PATIENCE_SECONDS} s" for one in runs
            )
            print(f"{name}: {each}", flush=True)
            if pods := [one[1] for one in runs if one and one[1]]:
                print(f"  its new pods ran after a median of {statistics.median(pods):.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
