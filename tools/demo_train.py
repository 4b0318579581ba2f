"""Trains with real PyTorch on three fake nodes, and takes one of them away.

Exits with 1 unless the job resumes from its checkpoint, and ends with the weights of one process.
"""

import time

import yaml

from pulumi_batchml.core.kube.api import KubeApi
from pulumi_batchml.errors import BatchmlError
from pulumi_batchml.sandbox import lifecycle
from pulumi_batchml.sandbox.engine import Engine
from pulumi_batchml.sandbox.observer import Observer
from pulumi_batchml.sandbox.programs import all_programs
from pulumi_batchml.spec.stack_file import load_stack
from tools.demo import gpu_nodes, run, temporary_home
from tools.training import PLATFORM, RANKS, Training, weights_of_one_process

STEPS, SHOWN_EVERY = 100, 10
TOLERANCE = 1e-5


def train(training: Training, cluster: Observer) -> list[float]:
    began = time.monotonic()

    def tell(text: str) -> None:
        print(f"  {time.monotonic() - began:5.1f} s  {len(gpu_nodes(cluster))} GPU nodes  {text}")

    def show(pod: str, line: str) -> None:
        is_round = line.startswith("step ") and int(line.split()[1]) % SHOWN_EVERY == 0
        if is_round or line.startswith(("step 1 ", "training on", "resumed", "final")):
            tell(f"{pod}: {line}")

    training.listener = show
    tell("submitted")
    training.train(45)
    training.lose_node()
    tell("a worker's node dies, with no warning")
    weights = training.finish()
    if len(training.lines("resumed ")) != 1:
        raise BatchmlError("the job should have resumed from its checkpoint, once")
    return weights


def main() -> None:
    print("1. Real Kubernetes, Karpenter, Volcano and training operator; fake machines")
    programs = all_programs()
    with temporary_home() as home, lifecycle.started(home, programs):
        cluster = {"name": "demo", "mode": "sandbox", "kubernetesVersion": "1.34"}
        file = home.root / "Pulumi.demo.yaml"
        platform = {**PLATFORM, "cluster": cluster, "operators": ["training"]}
        file.write_text(yaml.safe_dump({"config": {"batchml:platform": platform}}))
        Engine(home, programs).up(stack := load_stack(file))
        print(f"2. A PyTorchJob of {RANKS} ranks, each a real process on this machine's CPU")
        observer = Observer(KubeApi(home.kubeconfig))
        training = Training(home, observer, "PyTorchJob", STEPS)
        training.submit(stack.spec)
        weights = train(training, observer)
    print("3. The same script in one process, with no cluster")
    gap = max(abs(a - b) for a, b in zip(weights, weights_of_one_process(STEPS), strict=True))
    if gap > TOLERANCE:
        raise BatchmlError(f"a weight differs by {gap:.1e} from that of one process")
    print(f"It resumed after the lost node, and no weight differs by more than {gap:.1e}.")


if __name__ == "__main__":
    run(main)
