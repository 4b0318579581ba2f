"""Putting one job on one queue and its pools."""

from collections.abc import Iterator

from pulumi_batchml.analysis.pools import Pool
from pulumi_batchml.jobs.equip import EQUIPPED_SHAPE, add_data, add_efa
from pulumi_batchml.kube.objects import Manifest, branch
from pulumi_batchml.kube.placement import tolerates
from pulumi_batchml.kube.resources import EFA
from pulumi_batchml.kube.shapes import check_shape
from pulumi_batchml.model import marks
from pulumi_batchml.model.description import Description
from pulumi_batchml.model.gang import Gang
from pulumi_batchml.workloads.kind import JobKind

_SERVER_FIELDS = ("uid", "resourceVersion", "creationTimestamp", "generation", "managedFields")


def place(
    original: Manifest,
    kind: JobKind,
    *,
    described: Description,
    queue: str,
    pool: Pool,
    priority_class: str | None = None,
) -> Manifest:
    """A copy of the job that the platform admits. Placing that again changes nothing."""
    job = _unshared(original)
    gang = kind.read(job)
    # A job saved from a cluster cannot be created again with these.
    job.pop("status", None)
    metadata = branch(job, "metadata")
    for key in _SERVER_FIELDS:
        metadata.pop(key, None)
    metadata["namespace"] = described.team

    priority_class = priority_class or gang.priority_class or _pods_priority_class(gang)
    for role in gang.roles:
        template = check_shape(job, role.path, EQUIPPED_SHAPE)
        is_helper = gang.uses_gpus and not role.uses_gpus and EFA not in role.requests
        _pin(template["spec"], pool.helper_pool if is_helper and pool.helper_pool else pool.name)
        template["spec"]["schedulerName"] = described.scheduler
        # The guard adds this too, but it fails open.
        branch(template, "metadata", "annotations")[marks.DO_NOT_DISRUPT] = "true"
        if not is_helper:
            add_efa(template["spec"], role.requests, pool)
        # The operator gives an MPI launcher an account that may enter its workers.
        has_own_account = gang.kind == "MPIJob" and role.name == "Launcher"
        add_data(template["spec"], described, has_own_account)
        for resources in _container_resources(template["spec"]):
            _spell_out(resources)
    kind.enqueue(job, described.scheduler, queue)
    kind.set_lifecycle(job)
    if priority_class:
        kind.set_priority(job, priority_class)
    return job


def _unshared(job: Manifest) -> Manifest:
    """Unlike deepcopy, this parts the values that a YAML alias joined."""

    def part(value: object) -> object:
        if isinstance(value, dict):
            return {key: part(item) for key, item in value.items()}
        return [part(item) for item in value] if isinstance(value, list) else value

    return {key: part(value) for key, value in job.items()}


def _pods_priority_class(gang: Gang) -> str | None:
    """A queue is ordered by the gang's class; one that all its pods name is meant for the gang."""
    classes = {role.pod_spec.get("priorityClassName") for role in gang.roles}
    return classes.pop() if len(classes) == 1 else None


def _pin(pod: Manifest, pool: str) -> None:
    branch(pod, "nodeSelector")[marks.POOL] = pool
    taint = marks.pool_taint(pool)
    kept = [
        toleration
        for toleration in pod.get("tolerations") or ()
        if toleration.get("key") != marks.POOL or tolerates({"tolerations": [toleration]}, taint)
    ]
    pod["tolerations"] = kept if tolerates({"tolerations": kept}, taint) else [*kept, taint]


def _container_resources(pod: Manifest) -> Iterator[Manifest]:
    for container in [*pod["containers"], *(pod.get("initContainers") or ())]:
        if container.get("resources"):
            yield container["resources"]


def _spell_out(resources: Manifest) -> None:
    """Writes what Kubernetes would assume, since queues count only the requests as written."""
    limits, requests = resources.get("limits") or {}, resources.get("requests") or {}
    for name in [name for name in limits if name not in requests]:
        branch(resources, "requests")[name] = limits[name]
    # The API server refuses a pod that requests a device without a limit.
    for name in [name for name in requests if "/" in str(name) and name not in limits]:
        branch(resources, "limits")[name] = requests[name]
