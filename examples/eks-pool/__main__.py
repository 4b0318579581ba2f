"""Adds Karpenter and one gang pool to a cluster from pulumi-eks."""

import pulumi
import pulumi_eks as eks
import pulumi_kubernetes as k8s

from pulumi_batchml import DevicePlugins, GangPool, Karpenter, KarpenterSpec, PoolSpec

config = pulumi.Config()
subnets = config.require_object("subnets")

cluster = eks.Cluster(
    "ml",
    vpc_id=config.require("vpc"),
    private_subnet_ids=subnets,
    authentication_mode=eks.AuthenticationMode.API,  # Karpenter's nodes join by an access entry.
    create_oidc_provider=True,
)
# Without the identifier, a new kubeconfig would replace the pool.
provider = k8s.Provider("ml", kubeconfig=cluster.kubeconfig_json, cluster_identifier="ml")
on_cluster = pulumi.ResourceOptions(providers=[provider], depends_on=[cluster])

h100 = PoolSpec(instance_types=["p5.48xlarge"], max_nodes=8, ami="al2023@v20260724")
karpenter = Karpenter(
    "karpenter",
    KarpenterSpec(mode="install"),
    cluster_name=cluster.eks_cluster.name,
    pools={"h100": h100},
    identity="irsa",
    opts=on_cluster,
)
DevicePlugins("devices", pools={"h100": h100}, opts=on_cluster)
pool = GangPool(
    "h100",
    h100,
    karpenter=karpenter,
    subnets=subnets,
    security_groups=[cluster.node_security_group_id],
    opts=on_cluster,
)

pulumi.export("pool", pool.pool_name)
