"""Uses that both type checkers take, and that run."""

from typing import Literal, assert_type

import pulumi

import pulumi_batchml as batchml
from pulumi_batchml import (
    BatchPlatform,
    BucketSpec,
    ClusterSpec,
    FederationSpec,
    FsxSpec,
    InstanceTypeSpec,
    OperatorSpec,
    PlatformSpec,
    PoolSpec,
    ReservationSpec,
    SchedulerSpec,
    TeamSpec,
    VolumeSpec,
)


def late(text: str) -> pulumi.Output[str]:
    return pulumi.Output.concat(text)


types: list[str] = ["p5.48xlarge"]
subnets: pulumi.Output[list[str]] = late("subnet-0a subnet-0b").apply(lambda ids: ids.split())
role = late("arn:aws:iam::111122223333:role/research")

pool = PoolSpec(instance_types=types, max_nodes=8, zone="us-west-2a", reservation="cr-0a1b")
spec = PlatformSpec(
    cluster=ClusterSpec(
        name=late("ml"),
        mode="existing",
        kubernetes_version="1.35",
        subnets=subnets,
        security_groups=["sg-0a", late("sg-0b")],
        admins=[role],
    ),
    karpenter={"version": "1.14.1", "node_role": late("ml-node")},
    ami="al2023@v20260724",
    scheduler="volcano",
    operators=["ray", OperatorSpec(name="training", mode="existing")],
    device_plugins="install",
    pools={
        "h100": pool,
        "late": PoolSpec(
            instance_types=("p5.48xlarge",),
            max_nodes=2,
            zone="us-west-2a",
            capacity_types=["reserved"],
            reservations=[late("cr-0b"), "cr-0c", ReservationSpec(id=late("cr-0d"))],
            placement_group=False,
            daemon_sets=batchml.DaemonSetAllowance(cpu=1),
        ),
        "cpu": {"instance_types": ["m6i.4xlarge"], "max_nodes": 4, "shared_by": ["research"]},
    },
    teams={
        "research": TeamSpec(
            quota={"h100": 8},
            groups=["people", role],
            buckets=[
                {"name": "ml-own", "access": "read"},
                "ml-data/runs",
                late("ml-logs"),
                BucketSpec(name=late("ml-in"), access="read"),
            ],
            volumes={
                "scratch": VolumeSpec(fsx=FsxSpec(id=late("fs-0a"), mount_name=late("abcd1234"))),
                "runs": VolumeSpec(s3=late("ml-runs")),
            },
        )
    },
    tags={"owner": late("ml")},
)
ClusterSpec(
    name="ml", mode="existing", kubernetes_version="1.35", subnets="cluster", from_stack="a"
)
TeamSpec(quota={"h100": 4, "a10": {"gpus": 2}}, gang_slots={"h100": [2, 2]}, jobs=["jobs"])
FederationSpec(karmada="sandbox", members={"west": "acme/ml/west"}, teams={"research": "west"})

assert_type(spec.scheduler, SchedulerSpec)
assert_type(spec.scheduler.mode, Literal["install", "existing"])
assert_type(spec.operators, tuple[OperatorSpec, ...])
assert_type(spec.pools, dict[str, PoolSpec])
assert_type(spec.teams["research"].buckets, tuple[BucketSpec, ...])
assert_type(spec.cluster.name, str)
assert_type(pool.instance_types, tuple[str | InstanceTypeSpec, ...])
assert_type(pool.reservation, ReservationSpec | None)
assert_type(pool.max_nodes, int)
SchedulerSpec(name=spec.scheduler.name)

platform = BatchPlatform("ml", spec, cluster_name=late("ml-prod"))
assert_type(platform.kubeconfig, pulumi.Output[str])
assert_type(platform.cluster_name, pulumi.Output[str])
assert_type(platform.vpc_id, pulumi.Output[str])
assert_type(platform.team_roles, pulumi.Output[dict[str, str]])
assert_type(platform.provider, pulumi.ProviderResource)
