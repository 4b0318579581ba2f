"""Tags on all that a Plan makes in AWS, itself or through Karpenter."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.core.model.plan import AwsResource, Item, Plan
from pulumi_batchml.spec.tags import is_refused_by_karpenter

# Every other type that a Plan holds takes tags.
UNTAGGABLE = frozenset(
    {
        "cloudwatch.EventTarget",
        "ec2.MainRouteTableAssociation",
        "ec2.Route",
        "ec2.RouteTableAssociation",
        "ec2.Tag",
        "eks.AccessPolicyAssociation",
        "iam.RolePolicy",
        "iam.RolePolicyAttachment",
        "sqs.QueuePolicy",
    }
)
_LAUNCHED = ("instance", "volume", "network-interface")


def tagged(plan: Plan, tags: Mapping[str, str]) -> Plan:
    """Tags that an item already has win."""
    if not tags:
        return plan
    of_nodes = {key: value for key, value in tags.items() if not is_refused_by_karpenter(key)}

    def change(item: Item) -> Item:
        if isinstance(item, AwsResource) and item.type not in UNTAGGABLE:
            inputs = _with_tags(item.inputs, tags)
            if item.type == "ec2.LaunchTemplate":
                inputs["tagSpecifications"] = _at_launch(inputs.get("tagSpecifications", ()), tags)
            return replace(item, inputs=inputs)
        if isinstance(item, dict) and item["kind"] == "EC2NodeClass" and of_nodes:
            return item | {"spec": _with_tags(item["spec"], of_nodes)}
        return item

    return plan.changed(change)


def _with_tags(holder: Mapping[str, object], tags: Mapping[str, str]) -> Manifest:
    own: Manifest = dict(holder)
    return own | {"tags": {**tags, **(own.get("tags") or {})}}


def _at_launch(specifications: Sequence[Manifest], tags: Mapping[str, str]) -> list[Manifest]:
    """A launch template's own tags reach nothing that it launches."""
    by_type = {kind: {"resourceType": kind} for kind in _LAUNCHED}
    by_type |= {one["resourceType"]: one for one in specifications}
    return [_with_tags(one, tags) for one in by_type.values()]
