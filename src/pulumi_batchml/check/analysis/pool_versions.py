"""Karpenter's older APIs, read as v1."""

from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import Manifest, dig, merge_patch
from pulumi_batchml.core.kube.shapes import EFFECTS, EXPRESSIONS, METADATA, check_shape, required

POOL_KINDS = (("karpenter.sh", "NodePool"), ("karpenter.sh", "Provisioner"))
NODE_CLASS_KINDS = (("karpenter.k8s.aws", "EC2NodeClass"), ("karpenter.k8s.aws", "AWSNodeTemplate"))

_POLICIES = ("WhenEmpty", "WhenEmptyOrUnderutilized", "Balanced", "WhenUnderutilized")
_REASONS = ("Empty", "Underutilized", "Drifted")
_NODE = {
    "requirements": EXPRESSIONS,
    "taints": [{"key": str, "effect": EFFECTS}],
    "nodeClassRef": {"name": str},
}
_SHAPE = {
    "template": {"metadata": METADATA, "spec": _NODE},
    "disruption": {"consolidationPolicy": _POLICIES, "budgets": [{"reasons": [_REASONS]}]},
    "limits": dict,
    "weight": int,
    "replicas": int,
}


def pool_spec(entry: Entry) -> Manifest:
    if entry.kind[1] == "Provisioner":
        shape = {**_NODE, "labels": dict, "weight": int, "providerRef": {"name": str}}
        return _from_provisioner(check_shape(entry.value, ("spec",), shape) or {})
    spec: Manifest = required(entry.value, ("spec",), _SHAPE)
    if not entry.value["apiVersion"].endswith("/v1beta1"):
        return spec
    moved = {"expireAfter": dig(spec, "disruption", "expireAfter")}
    upgraded: Manifest = merge_patch(spec, {"template": {"spec": moved}})
    return upgraded


def _from_provisioner(spec: Manifest) -> Manifest:
    def duration(key: str) -> str:
        return "Never" if spec.get(key) is None else f"{spec[key]}s"

    disruption = {
        "consolidationPolicy": "WhenEmpty",
        "consolidateAfter": duration("ttlSecondsAfterEmpty"),
    }
    if dig(spec, "consolidation", "enabled"):
        disruption = {"consolidationPolicy": "WhenUnderutilized"}
    requirements = spec.get("requirements") or []
    on_demand = {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]}
    if all(requirement["key"] != on_demand["key"] for requirement in requirements):
        requirements = [*requirements, on_demand]
    node = {
        "requirements": requirements,
        "taints": spec.get("taints"),
        "nodeClassRef": spec.get("providerRef"),
        "kubelet": spec.get("kubeletConfiguration"),
        "expireAfter": duration("ttlSecondsUntilExpired"),
    }
    return {
        "template": {"metadata": {"labels": spec.get("labels")}, "spec": node},
        "limits": dig(spec, "limits", "resources"),
        "weight": spec.get("weight"),
        "disruption": disruption,
    }
