"""Making what a stack says that its account has already."""

from contextlib import suppress
from dataclasses import asdict

from botocore.exceptions import ClientError

from pulumi_batchml.sandbox.aws.account import CALLER, LocalAccount
from pulumi_batchml.spec.platform import PlatformSpec
from pulumi_batchml.spec.pool import PoolSpec
from pulumi_batchml.spec.shares import with_helpers


def list_types(account: LocalAccount, spec: PlatformSpec) -> bool:
    """Whether any is new."""
    pools = (one for name, pool in spec.pools.items() for one in with_helpers(name, pool).values())
    news = [
        account.control("list-types", machines=[*map(asdict, pool.machines)], zone=zone)
        for pool in pools
        for zone in pool.all_zones or (None,)
    ]
    return any(news)


def make_existing(account: LocalAccount, region: str, spec: PlatformSpec) -> None:
    ec2, iam, s3 = (account.client(service, region) for service in ("ec2", "iam", "s3"))
    with suppress(iam.exceptions.EntityAlreadyExistsException):
        iam.create_role(RoleName=CALLER, AssumeRolePolicyDocument="{}")
    with suppress(ClientError):
        iam.create_service_linked_role(AWSServiceName="spot.amazonaws.com")
    where = {"CreateBucketConfiguration": {"LocationConstraint": region}}
    for name in {bucket.name for team in spec.teams.values() for bucket in team.all_buckets}:
        with suppress(s3.exceptions.BucketAlreadyOwnedByYou):
            s3.create_bucket(Bucket=name, **({} if region == "us-east-1" else where))
    groups = {g["GroupName"]: g for g in ec2.describe_placement_groups()["PlacementGroups"]}
    for pool in (whole.in_zone(zone) for whole in spec.pools.values() for zone in whole.all_zones):
        if (group := pool.placement_group) and group not in groups:
            made = ec2.create_placement_group(GroupName=group, Strategy="cluster")
            groups[group] = made["PlacementGroup"]
        _reserve(account, pool, groups[group]["GroupArn"] if group else None)


def _reserve(account: LocalAccount, pool: PoolSpec, group: str | None) -> None:
    """Each holds the whole pool, and follows a change of it."""
    for reservation in pool.all_reservations:
        record = {
            "CapacityReservationId": reservation.id,
            "ReservationType": reservation.type,
            "InstanceType": pool.machines[0].name,
            "AvailabilityZone": pool.zone,
            "TotalInstanceCount": pool.max_nodes,
            "PlacementGroupArn": group,
        }
        account.control("reserve", record=record)
