"""The jobs that we ship, and those whose ranks `prepare` joins, under `rehearse --execute`."""

import os
import re
import subprocess
import sys

import pytest
import yaml

from pulumi_batchml.commands.init.project import Answers, project_files
from tests.support.builders import config, write_stack
from tests.support.docs import blocks
from tests.support.paths import EXAMPLES, ROOT
from tests.support.stacks import FSX
from tools.frameworks import path_with

pytestmark = pytest.mark.live


def rehearsed(folder, texts):
    """What rank 0 of each job printed, by the job's name."""
    team = {"volumes": {"runs": FSX | {"mountPath": "/mnt/checkpoints"}}}
    patch = {"operators": ["training", "trainer"], "teams": {"research": team}}
    stack = write_stack(folder / "Pulumi.prod.yaml", config(patch))
    (folder / "jobs.yaml").write_text("---\n".join(texts))
    options = [f"--stack={stack}", "--team=research", "--pool=h100", "--timeout=5m"]
    done = subprocess.run(
        [
            sys.executable,
            "-m",
            "pulumi_batchml.cli",
            "rehearse",
            "--execute",
            *options,
            "jobs.yaml",
        ],
        cwd=folder,
        env=os.environ | {"PATH": os.pathsep.join([path_with("torch"), os.environ["PATH"]])},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-3000:]
    logs = {}
    for job, line in re.findall(r"(?m)^(\S+?)-(?:master|worker|node)-0\S* +\| (.*)", done.stdout):
        logs[job] = logs.get(job, "") + line + "\n"
    return logs


def assert_trained(log, pods):
    assert f"training on {pods} ranks" in log
    losses = [float(loss) for loss in re.findall(r"step \d+ loss (\S+)", log)]
    assert len(losses) == 200
    assert losses[-1] < losses[0] / 10
    return float(re.search(r"final weights: sum (\S+)", log)[1])


def test_shipped_jobs_train_to_the_same_weights(tmp_path):
    files = ("jobs/pytorchjob", "jobs/volcano-pytorch", "trainer-jobs/torch", "allreduce")
    new = project_files(Answers("new", "us-west-2", "research", "p5.48xlarge"))["jobs/train.yaml"]
    (page,) = blocks(ROOT / "docs/researchers.md", "yaml")
    page = re.sub(r"(name: |checkpoints/)train\b", r"\1page", page)
    texts = [(EXAMPLES / f"{file}.yaml").read_text() for file in files]
    logs = rehearsed(tmp_path, [*texts, new, page])

    pods = {"llama": 4, "resnet": 3, "finetune": 4, "train": 2, "page": 2}
    sums = [assert_trained(logs[job], count) for job, count in pods.items()]
    assert max(sums) - min(sums) < 1e-4
    said = r"sums are right on 2 ranks of 2 nodes\ntransport: gloo over TCP\nbus bandwidth: "
    assert re.search(said, logs["first-allreduce"])


def test_ranks_that_prepare_joins_train_together(tmp_path):
    job, code = yaml.safe_load_all((EXAMPLES / "jobs/pytorchjob.yaml").read_text())
    pod = job["spec"]["pytorchReplicaSpecs"]["Worker"]["template"]

    def running(name, command):
        main = pod["spec"]["containers"][0] | {"command": command, "env": [folder(name)]}
        return {"spec": pod["spec"] | {"containers": [main]}}

    def folder(name):
        return {"name": "CHECKPOINT_DIR", "value": f"/mnt/checkpoints/{name}"}

    def kubeflow(name, command, **more):
        roles = {"Worker": {"replicas": 2, "template": running(name, command)}}
        spec = {"pytorchReplicaSpecs": roles, **more}
        return job | {"metadata": {"name": name}, "spec": spec}

    def volcano(name, command, **sizes):
        own = running(name, command)
        tasks = [{"name": task, "replicas": n, "template": own} for task, n in sizes.items()]
        header = {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job"}
        return header | {"metadata": {"name": name}, "spec": {"tasks": tasks}}

    torchrun = ["torchrun", "/code/train.py"]
    fixed = ["torchrun", "--nnodes=2", "/code/train.py"]
    jobs = [
        kubeflow("workers", torchrun),
        kubeflow("plain", ["python", "/code/train.py"]),
        kubeflow("fixed", fixed, elasticPolicy={"minReplicas": 1, "maxReplicas": 64}),
        volcano("task", torchrun, worker=2),
        volcano("tasks", ["sh", "-c", "exec torchrun /code/train.py"], master=1, worker=1),
    ]
    logs = rehearsed(tmp_path, [yaml.safe_dump(one) for one in (code, *jobs)])
    sums = [assert_trained(logs[one["metadata"]["name"]], 2) for one in jobs]
    assert max(sums) - min(sums) < 1e-4
