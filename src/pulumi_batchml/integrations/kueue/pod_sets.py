"""What Kueue counts of a job, which is not quite what its pods will request."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pulumi_batchml.check.analysis.limit_ranges import CONTAINER_LISTS, LimitRange
from pulumi_batchml.core.kube.inventory import Entry, Inventory
from pulumi_batchml.core.kube.objects import Manifest, dig, without_none
from pulumi_batchml.core.kube.placement import PodSpec
from pulumi_batchml.core.kube.resources import (
    CPU,
    MEMORY,
    Resources,
    format_resources,
    pod_requests,
)
from pulumi_batchml.core.model.gang import Gang, Role, with_added
from pulumi_batchml.integrations.kinds.spark.memory import heap_mib

RAY, SPARK, KUBEFLOW = "ray.io", "sparkoperator.k8s.io", "kubeflow.org"

_RUNTIME_CLASS = ("node.k8s.io", "RuntimeClass")
_KUBEFLOW_ORDER = ("chief", "master", "launcher", "ps", "worker", "evaluator")


@dataclass(frozen=True, eq=False)
class PodSet:
    """Pods that get their flavors together."""

    role: Role
    count: int
    size: Resources
    """Of one pod. A request for none of something is kept, since that needs a flavor too."""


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


def size_of(pod: PodSpec, ranges: Sequence[LimitRange], inventory: Inventory) -> Resources:
    filled: Manifest = {
        key: [_with_defaults(one, ranges) for one in pod.get(key) or ()] for key in CONTAINER_LISTS
    }
    named = [name for key in filled for one in filled[key] for name in one["resources"]["requests"]]
    name = pod.get("runtimeClassName")
    if runtime := name and not pod.get("overhead") and inventory.find(_RUNTIME_CLASS, name):
        filled["overhead"] = runtime.at("overhead", "podFixed")
    return dict.fromkeys(named, 0) | pod_requests({**pod, **filled})


def _with_defaults(container: Mapping[str, Any], ranges: Sequence[LimitRange]) -> Manifest:
    """Unlike the API server, it prefers a default request to the container's own limit."""
    written = without_none(container.get("resources") or {})
    requests = dict(written.get("limits") or {})
    for one in reversed(ranges):
        requests |= format_resources(one.default_requests)
    return {**container, "resources": {"requests": requests | (written.get("requests") or {})}}
