"""What the training operator tells the pods of a job."""

import re
from collections.abc import Iterator, Sequence

from pulumi_batchml.check.analysis.launchers import MPI, launcher_of
from pulumi_batchml.check.rules.runs import gpus_of
from pulumi_batchml.check.rules.training_facts import Hosts, Setting, TrainingFacts, role_named
from pulumi_batchml.core.model.gang import Gang, Role
from pulumi_batchml.integrations.kinds.kubeflow.read import TRAINING

ELASTIC = ("spec", "elasticPolicy")
_LEADERS = ("master", "chief", "launcher")
_SLOTS = ("spec", "slotsPerWorker")
_COUNTS = re.compile(r"(?<!\S)--?(np?|c|N|num.proc|n?pernode|ppn|perhost|map.by|H|hosts?)\b")
_PROCESSES = ((*ELASTIC, "nProcPerNode"), ("spec", "nprocPerNode"))


class KubeflowTraining(TrainingFacts):
    def ending_roles(self, gang: Gang) -> Sequence[Role]:
        leaders = [role for role in gang.roles if role.name.lower() in _LEADERS]
        return leaders or [role for role in gang.roles if role.name.lower() == "worker"]

    def processes(self, gang: Gang, role: Role) -> Setting | None:
        """mpirun fills each slot, unless it is told a number. Too few slots have their own rule."""
        slots = gang.entry.at(*_SLOTS)
        if role.name != "Worker" or not isinstance(slots, int) or slots <= gpus_of(role):
            return None
        launcher = role_named(gang, "Launcher")
        call = launcher and launcher_of(launcher)
        if not call or call.program not in MPI or _COUNTS.search(" ".join(call.arguments)):
            return None
        return Setting(".".join(_SLOTS), slots, _SLOTS)


class _Training(KubeflowTraining):
    def gpus_that_share_memory(self, gang: Gang) -> int | None:
        """These others load their data in threads, and need it only for NCCL within a pod."""
        return 2 if gang.kind in ("TFJob", "JAXJob", "XGBoostJob") else 1

    def needs_dns_policy(self, gang: Gang, role: Role) -> bool:
        return gang.kind != "MPIJob"  # Its launcher enters the workers through the API server.

    def hosts(self, gang: Gang) -> Iterator[Hosts]:
        """Each pod has a Service of its own name."""
        for role in gang.roles if gang.kind != "MPIJob" else ():
            yield Hosts(role, f"{gang.name}-{role.name.lower()}", (role.replicas,), "")

    def address(self, gang: Gang) -> Setting | None:
        host = gang.entry.at(*ELASTIC, "rdzvHost")
        if not host or str(gang.entry.at(*ELASTIC, "rdzvBackend")).startswith("etcd"):
            return None
        return Setting("elasticPolicy.rdzvHost", host, (*ELASTIC, "rdzvHost"))

    def processes(self, gang: Gang, role: Role) -> Setting | None:
        if gang.kind != "PyTorchJob":
            return super().processes(gang, role)
        path = next((path for path in _PROCESSES if gang.entry.at(*path)), _PROCESSES[-1])
        return Setting(".".join(path), gang.entry.at(*path) or "auto", path)

    def scaling_metrics(self, gang: Gang) -> Setting | None:
        if not (metrics := gang.entry.at(*ELASTIC, "metrics")):
            return None
        fewest, most = (gang.entry.at(*ELASTIC, key) for key in ("minReplicas", "maxReplicas"))
        is_fixed = fewest is None or most is None or fewest == most
        return (
            None if is_fixed else Setting("elasticPolicy.metrics", metrics, (*ELASTIC, "metrics"))
        )


PROVIDES = (_Training(TRAINING),)
