"""Where Kueue meets each kind of job: which it manages, and what it counts of them."""

from collections.abc import Sequence

from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import dig
from pulumi_batchml.core.kube.placement import PodSpec
from pulumi_batchml.core.kube.resources import (
    CPU,
    MEMORY,
)
from pulumi_batchml.core.model.gang import Gang, Role, with_added
from pulumi_batchml.integrations.kinds.spark.memory import heap_mib

RAY, SPARK, KUBEFLOW = "ray.io", "sparkoperator.k8s.io", "kubeflow.org"
POD = "pod"
BUILT_ON_PODS = (POD, "deployment", "statefulset", "leaderworkerset.x-k8s.io/leaderworkerset")
"""Each of these turns the first on."""
BATCH_JOB, _MPI_JOB = "batch/job", "kubeflow.org/mpijob"
_INTEGRATIONS = {
    BATCH_JOB,
    *(POD, "deployment", "statefulset"),
    *(f"kubeflow.org/{k}job" for k in ("pytorch", "tf", "xgboost", "paddle", "jax", "mpi")),
    *(f"ray.io/ray{kind}" for kind in ("job", "cluster", "service")),
    "jobset.x-k8s.io/jobset",
    "leaderworkerset.x-k8s.io/leaderworkerset",
    "trainer.kubeflow.org/trainjob",
    "sparkoperator.k8s.io/sparkapplication",
}
_KUBEFLOW_ORDER = ("chief", "master", "launcher", "ps", "worker", "evaluator")


def integration_of(job: Entry) -> str | None:
    group, kind = job.kind
    name = kind.lower() if group in ("", "apps") else f"{group}/{kind.lower()}"
    is_old_mpi = name == _MPI_JOB and job.at("apiVersion") != f"{group}/v2beta1"
    return name if name in _INTEGRATIONS and not is_old_mpi else None


def managed_instead(job: Entry) -> str:
    """The advice for one that has no integration."""
    is_mpi = job.kind[1] == "MPIJob"
    return "use kubeflow.org/v2beta1" if is_mpi else "use a kind that it has, such as JobSet"


def is_guest(job: Entry) -> bool:
    """A RayJob on a cluster that exists takes no quota."""
    return job.kind[0] == RAY and bool(job.at("spec", "clusterSelector"))


def in_order(gang: Gang) -> Sequence[Role]:
    """As they get their flavors."""
    if gang.entry.kind[0] != KUBEFLOW:
        return gang.roles
    return [r for name in _KUBEFLOW_ORDER for r in gang.roles if r.name.lower() == name]


def count_of(job: Entry, role: Role) -> int:
    if job.kind[0] == RAY and "workerGroupSpecs" in role.path:
        # It heeds neither minReplicas, maxReplicas nor a group's suspend.
        group = job.at(*role.path[:-1])
        return int((group.get("replicas") or 0) * (group.get("numOfHosts") or 1))
    return role.replicas


def counted_pod(job: Entry, role: Role) -> PodSpec:
    """Its template, and of what operators add only the containers beside Ray's head."""
    if job.kind[0] == RAY:
        return with_added(role.pod_spec, (one for one in role.added if not one.is_init))
    if job.kind[0] != SPARK:
        return role.pod_spec
    own = job.at(*role.path) or {}
    memory = own.get(MEMORY) and f"{heap_mib(job.value, role.name)}Mi"
    gpu = {own["gpu"]["name"]: own["gpu"].get("quantity")} if dig(own, "gpu", "name") else {}
    main = {
        "requests": {CPU: own.get("coreRequest"), MEMORY: memory},
        "limits": {CPU: own.get("coreLimit"), **gpu},
    }
    containers = [{"resources": main}, *(own.get("sidecars") or ())]
    return {"containers": containers, "initContainers": own.get("initContainers")}
