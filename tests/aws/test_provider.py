"""What the components register, before the real Terraform AWS provider and moto."""

import json

import boto3
import pytest

from tests.support.stacks import EVERY_OPTION, deployed
from tests.support.terraform import Tofu

pytestmark = pytest.mark.live

# Its clusters also have no security group to tag.
NOT_IN_MOTO = (
    "Tag",
    "AccessEntry",
    "AccessPolicyAssociation",
    "Addon",
    "PlacementGroup",
    "PodIdentityAssociation",
)


@pytest.fixture(scope="module")
def tofu(tmp_path_factory, moto_server):
    return Tofu(tmp_path_factory.mktemp("tofu"), moto_server)


@pytest.mark.parametrize(
    ("stack", "patch"),
    [("prod", None), ("staging", None), ("prod", EVERY_OPTION)],
    ids=["prod", "staging", "options"],
)
def test_provider_accepts_every_resource(tofu, stack, patch):
    count = tofu.write(deployed(stack, patch))
    result = tofu.run("plan")
    assert result.returncode == 0, result.stderr
    assert f"Plan: {count} to add" in result.stdout
    assert "Warning: " not in result.stdout


def test_provider_refuses_a_wrong_value_and_a_wrong_key(tofu):
    wrong = {"Aws/cluster-role": {"namePrefix": "x" * 39}, "Aws/vpc": {"cidrBlok": "x"}}
    tofu.write(deployed("prod", {"overrides": wrong}))
    errors = tofu.run("plan").stderr
    assert "cidrBlok" in errors
    assert "name_prefix" in errors


def test_prod_applies_to_moto_and_leaves_nothing_behind(tofu, moto):
    count = tofu.write(deployed("prod", cloud=tofu.linking_cloud()), NOT_IN_MOTO)
    result = tofu.run("apply", "-auto-approve", "-parallelism=50")
    assert f"{count} added" in result.stdout, result.stderr

    ec2, events, iam = map(boto3.client, ("ec2", "events", "iam"))
    discovered = [{"Name": "tag:karpenter.sh/discovery", "Values": ["ml-prod"]}]
    subnets = ec2.describe_subnets(Filters=discovered)["Subnets"]
    assert len(subnets) == 3
    for subnet in subnets:
        joined = [{"Name": "association.subnet-id", "Values": [subnet["SubnetId"]]}]
        main = [
            {"Name": "association.main", "Values": ["true"]},
            {"Name": "vpc-id", "Values": [subnet["VpcId"]]},
        ]
        tables = (ec2.describe_route_tables(Filters=one)["RouteTables"] for one in (joined, main))
        (table,) = next(filter(None, tables))
        (out,) = (r for r in table["Routes"] if r.get("DestinationCidrBlock") == "0.0.0.0/0")
        assert "NatGatewayId" in out
        assert not subnet["MapPublicIpOnLaunch"]
    rules = events.list_rules()["Rules"]
    targets = {
        t["Arn"] for r in rules for t in events.list_targets_by_rule(Rule=r["Name"])["Targets"]
    }
    assert (len(rules), len(targets)) == (5, 1)
    (role,) = (
        r for r in iam.list_roles()["Roles"] if r["RoleName"].startswith("ml-prod-karpenter")
    )
    policy = iam.get_role_policy(RoleName=role["RoleName"], PolicyName="batchml")["PolicyDocument"]
    assert targets.pop() in json.dumps(policy)

    result = tofu.run("destroy", "-auto-approve", "-parallelism=50", "-refresh=false")
    assert f"{count} destroyed" in result.stdout, result.stderr
    assert [vpc for vpc in ec2.describe_vpcs()["Vpcs"] if not vpc["IsDefault"]] == []
