"""A stack that finds much in its account, and names all of it."""

import pytest

from pulumi_batchml.sandbox.aws.account import caller_role
from tests.live.aws.cloud import REGION, empty_account, paid_as, stack
from tests.support import builders

pytestmark = pytest.mark.live

SUBNETS, GROUP, EFA_GROUP = ["subnet-0a1", "subnet-0a2"], "sg-0a1", "sg-0efa"


def test_deployer_is_let_in_by_the_stacks_own_access_entry(tmp_path):
    """Someone else has made the cluster, so no login works until that entry exists."""
    patch = {"cluster": {"admins": [caller_role(REGION)]}, "operators": []}
    with empty_account(tmp_path) as cloud:
        cloud.engine.provide(guest := stack("staging", patch))
        assert not cloud.account.control("is-admitted", cluster="ml-staging", region=REGION)
        cloud.up(guest)
        assert cloud.api.get("karpenter.sh/v1", "NodePool", "a100")
        cloud.engine.destroy()
        assert cloud.api.get("v1", "Namespace", "batchml-system") is None


def test_controllers_ids_and_another_stack_are_made_first(tmp_path):
    cluster = {
        "kubernetesVersion": "1.36",
        "identity": "irsa",
        "subnets": SUBNETS,
        "securityGroups": [GROUP],
        "efaSecurityGroup": EFA_GROUP,
        "fromStack": {"name": "acme/eks/staging", "kubeconfig": "access", "nodeRole": "role"},
    }
    patch = {
        "cluster": cluster,
        "karpenter": {"mode": "existing", "version": "1.14.1"},
        "scheduler": {"mode": "existing"},
        "operators": [{"name": "training", "mode": "existing"}],
        "devicePlugins": "existing",
        "pools": {"a100": {"placementGroup": "racks", "reservation": "cr-0a100"}},
    }
    with empty_account(tmp_path) as cloud:
        cloud.up(stack("staging", patch))
        assert cloud.runs(cloud.submit(builders.pytorch_job(2), "research", "a100"), 2), (
            cloud.state()
        )
        (group,) = cloud.client("ec2").describe_placement_groups()["PlacementGroups"]
        for one in cloud.instances("a100"):
            assert (paid_as(one), one["SubnetId"]) == ("cr-0a100", SUBNETS[0])
            assert {own["GroupId"] for own in one["SecurityGroups"]} == {GROUP, EFA_GROUP}
            assert one["Placement"]["GroupId"] == group["GroupId"]
        assert len(cloud.instances("a100")) == 2
