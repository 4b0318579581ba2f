"""What EFA needs of EC2 besides its interfaces."""

from pulumi_batchml.core.model.plan import AwsResource
from pulumi_batchml.plan.aws.context import EksCluster
from pulumi_batchml.spec.zone_names import pool_of

_MAX_GROUP_PREFIX, _MAX_PLACEMENT_NAME = 100, 255


def security_group(cluster: EksCluster, pool: str) -> tuple[AwsResource, tuple[AwsResource, ...]]:
    """The group and its rules. EFA traffic has no IP address, so it needs an outbound one too."""
    name = f"efa-{pool}"
    inputs = {
        # EC2 refuses a name that starts with sg-, which a cluster's may.
        "namePrefix": f"batchml-{name}-"[:_MAX_GROUP_PREFIX],
        "description": "EFA traffic within one pool",
        "vpcId": cluster.vpc,
        "tags": cluster.tags(name),
    }
    group = AwsResource("ec2.SecurityGroup", f"{name}-group", inputs)
    itself = {
        "securityGroupId": group.output(),
        "referencedSecurityGroupId": group.output(),
        "ipProtocol": "-1",
    }
    rules = (
        AwsResource(f"vpc.SecurityGroup{way}Rule", f"{name}-{way.lower()}", itself)
        for way in ("Ingress", "Egress")
    )
    return group, tuple(rules)


def placement_group(cluster: EksCluster, pool: str, zone: str | None) -> AwsResource:
    """That of a NodePool. It is named by its zone, since its first instance binds it to one."""
    name = cluster.named(f"{pool}-{zone}" if pool == pool_of(pool) else pool, _MAX_PLACEMENT_NAME)
    inputs = {"name": name, "strategy": "cluster", "tags": cluster.tags(pool)}
    return AwsResource("ec2.PlacementGroup", f"efa-{pool}-placement", inputs)
