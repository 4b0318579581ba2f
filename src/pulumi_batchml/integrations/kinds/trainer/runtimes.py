"""The platform's runtimes for Trainer v2.

A TrainJob can set neither its scheduler nor its priority, so there is one for each priority.
"""

import re
from dataclasses import dataclass

from pulumi_batchml.core.jobs.retries import UNCOUNTED
from pulumi_batchml.core.kube.objects import Manifest, branch, manifest
from pulumi_batchml.integrations.kinds.trainer.read import GROUP, RUNTIME_KINDS, STEP
from pulumi_batchml.integrations.kinds.trainer.release import MPI_IMAGE, TORCH_IMAGE

API_VERSION = f"{GROUP}/v1alpha1"
PREFIX = "batchml-"
TORCH, MPI = "torch", "mpi"

_OURS = re.compile(rf"{PREFIX}({TORCH}|{MPI})(?:-(.+))?")
_STOCK = {"torch-distributed": TORCH, "deepspeed-distributed": MPI}
_RESTARTS = 10
# The layout of Kubeflow's own MPI images.
_HOME, _USER, _SSH_PORT = "/home/mpiuser", 1000, 2222


@dataclass(frozen=True)
class Runtime:
    """One of ours."""

    framework: str
    priority_class: str | None = None

    @classmethod
    def for_name(cls, name: str) -> "Runtime | None":
        """Also the one that stands for a stock runtime, which makes no gang."""
        if match := _OURS.fullmatch(name):
            return cls(match[1], match[2])
        return cls(_STOCK[name]) if name in _STOCK else None

    @property
    def name(self) -> str:
        return PREFIX + "-".join(filter(None, (self.framework, self.priority_class)))

    def render(
        self,
        scheduler_name: str | None = None,
        group_policy: Manifest | None = None,
        mpi_image: str | None = None,
        has_gate: bool = False,
    ) -> Manifest:
        pod = {"schedulerName": scheduler_name, "priorityClassName": self.priority_class}
        is_mpi = self.framework == MPI
        policy, jobset = _mpi(pod, mpi_image or MPI_IMAGE) if is_mpi else _torch(pod)
        branch(jobset, "failurePolicy")["maxRestarts"] = UNCOUNTED if has_gate else _RESTARTS
        return manifest(
            API_VERSION,
            RUNTIME_KINDS[0][1],
            self.name,
            labels={f"{GROUP}/framework": "deepspeed" if is_mpi else TORCH},
            spec={
                "mlPolicy": {"numNodes": 1, **policy},
                "podGroupPolicy": group_policy,
                "template": {"spec": jobset},
            },
        )


def _torch(pod: Manifest) -> tuple[Manifest, Manifest]:
    node = _job("node", pod, {"image": TORCH_IMAGE}, is_trainer=True)
    return {TORCH: {}}, {"replicatedJobs": [node]}


def _mpi(pod: Manifest, image: str) -> tuple[Manifest, Manifest]:
    """The launcher does not depend on the workers, which would wait for it as their gang."""
    pod = pod | {"securityContext": {"fsGroup": _USER}}
    container = {"image": image, "securityContext": {"runAsUser": _USER}}
    server = container | {
        "command": ["/usr/sbin/sshd", "-D", "-e", "-f", f"{_HOME}/.sshd_config"],
        "readinessProbe": {"tcpSocket": {"port": _SSH_PORT}},
    }
    # So it may start before they listen, and tries again where it is.
    launcher = _job("launcher", pod, container, is_trainer=True, retries=_RESTARTS)
    gives_up = {"action": "FailJobSet", "targetReplicatedJobs": ["launcher"]}
    jobset = {
        "network": {"publishNotReadyAddresses": True},
        "successPolicy": {"operator": "All", "targetReplicatedJobs": ["launcher"]},
        "failurePolicy": {"rules": [{"name": "launcher", **gives_up}]},
        "replicatedJobs": [_job("node", pod, server), launcher],
    }
    mpi = {
        "mpiImplementation": "OpenMPI",
        "numProcPerNode": 1,
        "runLauncherAsNode": True,
        "sshAuthMountPath": f"{_HOME}/.ssh",
    }
    return {MPI: mpi}, jobset


def _job(
    name: str, pod: Manifest, container: Manifest, *, is_trainer: bool = False, retries: int = 0
) -> Manifest:
    """With no retries, one lost rank has JobSet start all of them again."""
    pod = pod | {
        "restartPolicy": "OnFailure" if retries else "Never",
        "containers": [
            {"name": "node", **container, "terminationMessagePolicy": "FallbackToLogsOnError"}
        ],
    }
    metadata = {"labels": {STEP: "trainer"}} if is_trainer else None
    spec = {"backoffLimit": retries, "template": {"spec": pod}}
    return {"name": name, "template": {"metadata": metadata, "spec": spec}}
