"""The AWS provider's default tags, for the machines that it does not launch itself."""

import json

import pulumi

from pulumi_batchml.components.base import ANY_AWS_TYPE
from pulumi_batchml.components.late_values import call_now
from pulumi_batchml.components.node_class_precondition import is_node_class
from pulumi_batchml.core.kube.objects import dig
from pulumi_batchml.core.model.plan import AwsResource, Item, Plan
from pulumi_batchml.plan.render.tags import tagged


def with_default_tags(plan: Plan, owner: pulumi.Resource) -> Plan:
    if not any(map(_launches, plan.items())):
        return plan
    pairs = zip(plan.items(), tagged(plan, _default_tags(owner)).items(), strict=True)
    # The provider tags the rest.
    changed = {id(item): new for item, new in pairs if _launches(item)}
    return plan.changed(lambda item: changed.get(id(item), item))


def _launches(item: Item) -> bool:
    is_template = isinstance(item, AwsResource) and item.type == "ec2.LaunchTemplate"
    return is_template or is_node_class(item)


def _default_tags(owner: pulumi.Resource) -> dict[str, str]:
    if owner.get_provider(ANY_AWS_TYPE) is None:
        setting = pulumi.Config("aws").get_object("defaultTags")
    else:  # The stack's config does not apply to an explicit provider.
        setting = call_now("getDefaultTags", {}, owner)
    tags = dig(setting, "tags") or {}
    # YAML reads some values as numbers or booleans.
    return {key: text if isinstance(text, str) else json.dumps(text) for key, text in tags.items()}
