"""The real engine's state of a new cluster's network, on moto, and updates that would lose it."""

import json

import boto3
import pytest

from tests.aws.test_provider import Project
from tests.support.stacks import NO_OPERATOR, stack_config

pytestmark = pytest.mark.live

UP = ("up", "--yes", "--skip-preview")

# It ends after the cluster's first two stages, since moto alone has no node image or Kubernetes.
PROGRAM = """
import contextlib
from dataclasses import replace

import pulumi
from pulumi_batchml import run_stack
from pulumi_batchml.components import platform

def register(self, part, opts, whole=platform.BatchPlatform._register):
    whole(self, replace(part, stages=part.stages[:2]), opts)
    raise StopIteration

platform.BatchPlatform._register = register
platform.account_is_ready = lambda *_: pulumi.Output.from_input(None)
with contextlib.suppress(StopIteration):
    run_stack()
"""


def test_only_an_update_that_asks_for_it_replaces_the_network(tmp_path, moto, moto_server):
    project = Project(tmp_path, moto_server)
    project.write(PROGRAM)

    def configure(cluster, region="us-west-2"):
        platform = stack_config("dev", NO_OPERATOR, {"teams": {"research": None}})
        platform["cluster"] |= cluster
        project.configure({"batchml:platform": platform, "aws:region": region})

    def in_aws():
        vpcs = boto3.client("ec2").describe_vpcs()["Vpcs"]
        return {vpc["VpcId"]: (vpc["CidrBlock"], vpc["Tags"]) for vpc in vpcs if vpc.get("Tags")}

    configure({})
    assert "could not" not in project.pulumi(*UP)
    first = in_aws()
    assert len(first) == 1

    moved = {"network": {"cidr": "10.9.0.0/16"}}
    for cluster, region, command, message in [
        ({"name": "new"}, "us-west-2", UP, "cluster.name is deployed as ml-dev"),
        (moved, "us-west-2", ["preview"], "cidr is deployed as 10.10.0.0/16"),
        ({}, "us-east-2", UP, "aws:region is deployed as us-west-2"),
    ]:
        configure(cluster, region)
        result = project.run(command)
        assert result.exit_code != 0
        assert message in result.output
        assert "Traceback" not in result.output
        assert in_aws() == first

    configure({"name": "new", "replace": "ml-dev"})
    project.pulumi(*UP)
    ((vpc, (_, tags)),) = in_aws().items()
    assert vpc not in first
    assert "new-vpc" in json.dumps(tags)

    configure({"name": "newer", "replace": "ml-dev"})
    assert "set cluster.replace to new;" in project.run(UP).output
    project.pulumi("destroy", "--yes", "--skip-preview")
    assert in_aws() == {}
