"""Adds a gang pool and a team to a stack of your own."""

import pulumi

from pulumi_batchml import GangPool, PoolSpec, Team, TeamSpec

h100 = GangPool(
    "h100",
    PoolSpec(
        instance_types=["p5.48xlarge"], max_nodes=8, zone="us-west-2a", ami="al2023@v20260724"
    ),
    cluster_name="ml-prod",
    node_role="ml-prod-node",
)
research = Team("research", TeamSpec(quota={"h100": 8}), pools=[h100])

pulumi.export("namespace", research.namespace)
