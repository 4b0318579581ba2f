"""Each shipped stack, unchanged, from an account that has only what it says exists."""

from typing import NamedTuple

import pytest

from pulumi_batchml.core.kube.objects import label, manifest, name_of
from pulumi_batchml.sandbox.local_pods import is_ready
from tests.live.aws.cloud import empty_account, paid_as, stack
from tests.live.platform import patience
from tests.support import builders
from tests.support.iam import refused
from tests.support.waiting import becomes_true

pytestmark = [pytest.mark.live, pytest.mark.group("aws-stacks")]


class Gang(NamedTuple):
    team: str
    pool: str
    gpus: int
    instance_type: str
    paid_as: str
    efa_interfaces: int = 0


GANGS = {
    "dev": Gang("dev", "a10g", 4, "g5.12xlarge", "on-demand"),
    "staging": Gang("research", "a100", 8, "p4d.24xlarge", "on-demand", 4),
    "prod": Gang("research", "h100", 8, "p5.48xlarge", "cr-0123456789abcdef0", 32),
}
PODS = 3


def holdings(cloud):
    """What costs money, or would be in the way of the next `up`."""
    ec2, iam = cloud.client("ec2"), cloud.client("iam")
    lists = [
        (cloud.instances(), "InstanceId"),
        (ec2.describe_vpcs()["Vpcs"], "VpcId"),
        (ec2.describe_security_groups()["SecurityGroups"], "GroupId"),
        (ec2.describe_addresses()["Addresses"], "AllocationId"),
        (ec2.describe_placement_groups()["PlacementGroups"], "GroupName"),
        (ec2.describe_launch_templates()["LaunchTemplates"], "LaunchTemplateName"),
        (iam.list_roles()["Roles"], "RoleName"),
        (iam.list_instance_profiles()["InstanceProfiles"], "InstanceProfileName"),
        (cloud.client("logs").describe_log_groups()["logGroups"], "logGroupName"),
        (cloud.client("events").list_rules()["Rules"], "Name"),
    ]
    return {
        *(item[key] for items, key in lists for item in items),
        *cloud.client("eks").list_clusters()["clusters"],
        *cloud.client("sqs").list_queues().get("QueueUrls", ()),
    }


@pytest.mark.parametrize("name", GANGS)
def test_stack_lives_its_whole_life(name, tmp_path):
    shipped, gang = stack(name), GANGS[name]
    with empty_account(tmp_path) as cloud:
        cloud.engine.provide(shipped)
        before = holdings(cloud)
        preview = cloud.pulumi(shipped, "preview")
        assert preview.exit_code == 0, preview.output
        assert "could not check" not in preview.output
        assert holdings(cloud) == before

        cloud.up(shipped)
        assert cloud.instances(gang.pool, ever=True) == []
        # The local AWS has no calendar of support and no quotas, and an older API server.
        lacking = {"EKS support", "vCPU quotas", "version"}
        assert [one for one in cloud.doctor(shipped) if one["check"] not in lacking] == []
        if shipped.spec.cluster.mode == "create":
            assert_nodes_are_private_and_have_a_way_out(cloud, shipped.spec.cluster.name)
        job = cloud.submit(builders.pytorch_job(PODS, gpus=gang.gpus), gang.team, gang.pool)
        assert cloud.runs(job, PODS), cloud.state()
        bought = cloud.instances(gang.pool, ever=True)
        assert [(one["InstanceType"], paid_as(one)) for one in bought] == [gang[3:5]] * PODS
        for one in bought:
            kinds = [interface.get("InterfaceType") for interface in one["NetworkInterfaces"]]
            assert kinds.count("efa-only") == gang.efa_interfaces
        nodes = {pod["spec"]["nodeName"] for pod in cloud.cluster.pods(job)}
        assert nodes == {one["PrivateDnsName"] for one in bought}

        again = cloud.pulumi(shipped, "preview", "--expect-no-changes")
        assert again.exit_code == 0, again.output
        for claim in cloud.cluster.claims.all():
            holding = {c["type"] for c in claim["status"]["conditions"] if c["status"] == "True"}
            assert ("Initialized" in holding, "Drifted" in holding) == (True, False), name_of(claim)
            is_reserved = label(claim, "karpenter.sh/capacity-type") == "reserved"
            assert is_reserved == (gang.paid_as != "on-demand")

        policy = cloud.controller_policy()
        cloud.remove(job)
        assert len(cloud.instances(gang.pool)) == PODS  # It is for the destroy to end them.
        cloud.engine.destroy()
        assert holdings(cloud) == before

        calls = cloud.calls()
    # A message is deleted only if one of our rules has sent EC2's notice to the queue.
    made = {call["action"].partition(":")[2] for call in calls}
    assert {"CreateFleet", "TerminateInstances", "DeleteInstanceProfile", "DeleteMessage"} <= made
    assert [c for c in calls if c["error"] in ("AccessDenied", "UnauthorizedOperation")] == []
    assert refused(policy, calls) == []
    assert_each_statement_is_needed(policy, calls)


def assert_nodes_are_private_and_have_a_way_out(cloud, name):
    def tables(**wanted):
        filters = [{"Name": key, "Values": [value]} for key, value in wanted.items()]
        return ec2.describe_route_tables(Filters=filters)["RouteTables"]

    ec2, discovered = cloud.client("ec2"), {"Name": "tag:karpenter.sh/discovery", "Values": [name]}
    subnets = ec2.describe_subnets(Filters=[discovered])["Subnets"]
    assert subnets
    for subnet in subnets:
        main = {"association.main": "true", "vpc-id": subnet["VpcId"]}
        (table,) = tables(**{"association.subnet-id": subnet["SubnetId"]}) or tables(**main)
        (out,) = (r for r in table["Routes"] if r.get("DestinationCidrBlock") == "0.0.0.0/0")
        assert ("NatGatewayId" in out, subnet["MapPublicIpOnLaunch"]) == (True, False)


def assert_each_statement_is_needed(policy, calls):
    """Which also shows that the evaluation can refuse."""
    statements = policy["Statement"]
    for statement in statements:
        others = [one for one in statements if one is not statement]
        assert refused({"Statement": others}, calls), statement


def test_system_nodes_have_room_for_a_rolling_upgrade_of_volcano(safeguard, tmp_path):
    """Without the safeguard, dev has the two nodes of which the preview warns."""

    def schedulers():
        pods = cloud.api.list("v1", "Pod", "volcano-system")
        return {name_of(p): is_ready(p) for p in pods if label(p, "app") == "volcano-scheduler"}

    fewer = {} if safeguard else {"cluster": {"systemNodes": {"count": 2}}}
    with empty_account(tmp_path) as cloud:
        assert ("controllers-fit-system-nodes" in cloud.up(stack("dev", fewer)).output) != safeguard
        (old,) = schedulers()
        target = manifest("apps/v1", "Deployment", "volcano-scheduler", namespace="volcano-system")
        cloud.api.patch(target, {"spec": {"template": {"metadata": {"labels": {"new": "yes"}}}}})
        assert becomes_true(lambda: old not in schedulers(), patience(safeguard)) == safeguard
        assert sorted(schedulers().values()) == ([True] if safeguard else [False, True])
