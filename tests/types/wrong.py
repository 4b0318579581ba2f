"""Each line of the function is a fault that both type checkers must find."""

import pulumi

from pulumi_batchml import BatchPlatform, ClusterSpec, PlatformSpec, PoolSpec, Team, TeamSpec


def faults(
    cluster: ClusterSpec,
    platform: BatchPlatform,
    number: pulumi.Output[int],
    text: pulumi.Output[str],
) -> None:
    PoolSpec(instance_types=["p5.48xlarge"], max_nodes=8, reservaton="cr-0a")
    PoolSpec(instance_types=["p5.48xlarge"])
    PoolSpec(instance_types="p5.48xlarge", max_nodes=8)
    PoolSpec(instance_types=[5], max_nodes=8)
    PoolSpec(instance_types=["p5.48xlarge"], max_nodes="8")
    PoolSpec(instance_types=["p5.48xlarge"], max_nodes=number)
    PoolSpec(instance_types=["p5.48xlarge"], max_nodes=8, zone=text)
    PoolSpec(instance_types=["p5.48xlarge"], max_nodes=8, reservation=number)
    PoolSpec(instance_types=["p5.48xlarge"], max_nodes=8, capacity_types=["cheap"])
    PoolSpec(instance_types=["p5.48xlarge"], max_nodes=8, placement_group=True)
    ClusterSpec(name="ml", mode="existing", kubernetes_version=1.35)
    PlatformSpec(cluster=cluster, pools={}, scheduler="volcanoo")
    PlatformSpec(cluster=cluster, pools={}, scheduler=3)
    PlatformSpec(cluster=cluster, pools={}, operators=["rey"])
    PlatformSpec(cluster=cluster, pools={"a": TeamSpec()})
    PlatformSpec(cluster=cluster, pools={}, teams={"a": {"quotas": {}}})
    TeamSpec(buckets=text)
    TeamSpec(groups={"a": "b"})
    TeamSpec().groups.append("a")
    Team("a", TeamSpec(), pool={})
    pulumi.ResourceOptions(provider=platform.kubeconfig)
    print(platform.vpc)
