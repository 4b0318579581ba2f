"""What Karpenter's controller may do: launch and end machines that carry its cluster's tags."""

from collections.abc import Iterator

from pulumi_batchml.plan.aws.context import dns_suffix
from pulumi_batchml.plan.aws.iam import Statement, allow, document

_LAUNCH = "ec2:RunInstances ec2:CreateFleet"
_DESCRIBED = (
    "CapacityReservations",
    "Images",
    "InstanceStatus",
    "InstanceTypeOfferings",
    "InstanceTypes",
    "Instances",
    "LaunchTemplates",
    "PlacementGroups",
    "SecurityGroups",
    "SpotPriceHistory",
    "Subnets",
)
_EKS_NAME, _REGION = "eks:eks-cluster-name", "topology.kubernetes.io/region"
_ANY_POOL, _ANY_CLASS = {"karpenter.sh/nodepool": "*"}, {"karpenter.k8s.aws/ec2nodeclass": "*"}


def controller_policy(
    cluster: str, partition: str, region: str, account: str, node_role: list[str], queue: str
) -> str:
    """`node_role` has the ARNs that it may have, and `queue` is one."""
    owned = {f"kubernetes.io/cluster/{cluster}": "owned"}
    profiles = f"arn:{partition}:iam::{account}:instance-profile/*"
    describe = " ".join(f"ec2:Describe{what}" for what in _DESCRIBED)
    passed_to = sorted({"ec2.amazonaws.com", f"ec2.{dns_suffix(partition)}"})
    return document(
        [
            *_machines(f"arn:{partition}:ec2:{region}", owned, {_EKS_NAME: cluster}),
            *_profiles(profiles, owned | {_REGION: region}, {_EKS_NAME: cluster}),
            allow("iam:PassRole", node_role, StringEquals={"iam:PassedToService": passed_to}),
            allow(describe, ["*"], StringEquals={"aws:RequestedRegion": region}),
            allow("ssm:GetParameter", [f"arn:{partition}:ssm:{region}::parameter/aws/service/*"]),
            allow(
                "eks:DescribeCluster", [f"arn:{partition}:eks:{region}:{account}:cluster/{cluster}"]
            ),
            allow("sqs:ReceiveMessage sqs:DeleteMessage sqs:GetQueueUrl", [queue]),
            allow("pricing:GetProducts iam:ListInstanceProfiles", ["*"]),
        ]
    )


def _machines(ec2: str, owned: dict[str, str], named: dict[str, str]) -> Iterator[Statement]:
    def arns(kinds: str) -> list[str]:
        # Subnets and reservations may be shared by another account.
        return [f"{ec2}:*:{kind}/*" for kind in kinds.split()]

    made = arns("fleet instance volume network-interface launch-template spot-instances-request")
    used = arns("security-group subnet capacity-reservation placement-group")
    if_ours = {"StringEquals": _has(owned), "StringLike": _has(_ANY_POOL)}
    as_ours = {"StringEquals": _gets(owned | named), "StringLike": _gets(_ANY_POOL)}
    at_creation = {"ec2:CreateAction": ["RunInstances", "CreateFleet", "CreateLaunchTemplate"]}

    yield allow(_LAUNCH, [f"{ec2}::image/*", f"{ec2}::snapshot/*", *used])
    yield allow(_LAUNCH, arns("launch-template"), **if_ours)
    yield allow(f"{_LAUNCH} ec2:CreateLaunchTemplate", made, **as_ours)
    yield allow(
        "ec2:CreateTags",
        made,
        StringEquals={**as_ours["StringEquals"], **at_creation},
        StringLike=as_ours["StringLike"],
    )
    yield allow(
        "ec2:CreateTags",
        arns("instance"),
        **if_ours,
        StringEqualsIfExists=_gets(named),
        **{
            "ForAllValues:StringEquals": {"aws:TagKeys": [*named, "karpenter.sh/nodeclaim", "Name"]}
        },
    )
    ended = arns("instance launch-template")
    yield allow("ec2:TerminateInstances ec2:DeleteLaunchTemplate", ended, **if_ours)


def _profiles(arn: str, owned: dict[str, str], named: dict[str, str]) -> Iterator[Statement]:
    yield allow("iam:GetInstanceProfile", [arn])
    yield allow(
        "iam:CreateInstanceProfile",
        [arn],
        StringEquals=_gets(owned | named),
        StringLike=_gets(_ANY_CLASS),
    )
    yield allow(
        "iam:TagInstanceProfile",
        [arn],
        StringEquals=_has(owned) | _gets(owned | named),
        StringLike=_has(_ANY_CLASS) | _gets(_ANY_CLASS),
    )
    yield allow(
        "iam:AddRoleToInstanceProfile iam:RemoveRoleFromInstanceProfile iam:DeleteInstanceProfile",
        [arn],
        StringEquals=_has(owned),
        StringLike=_has(_ANY_CLASS),
    )


def _has(tags: dict[str, str]) -> dict[str, str]:
    return {f"aws:ResourceTag/{key}": value for key, value in tags.items()}


def _gets(tags: dict[str, str]) -> dict[str, str]:
    return {f"aws:RequestTag/{key}": value for key, value in tags.items()}
