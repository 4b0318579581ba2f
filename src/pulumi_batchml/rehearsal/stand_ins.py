"""Objects that a job's pods cannot be made or placed without, and that the stack does not make.

ConfigMaps and Secrets need none: only a kubelet reads them.
"""

from collections.abc import Iterator

from pulumi_batchml.core.kube.api import KubeApi
from pulumi_batchml.core.kube.objects import RBAC, Manifest, dig, manifest
from pulumi_batchml.rehearsal.jobs import Job
from pulumi_batchml.sandbox.traits import traits_of

_SIZE = {"storage": "1Gi"}


def missing_for(job: Job, api: KubeApi) -> Iterator[list[Manifest]]:
    """Each object that the job names and the cluster lacks, followed by what that needs."""
    for objects in _named_by(job):
        named = objects[0]
        where = (named["metadata"]["name"], named["metadata"].get("namespace"))
        if api.get(named["apiVersion"], named["kind"], *where) is None:
            yield objects


def _named_by(job: Job) -> Iterator[list[Manifest]]:
    own = traits_of(job.manifest).outside_templates(job.manifest)
    pods = [role.pod_spec for role in job.gang.roles]
    for volume in (volume for holder in (own, *pods) for volume in holder.get("volumes") or ()):
        if name := dig(volume, "persistentVolumeClaim", "claimName"):
            yield _claim(name, job.team)
    for pod in pods:
        if name := pod.get("runtimeClassName"):
            yield [manifest("node.k8s.io/v1", "RuntimeClass", name, handler="runc")]
    for pod in (*pods, own):
        if name := pod.get("serviceAccountName") or pod.get("serviceAccount"):
            yield _account(name, job.team)


def _claim(name: str, team: str) -> list[Manifest]:
    volume = f"stand-in.{team}.{name}"
    shared = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
    claim = shared | {"volumeName": volume, "resources": {"requests": _SIZE}}
    source = shared | {
        "capacity": _SIZE,
        "claimRef": {"namespace": team, "name": name},
        "csi": {"driver": "efs.csi.aws.com", "volumeHandle": volume},
    }
    return [
        manifest("v1", "PersistentVolumeClaim", name, namespace=team, spec=claim),
        manifest("v1", "PersistentVolume", volume, spec=source),
    ]


def _account(name: str, team: str) -> list[Manifest]:
    """It may make pods, as that of a job's driver must."""
    binding = manifest(
        f"{RBAC}/v1",
        "RoleBinding",
        f"stand-in.{name}",
        namespace=team,
        roleRef={"apiGroup": RBAC, "kind": "ClusterRole", "name": "edit"},
        subjects=[{"kind": "ServiceAccount", "name": name, "namespace": team}],
    )
    return [manifest("v1", "ServiceAccount", name, namespace=team), binding]
