"""The policies that the components really register."""

import fnmatch
import json

import pytest
from cfnlint.api import lint
from cfnlint.config import ManualArgs

from pulumi_batchml import BucketSpec, Karpenter, TeamSpec
from pulumi_batchml.errors import InputError
from pulumi_batchml.plan.aws.buckets import bucket_policy
from pulumi_batchml.plan.render.platform import render_platform
from tests.support.builders import spec
from tests.support.mocks import ISSUER, Recorder
from tests.support.stacks import EVERY_OPTION, LONGEST_NAME, deployed, prod

# From the CloudFormation template of Karpenter 1.14.1's guide, less zonal shift, which is off.
REQUIRED = {
    "ec2": """RunInstances CreateFleet CreateLaunchTemplate CreateTags TerminateInstances
        DeleteLaunchTemplate DescribeCapacityReservations DescribeImages DescribeInstances
        DescribeInstanceStatus DescribeInstanceTypeOfferings DescribeInstanceTypes
        DescribeLaunchTemplates DescribePlacementGroups DescribeSecurityGroups
        DescribeSpotPriceHistory DescribeSubnets""",
    "iam": """PassRole CreateInstanceProfile TagInstanceProfile AddRoleToInstanceProfile
        RemoveRoleFromInstanceProfile DeleteInstanceProfile GetInstanceProfile
        ListInstanceProfiles""",
    "sqs": "DeleteMessage GetQueueUrl ReceiveMessage",
    "eks": "DescribeCluster",
    "ssm": "GetParameter",
    "pricing": "GetProducts",
}


def complaints(policies):
    """cfn-lint's, which knows each action and the resources that it takes."""
    resources = {}
    for number, ((name, field), policy) in enumerate(policies.items()):
        if field == "assumeRolePolicy":
            kind, properties = "IAM::Role", {"AssumeRolePolicyDocument": policy}
        elif name.startswith("interruptions"):
            kind, properties = "SQS::QueuePolicy", {"Queues": ["q"], "PolicyDocument": policy}
        else:
            named = {"PolicyName": f"p{number}", "Roles": ["r"]}
            kind, properties = "IAM::Policy", named | {"PolicyDocument": policy}
        resources[f"R{number}"] = {"Type": f"AWS::{kind}", "Properties": properties}
    # I3510 compares each action with its resources.
    checks = ManualArgs(include_checks=["I3510"], include_experimental=True)
    return [match.message for match in lint(json.dumps({"Resources": resources}), config=checks)]


def allows(policy, action, arn):
    return any(
        action in one["Action"] and any(fnmatch.fnmatchcase(arn, p) for p in one["Resource"])
        for one in policy["Statement"]
    )


@pytest.mark.parametrize("patch", [None, EVERY_OPTION], ids=["podIdentity", "irsa"])
def test_linter_passes_every_policy(patch):
    policies = deployed("prod", patch).policies()
    assert len(policies) >= 12
    assert complaints(policies) == []


def test_linter_can_fail():
    def of(action, resource):
        statement = {"Effect": "Allow", "Action": action, "Resource": resource}
        return complaints({("x", "policy"): {"Version": "2012-10-17", "Statement": [statement]}})

    assert of("s3:GetObjec", "*")
    assert of("sqs:DeleteMessage", "arn:aws:s3:::bucket")


def test_controller_has_the_actions_that_karpenter_requires_and_no_others():
    policy = prod().policies()["karpenter-policy", "policy"]
    granted = {action for statement in policy["Statement"] for action in statement["Action"]}
    assert granted == {f"{s}:{name}" for s, names in REQUIRED.items() for name in names.split()}


def test_controller_changes_only_what_is_its_clusters():
    made = prod()
    statements = made.policies()["karpenter-policy", "policy"]["Statement"]
    for one in statements:
        if any(
            word in action
            for action in one["Action"]
            for word in ("Terminate", "DeleteLa", "Tag", "Profile")
        ):
            is_read = all(":Get" in action or ":List" in action for action in one["Action"])
            assert is_read or "kubernetes.io/cluster/ml-prod" in json.dumps(one["Condition"])
    (passing,) = (one for one in statements if one["Action"] == ["iam:PassRole"])
    assert passing["Resource"] == [made.of("AccessEntry")["node-access"]["principalArn"]]


def test_a_role_trusts_one_service_account_of_one_cluster():
    (by_agent,) = prod().policies()["team-vision-role", "assumeRolePolicy"]["Statement"]
    assert list(by_agent["Condition"]["StringEquals"].values()) == [
        "ml-prod",
        "vision",
        "batchml-jobs",
    ]

    made = deployed("staging", {"cluster": {"identity": "irsa"}})
    (by_token,) = made.policies()["karpenter-role", "assumeRolePolicy"]["Statement"]
    claims = by_token["Condition"]["StringEquals"]
    assert claims[f"{ISSUER}:sub"] == "system:serviceaccount:kube-system:karpenter"
    assert made.of("PodIdentityAssociation") == made.of("OpenIdConnectProvider") == {}
    accounts = (
        made.of("Release")["karpenter"]["values"]["serviceAccount"],
        made.inputs["ServiceAccount", "ml-vision:batchml-jobs"]["metadata"],
    )
    roles = [account["annotations"]["eks.amazonaws.com/role-arn"] for account in accounts]
    assert ["karpenter" in roles[0], "team-vision" in roles[1]] == [True, True]


@pytest.mark.parametrize("identity", ["podIdentity", "irsa"])
def test_longest_names_stay_within_limits_and_apart(identity):
    def names(cluster):
        patch = EVERY_OPTION | {"cluster": {"name": cluster, "identity": identity}}
        made = deployed("prod", patch, partition="aws-us-gov", region="us-gov-west-1")
        for (_, field), policy in made.policies().items():
            size = len(json.dumps(policy, separators=(",", ":")))
            assert size <= (2048 if field == "assumeRolePolicy" else 10_240)
        limits = {
            ("Role", "namePrefix"): 38,
            ("NodeGroup", "nodeGroupNamePrefix"): 37,
            ("EventRule", "name"): 64,
            ("Queue", "name"): 80,
            ("PlacementGroup", "name"): 255,
        }
        found = [
            (inputs[key], most)
            for (kind, key), most in limits.items()
            for inputs in made.of(kind).values()
            if key in inputs
        ]
        assert all(len(name) <= most for name, most in found)
        return [name for name, _ in found]

    both = names(LONGEST_NAME) + names(LONGEST_NAME[:-1] + "d")
    assert len(set(both)) == len(both) > 20


@pytest.mark.parametrize(
    ("partition", "region", "ec2"),
    [
        ("aws-cn", "cn-north-1", "ec2.amazonaws.com.cn"),
        ("aws-us-gov", "us-gov-west-1", "ec2.amazonaws.com"),
    ],
)
def test_other_partitions(partition, region, ec2):
    made = deployed("prod", EVERY_OPTION, partition=partition, region=region)
    text = json.dumps(
        [made.inputs[key] for key in made.inputs if key[0] != "AccessEntry" and ":" in key[1]]
    )
    text = text.replace("arn:aws:iam::111122223333:role/ml-platform", "")  # The stack's own.
    assert "arn:aws:" not in text
    assert f"arn:{partition}:ec2:{region}::image/*" in text
    assert f"fs-0a1b.fsx.{region}.{ec2.removeprefix('ec2.')}" in text
    (trust,) = made.policies()["node-role", "assumeRolePolicy"]["Statement"]
    assert trust["Principal"] == {"Service": ec2}


def test_team_reaches_only_its_buckets_and_folders():
    buckets = TeamSpec(buckets=["s3://runs/a", {"name": "data", "access": "read"}]).buckets
    policy, s3 = json.loads(bucket_policy("aws", buckets)), "arn:aws:s3:::"
    assert allows(policy, "s3:PutObject", f"{s3}runs/a/1/model.pt")
    assert allows(policy, "s3:GetObject", f"{s3}data/x")
    for action, key in [
        ("Put", "data/x"),
        ("Get", "runs/ab/x"),
        ("Get", "runs/b/x"),
        ("Get", "data2/x"),
    ]:
        assert not allows(policy, f"s3:{action}Object", s3 + key)
    (listing,) = (one for one in policy["Statement"] if "Condition" in one)
    assert (listing["Resource"], listing["Condition"]) == (
        [f"{s3}runs"],
        {"StringLike": {"s3:prefix": ["a/*"]}},
    )
    assert buckets[0] == BucketSpec(name="runs", prefix="a")


@pytest.mark.parametrize(
    "text",
    [
        "*",
        "ml-*",
        "ml-dat?",
        "runs/*",
        "runs/${aws:username}",
        'a"],"x',
        "runs/a b",
        "runs//",
        "runs\n",
        "runs/a,b",
    ],
)
def test_no_name_can_widen_a_policy(text):
    for teams in (
        {"vision": {"buckets": [text]}},
        {"vision": {"volumes": {"v": {"s3": text}}}},
        {text: {}},
    ):
        with pytest.raises(InputError, match="teams"):
            spec({"teams": teams})
    with pytest.raises(Exception, match="not an EKS cluster name"):
        Recorder().run(lambda: Karpenter("k", cluster_name=text))


def test_more_buckets_than_a_policy_holds_are_refused():
    buckets = [f"bucket-{number}/{'p' * 100}" for number in range(30)]
    with pytest.raises(InputError, match=r"teams.vision.buckets: their policy has \d+ characters"):
        render_platform(spec({"teams": {"vision": {"buckets": buckets}}}), {})
