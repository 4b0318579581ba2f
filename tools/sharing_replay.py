"""Playing traces in the sandbox: each job is sent on time, and ended after its seconds."""

import time
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from pulumi_batchml.commands.prepare.team import TeamView
from pulumi_batchml.core.jobs.kinds import kind_of
from pulumi_batchml.core.kube.api import ApiError
from pulumi_batchml.core.kube.objects import Manifest, dig, manifest
from pulumi_batchml.core.kube.resources import GPU
from pulumi_batchml.core.model import labels
from pulumi_batchml.sandbox.observer import Observer
from tools.sharing_traces import Job, Run

GRACE_SECONDS = 5
_PATIENCE_SECONDS = 1500


def pytorch_job(job: Job, pool: str, team: TeamView, preemptible: bool = False) -> Manifest:
    """Prepared. Its pods take their whole grace period to stop."""
    container = {"name": "pytorch", "image": "trainer", "resources": {"limits": {GPU: job.gpus}}}
    template = {
        "metadata": {"annotations": {labels.SANDBOX_STOP_SECONDS: str(GRACE_SECONDS)}},
        "spec": {"containers": [container], "terminationGracePeriodSeconds": GRACE_SECONDS},
    }
    counts = {"Master": 1, "Worker": job.pods - 1}
    roles = {role: {"replicas": n, "template": template} for role, n in counts.items() if n}
    name = f"{pool}-{job.name}"
    plain = manifest("kubeflow.org/v1", "PyTorchJob", name, spec={"pytorchReplicaSpecs": roles})
    kind = kind_of(plain)
    assert kind
    return team.options(plain, kind, pool, preemptible=preemptible)[0].job


def replay(cluster: Observer, jobs: Mapping[tuple[str, Job], Manifest]) -> dict[str, list[Run]]:
    """By pool. A job runs while all its pods do, and one that is evicted keeps what it has done."""
    runs: dict[str, list[Run]] = defaultdict(list)
    unsent = sorted(jobs, key=lambda key: -key[1].arrives)
    left: dict[tuple[str, Job], float] = {}
    since: dict[tuple[str, Job], float] = {}
    began = time.monotonic()
    with ThreadPoolExecutor(8) as threads:
        while unsent or left:
            now, pods = time.monotonic() - began, _running_pods(cluster)
            if now > _PATIENCE_SECONDS:
                raise TimeoutError(f"these never ended: {sorted(left)}")
            while unsent and unsent[-1][1].arrives <= now:
                key = unsent.pop()
                left[key] = key[1].seconds
                threads.submit(cluster.api.create, jobs[key])
            for key in list(left):
                pool, job = key
                own = pods[jobs[key]["metadata"]["name"]]
                if len(own) == job.pods and now - since.setdefault(key, now) < left[key]:
                    continue
                if key in since:
                    runs[pool].append(run := Run(job, since.pop(key), now))
                    left[key] -= run.ended - run.began
                if left[key] <= 0:
                    del left[key]
                    threads.submit(_finish, cluster, own)
            time.sleep(0.1)
    return runs


def _running_pods(cluster: Observer) -> dict[str, list[Manifest]]:
    pods = defaultdict(list)
    for pod in cluster.all_pods.all():
        if pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]:
            pods[dig(pod, "metadata", "ownerReferences", 0, "name")].append(pod)
    return pods


def _finish(cluster: Observer, pods: list[Manifest]) -> None:
    """The master is last, or the operator would stop the others."""
    for pod in sorted(pods, key=lambda pod: "master" in pod["metadata"]["name"]):
        with suppress(ApiError):
            cluster.api.patch(pod, {"status": {"phase": "Succeeded"}}, "status")
