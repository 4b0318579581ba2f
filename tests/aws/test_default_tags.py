"""The AWS provider's default tags, on the machines that it does not launch itself."""

import json

import pulumi
import pytest

from pulumi_batchml import GangPool, PoolSpec
from tests.support.mocks import Cloud, Recorder
from tests.support.stacks import deployed

TAGS = {"team": "ml", "centre": "42"}


@pytest.fixture
def configured(monkeypatch):
    tags = {"team": "ml", "centre": 42, "kubernetes.io/cluster/other": "owned"}
    monkeypatch.setenv("PULUMI_CONFIG", json.dumps({"aws:defaultTags": json.dumps({"tags": tags})}))


def class_tags(made):
    return {name: one["spec"].get("tags") for name, one in made.of("EC2NodeClass").items()}


def test_they_reach_every_node_class_and_what_the_system_nodes_launch(configured):
    made = deployed("prod", {"tags": {"team": "ours"}})
    wanted = TAGS | {"team": "ours"}
    assert "h100-helpers" in class_tags(made)
    assert all(tags == wanted for tags in class_tags(made).values())
    launched = made.of("LaunchTemplate")["system-template"]["tagSpecifications"]
    assert {one["resourceType"] for one in launched} == {"instance", "volume", "network-interface"}
    assert all(wanted.items() <= one["tags"].items() for one in launched)
    assert "centre" not in made.of("Vpc")["vpc"]["tags"]


def test_a_lone_pool_gets_them(configured):
    pool = PoolSpec(instance_types=["g5.xlarge"], max_nodes=1, ami="al2023@v20260724")
    made = Recorder().run(lambda: GangPool("a10", pool, cluster_name="ml", node_role="node"))
    assert class_tags(made) == {"a10": TAGS, "a10-helpers": TAGS}


def test_an_explicit_provider_has_its_own(configured):
    class Tagging(Cloud):
        def call(self, args):
            is_asked = args.token.endswith("getDefaultTags") and "theirs" in args.provider
            return {"tags": {"owner": "theirs"}} if is_asked else super().call(args)

    def arguments():
        provider = pulumi.ProviderResource("aws", "theirs")
        return {"opts": pulumi.ResourceOptions(providers=[provider])}

    made = deployed("dev", {"tags": None}, arguments, cloud=Tagging)
    assert set(map(json.dumps, class_tags(made).values())) == {'{"owner": "theirs"}'}


def test_without_them_nothing_is_added():
    made = deployed("dev", {"tags": None})
    assert set(class_tags(made).values()) == {None}
    assert len(made.of("LaunchTemplate")["system-template"]["tagSpecifications"]) == 1
    assert "getDefaultTags" not in made.calls
