import importlib
import inspect
import json
import re

import pytest
import yaml

from pulumi_batchml.core.kube.objects import merge_patch
from pulumi_batchml.errors import InputError
from pulumi_batchml.plan.aws.karpenter_policy import controller_policy
from pulumi_batchml.plan.render.platform import render_platform
from pulumi_batchml.plan.render.tags import tagged
from pulumi_batchml.spec.parse import parse_platform
from pulumi_batchml.spec.tags import is_refused_by_karpenter
from tests.support import upstream
from tests.support.builders import spec
from tests.support.stacks import stack_config

TAGS = {"cost-centre": "0123", "Owner": "Équipe ML", "empty": ""}


def new_cluster(identity="podIdentity", **keys):
    cluster = {"identity": identity, "admins": ["arn:aws:iam::111122223333:role/admin"]}
    config = merge_patch(stack_config("prod"), {"cluster": cluster, **keys})
    return render_platform(parse_platform(config, None), {})


def node_tags(plan):
    classes = [obj for obj in plan.objects() if obj["kind"] == "EC2NodeClass"]
    return {obj["metadata"]["name"]: obj["spec"].get("tags") for obj in classes}


def takes_tags(kind):
    module, name = kind.split(".")
    arguments = getattr(importlib.import_module(f"pulumi_aws.{module}"), f"{name}Args")
    return "tags" in inspect.signature(arguments.__init__).parameters


@pytest.mark.parametrize("identity", ["podIdentity", "irsa"])
def test_tags_reach_just_the_resources_that_the_sdk_lets_have_them(identity):
    resources = new_cluster(identity, tags=TAGS).aws_resources()
    assert {"eks.Addon", "eks.AccessEntry"} <= {one.type for one in resources}
    for one in resources:
        has_them = TAGS.items() <= one.inputs.get("tags", {}).items()
        assert has_them == takes_tags(one.type), one.type


def test_tags_reach_the_system_nodes_with_their_volumes_and_interfaces():
    resources = new_cluster(tags=TAGS).aws_resources()
    (template,) = (one for one in resources if one.type == "ec2.LaunchTemplate")
    by_type = {one["resourceType"]: one["tags"] for one in template.inputs["tagSpecifications"]}
    assert by_type["volume"] == by_type["network-interface"] == TAGS
    assert by_type["instance"].keys() == {*TAGS, "Name", "batchml.io/cluster"}


def test_tags_reach_every_pool_and_its_helpers_and_overrides_win():
    overrides = {"EC2NodeClass/h100": {"spec": {"tags": {"cost-centre": "7", "Owner": ""}}}}
    assert node_tags(render_platform(spec({"tags": TAGS, "overrides": overrides}), {})) == {
        "h100": {"cost-centre": "7", "empty": ""},
        "h100-helpers": TAGS,
        "cpu": TAGS,
    }


def test_no_tags_change_nothing():
    plan = new_cluster()
    assert tagged(plan, {}) is plan
    assert not any(node_tags(plan).values())


def test_default_tags_lose_to_an_items_own_and_spare_karpenter_its_keys():
    defaults = {"Owner": "x", "kubernetes.io/cluster/other": "shared", "env": "prod"}
    plan = tagged(new_cluster(tags=TAGS), defaults)
    assert all(tags == TAGS | {"env": "prod"} for tags in node_tags(plan).values())
    (vpc,) = (one for one in plan.aws_resources() if one.type == "ec2.Vpc")
    assert (defaults | TAGS).items() <= vpc.inputs["tags"].items()


def test_the_keys_that_karpenters_crd_refuses_are_known():
    file = upstream.crd_file("karpenter", "ec2nodeclasses")
    (version,) = yaml.load(file.read_text(), yaml.CSafeLoader)["spec"]["versions"]
    tags = version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["tags"]
    keys = [re.search("'(.*)'", one["rule"])[1] for one in tags["x-kubernetes-validations"]]
    assert len(keys) == 6
    assert all(map(is_refused_by_karpenter, keys))


def test_karpenter_may_give_any_tag_to_what_it_creates():
    """Only later tagging is held to a list of keys, and it sends none of the node class's."""
    policy = json.loads(controller_policy("ml", "aws", "us-west-2", "1", ["role"], "queue"))
    (limited,) = (one for one in policy["Statement"] if "aws:TagKeys" in json.dumps(one))
    assert "aws:ResourceTag/karpenter.sh/nodepool" in limited["Condition"]["StringLike"]
    assert sum("ec2:CreateAction" in json.dumps(one) for one in policy["Statement"]) == 1


@pytest.mark.parametrize(
    ("tags", "said"),
    [
        ({"AWS:x": "y"}, "tags.AWS:x: AWS keeps"),
        ({"karpenter.sh/nodepool": "y"}, "Karpenter keeps"),
        ({"kubernetes.io/cluster/ml": "owned"}, "Karpenter keeps"),
        ({"Name": "y"}, "the platform keeps"),
        ({"batchml.io/cluster": "y"}, "the platform keeps"),
        ({"karpenter.sh/discovery": "y"}, "the platform keeps"),
        ({"": "y"}, "a key is empty"),
        ({"k" * 129: "y"}, "shorten it to 128"),
        ({"k": "v" * 257}, "shorten it to 256"),
        ({"team": "R&D"}, "refuses '&' in a tag's value"),
        ({"a,b": "c"}, "refuses ',' in a tag's key"),
        ({"team": "a", "Team": "b"}, "IAM ignores case"),
        ({f"k{n}": "v" for n in range(41)}, "keep 40 or fewer"),
        (yaml.safe_load("centre: 0123"), "put it in quotes"),
        (yaml.safe_load("billed: yes"), "put it in quotes"),
        (yaml.safe_load("7: x"), "did not read the key as text"),
        (["a=b"], "is not a mapping"),
    ],
)
def test_tags_that_something_would_refuse_are_refused_at_once(tags, said):
    with pytest.raises(InputError, match=re.escape(said)):
        spec({"tags": tags})
