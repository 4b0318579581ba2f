"""Reading every job among a cluster's objects, whatever its kind."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from pulumi_batchml.core.jobs.kinds import JOB_KINDS
from pulumi_batchml.core.jobs.pod_groups import joined
from pulumi_batchml.core.jobs.surroundings import Surroundings
from pulumi_batchml.core.kube.inventory import Entry, Kind, Place
from pulumi_batchml.core.kube.objects import KeyPath
from pulumi_batchml.core.kube.shapes import METADATA, check_shape, required
from pulumi_batchml.core.model.gang import Gang
from pulumi_batchml.integrations.kinds.batch import read as batch
from pulumi_batchml.integrations.kinds.kubeflow.kind import MPI_V2
from pulumi_batchml.integrations.kinds.trainer import read as trainer

Reader = Callable[[Entry, Surroundings], Gang | None]

GANG_KINDS: Mapping[Kind, Reader] = {
    **{(kind.group, kind.kind): kind.read_among for kind in JOB_KINDS},
    ("jobset.x-k8s.io", "JobSet"): batch.read_jobset,
}
"""The kinds that exist to run gangs. Kubernetes' own are gangs only if they are marked so."""

_READERS: Mapping[Kind, Reader] = {
    **GANG_KINDS,
    ("batch", "Job"): batch.read_job,
    ("", "Pod"): batch.read_member,
    **{("apps", kind): batch.read_member for kind in ("Deployment", "StatefulSet", "ReplicaSet")},
}
# The kind that each makes, and where it keeps that job's spec.
_TIMERS: Mapping[Kind, tuple[str, KeyPath]] = {
    ("batch", "CronJob"): ("Job", ("spec", "jobTemplate", "spec")),
    ("batch.volcano.sh", "CronJob"): ("Job", ("spec", "jobTemplate", "spec")),
    ("ray.io", "RayCronJob"): ("RayJob", ("spec", "jobTemplate")),
    ("sparkoperator.k8s.io", "ScheduledSparkApplication"): (
        "SparkApplication",
        ("spec", "template"),
    ),
}
_METADATA = {"name": str, "generateName": str, "namespace": str, **METADATA}


@dataclass(frozen=True)
class Workloads:
    """The gangs of a cluster."""

    gangs: tuple[Gang, ...]
    runtimes: tuple[Gang, ...]
    """Trainer's runtimes, each as the job that it would make."""


def read_workloads(around: Surroundings) -> Workloads:
    """What cannot be read is left in the inventory's `unreadable`."""
    inventory = around.inventory
    gangs, runtimes = [], []
    for entry in inventory.entries:
        with inventory.reading(entry):
            if entry.kind in trainer.RUNTIME_KINDS:
                runtimes.append(trainer.read_runtime(entry, around))
            elif not _is_made_by_another(entry, around) and (gang := read_gang(entry, around)):
                gangs.append(gang)
    return Workloads(tuple(joined(gangs, inventory)), tuple(runtimes))


def read_gang(entry: Entry, around: Surroundings) -> Gang | None:
    if entry.kind in _TIMERS:
        entry = _timed_job(entry)
    if (reader := _READERS.get(entry.kind)) is None:
        return None
    if entry.kind in GANG_KINDS and not required(entry.value, ("metadata",), _METADATA).get(
        "generateName"
    ):
        required(entry.value, ("metadata", "name"), str)
    if entry.kind[1] == MPI_V2.kind and not entry.value["apiVersion"].endswith("/v1"):
        reader = MPI_V2.read_among
    return reader(entry, around)


def _is_made_by_another(entry: Entry, around: Surroundings) -> bool:
    """A dump of a cluster holds each job several times over: as itself, its Jobs and its Pods."""
    if entry.kind not in _READERS or entry.at("metadata", "ownerReferences") is None:
        return False
    for owner in check_shape(entry.value, ("metadata", "ownerReferences"), [dict]):
        kind = (str(owner.get("apiVersion")).rpartition("/")[0], str(owner.get("kind")))
        is_read = kind in _READERS or kind in _TIMERS
        if is_read and around.inventory.find(kind, str(owner.get("name")), entry.namespace):
            return True
    return False


@dataclass(frozen=True)
class _Within:
    outer: Place
    spec: KeyPath

    @property
    def file(self) -> str:
        return self.outer.file

    def line(self, path: KeyPath) -> int | None:
        return self.outer.line((*self.spec, *path[1:]) if path[:1] == ("spec",) else path)


def _timed_job(timer: Entry) -> Entry:
    kind, path = _TIMERS[timer.kind]
    job = timer.value | {"kind": kind, "spec": timer.at(*path)}
    place = _Within(timer.place, path) if timer.place else None
    return Entry(job, place, reference=timer.reference)
