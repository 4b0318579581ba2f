"""A pod that runs our code in the stock Python image, on the system nodes."""

from pulumi_batchml.kube.objects import Manifest
from pulumi_batchml.model import marks
from pulumi_batchml.spec.cluster import SystemNodesSpec
from pulumi_batchml.spec.controllers import GuardSpec

PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def stock_pod(spec: GuardSpec, nodes: SystemNodesSpec, container: Manifest) -> Manifest:
    lasting = {"matchExpressions": [{"key": marks.NODE_POOL, "operator": "DoesNotExist"}]}
    restricted = {
        "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": True,
        "capabilities": {"drop": ["ALL"]},
    }
    return {
        "priorityClassName": "system-cluster-critical",
        "nodeSelector": nodes.selector or None,
        "tolerations": nodes.tolerations or None,
        "affinity": {"nodeAffinity": {PREFERRED: [{"weight": 50, "preference": lasting}]}},
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": 65534,
            "runAsGroup": 65534,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [container | {"image": spec.image, "securityContext": restricted}],
    }
