"""A rendered platform on the mock API server, with its reconciler as the ConfigMap ships it."""

import sys
import urllib.request
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pulumi_batchml.agent.scheduler_parts import agent_of
from pulumi_batchml.core.kube.objects import Manifest, manifest, name_of, reference
from pulumi_batchml.core.kube.resources import GPU
from pulumi_batchml.core.model import labels
from pulumi_batchml.integrations.schedulers.coscheduling.keys import COSCHEDULING_GROUP
from pulumi_batchml.integrations.schedulers.volcano.keys import VOLCANO_GROUP
from pulumi_batchml.plan.render.platform import render_platform
from pulumi_batchml.sandbox.processes import free_port, spawn
from pulumi_batchml.spec.parse import parse_platform
from tools.mock_api import MockApi

GATE = {"name": labels.QUOTA_GATE}

_READ = ("Namespace", "NodePool", "PriorityClass")
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def rendered(config: dict[str, Any]) -> dict[str, Manifest]:
    """By kind and name. Outside the platform's own namespace, that comes first."""
    cluster = {"name": "mock", "mode": "sandbox", "kubernetesVersion": "1.34"}
    spec = parse_platform({"cluster": cluster, "operators": ["training"], **config}, "us-west-2")
    return {_key_of(obj): obj for obj in render_platform(spec, {}).objects()}


def _key_of(obj: Manifest) -> str:
    home = obj["metadata"].get("namespace", labels.SYSTEM_NAMESPACE)
    return f"{home}/{reference(obj)}".removeprefix(f"{labels.SYSTEM_NAMESPACE}/")


def is_gated(pod: Manifest) -> bool:
    return GATE in (pod["spec"].get("schedulingGates") or ())


class Process:
    """One replica. Its name is also its token."""

    def __init__(self, name: str, command: Sequence[str], folder: Path, api: MockApi) -> None:
        folder.mkdir(exist_ok=True)
        (folder / "token").write_text(name)
        (folder / "ca.crt").write_text(api.certificate)
        self.name, self.port, self.log = name, 0, folder / "log"
        server = {"KUBERNETES_SERVICE_HOST": "127.0.0.1"}
        server["KUBERNETES_SERVICE_PORT"] = str(api.server_port)
        with self.log.open("a") as log:
            command = [*command, f"--account={folder}"]
            self.child = spawn(command, env=server, stdout=log, stderr=log)

    def get(self, path: str) -> str:
        """Empty unless it answers with success."""
        try:
            with _DIRECT.open(f"http://127.0.0.1:{self.port}{path}", timeout=30) as answer:
                return str(answer.read().decode())
        except OSError:
            return ""

    def metric(self, name: str) -> float:
        """The sum over its labels, unless `name` has some."""
        samples = (line.rpartition(" ") for line in self.get("/metrics").splitlines())
        name = f"batchml_reconciler_{name}"
        return sum(float(n) for key, _, n in samples if name in (key, key.partition("{")[0]))

    def kill(self) -> None:
        self.child.kill()
        self.child.wait()


class MockPlatform:
    """It has no operator, scheduler or kubelet: its user does their work."""

    def __init__(self, objects: dict[str, Manifest], folder: Path) -> None:
        self.api, self._folder = MockApi(folder), folder
        self.processes: list[Process] = []
        pod = objects[f"Deployment/{labels.RECONCILER}"]["spec"]["template"]["spec"]
        (self.container,) = pod["containers"]
        self.scheduler = agent_of(self.container["args"][0].partition("=")[2])
        for item in pod["volumes"][0]["configMap"]["items"]:
            (file := folder / "code" / item["path"]).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(objects[f"ConfigMap/{labels.RECONCILER}"]["data"][item["key"]])
        self.install(objects)

    def install(self, objects: dict[str, Manifest]) -> None:
        named = (f"ConfigMap/{labels.LOCK}", f"RoleBinding/{labels.JOBS_ROLE}")
        for obj in objects.values():
            if obj["kind"] in _READ or reference(obj) in named:
                earlier = self.api.now(obj) or {"metadata": {}}
                self.api.put(obj | {"metadata": earlier["metadata"] | obj["metadata"]})

    def start(self, name: str, *flags: str) -> Process:
        *options, program = self.container["command"][1:]
        own = (f"--name={name}", "--address=127.0.0.1", f"--port={(port := free_port())}", *flags)
        shipped = (sys.executable, *options, f"{self._folder}{program}", *self.container["args"])
        process = self.run(name, [*shipped, *own])
        process.port = port
        return process

    def run(self, name: str, command: Sequence[str]) -> Process:
        self.processes.append(Process(name, command, self._folder / name, self.api))
        return self.processes[-1]

    def close(self) -> None:
        for process in self.processes:
            process.kill()
        self.api.close()

    def job(self, team: str, name: str, size: int, **fields: Any) -> Manifest:
        """A PyTorchJob, and its PodGroup."""
        job = self.api.put(
            manifest("kubeflow.org/v1", "PyTorchJob", name, namespace=team, **fields)
        )
        group = manifest(self.scheduler.pod_groups or "", "PodGroup", name, namespace=team)
        self.api.put(group | {"spec": {"minMember": size}})
        return job

    def pod(self, job: Manifest, rank: int, gpus: int = 8, pool: str = "h100") -> Manifest:
        """As its operator would make it. It is not yet put."""
        owner = {key: job[key] for key in ("apiVersion", "kind")}
        owner |= {"name": name_of(job), "uid": job["metadata"]["uid"], "controller": True}
        size = {"cpu": "1", "memory": "2Gi"} | ({GPU: str(gpus)} if gpus else {})
        metadata = {
            "name": f"{name_of(job)}-{rank}",
            "namespace": job["metadata"]["namespace"],
            "ownerReferences": [owner],
            "labels": {COSCHEDULING_GROUP[0]: name_of(job)},
            "annotations": {VOLCANO_GROUP[0]: name_of(job)},
        }
        spec = {
            "schedulerName": self.scheduler.name,
            "schedulingGates": [GATE],
            "nodeSelector": {labels.POOL: pool},
            "containers": [{"name": "pytorch", "resources": {"requests": size, "limits": size}}],
        }
        status = {"phase": "Pending"}
        return {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": metadata,
            "spec": spec,
            "status": status,
        }
