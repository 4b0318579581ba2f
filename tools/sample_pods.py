"""The bulk that real pods, jobs and nodes have, and that the reconciler must read."""

from typing import Any

from pulumi_batchml.core.kube.objects import Manifest, manifest, name_of
from pulumi_batchml.core.kube.placement import HOSTNAME, ZONE
from pulumi_batchml.core.model import labels

_THEN = "2026-01-01T00:00:00Z"


def _conditions(*names: str) -> list[Manifest]:
    return [{"type": name, "status": "True", "lastTransitionTime": _THEN} for name in names]


def _managed(**sections: Any) -> list[Manifest]:
    def fields(value: Any) -> Manifest:
        if isinstance(value, list):
            named = (one for one in value if isinstance(one, dict))
            return {f'k:{{"name":"{next(iter(o.values()))}"}}': fields(o) for o in named}
        inner = value.items() if isinstance(value, dict) else ()
        return {".": {}, **{f"f:{key}": fields(one) for key, one in inner}} if inner else {}

    header = {"operation": "Update", "apiVersion": "v1", "time": _THEN, "fieldsType": "FieldsV1"}
    return [{"manager": k, **header, "fieldsV1": fields({k: v})} for k, v in sections.items()]


_VOLUMES = ("shm", "datasets", "checkpoints", "kube-api-access", "aws-iam-token")
_CONTAINER = {
    "image": "registry.example.com/research/trainer:2026.01.01-cuda12.8-torch2.7",
    "command": ["torchrun", "--nproc-per-node=8", "train.py", "--config=/datasets/run.yaml"],
    "env": [
        {"name": f"TRAINING_SETTING_{n}", "value": f"a-value-of-some-length-{n}"} for n in range(28)
    ],
    "volumeMounts": [{"name": name, "mountPath": f"/mnt/{name}"} for name in _VOLUMES],
    "terminationMessagePath": "/dev/termination-log",
    "imagePullPolicy": "IfNotPresent",
}
_SPEC = {
    "volumes": [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in _VOLUMES],
    "tolerations": [labels.TOLERATION] * 4,
    "restartPolicy": "OnFailure",
    "terminationGracePeriodSeconds": 30,
    "serviceAccountName": labels.JOBS_ACCOUNT,
}
_STATUS = {
    "conditions": _conditions("Initialized", "Ready", "ContainersReady", "PodScheduled"),
    "containerStatuses": [
        {"name": "pytorch", "imageID": "sha256:" + "0" * 64, **_CONTAINER} | {"env": None}
    ],
}
_POD_FIELDS = _managed(spec=_SPEC | {"containers": [_CONTAINER]}, status=_STATUS)
_NODE_STATUS = {
    "conditions": _conditions("Ready", "KernelReady", "NetworkingReady", "StorageReady"),
    "images": [{"names": [f"registry.example.com/image-{n}@sha256:{'0' * 64}"]} for n in range(40)],
}
_NODE_FIELDS = _managed(status=_NODE_STATUS)
_NODE_LABELS = {f"karpenter.k8s.aws/instance-fact-{n}": "a-value" for n in range(30)}


def full_pod(pod: Manifest) -> Manifest:
    job = pod["metadata"]["ownerReferences"][0]["name"]
    marks = {"job-name": job, "operator-name": "pytorchjob-controller", "replica-type": "worker"}
    own = pod["metadata"]["labels"] | {f"training.kubeflow.org/{k}": v for k, v in marks.items()}
    containers = [_CONTAINER | container for container in pod["spec"]["containers"]]
    return pod | {
        "metadata": pod["metadata"] | {"labels": own, "managedFields": _POD_FIELDS},
        "spec": _SPEC | pod["spec"] | {"containers": containers},
        "status": _STATUS | pod["status"],
    }


def job_spec(pool: str) -> Manifest:
    pod = _SPEC | {"containers": [_CONTAINER], "nodeSelector": {labels.POOL: pool}}
    return {"pytorchReplicaSpecs": {"Worker": {"template": {"spec": pod}}}}


def node_and_claim(name: str, pool: str) -> tuple[Manifest, Manifest]:
    own = {labels.POOL: pool, labels.NODE_POOL: pool, labels.CAPACITY_TYPE: "on-demand"}
    own |= {HOSTNAME: name, ZONE: "us-west-2a", **_NODE_LABELS}
    node = manifest("v1", "Node", name, labels=own, spec={})
    node["metadata"]["managedFields"], node["status"] = _NODE_FIELDS, _NODE_STATUS
    stages = _conditions("Launched", "Registered", "Initialized", "ConsistentStateFound", "Ready")
    status = {"nodeName": name_of(node), "conditions": stages}
    return node, manifest("karpenter.sh/v1", "NodeClaim", name, labels=own, status=status)
