"""Karpenter."""

from collections.abc import Mapping
from typing import Any

import pulumi

from pulumi_batchml.components.base import PartComponent, reported
from pulumi_batchml.components.late_values import LateValues
from pulumi_batchml.core.model.plan import UNKNOWN_TEXT, Part
from pulumi_batchml.plan.aws.context import EksCluster
from pulumi_batchml.plan.render.karpenter import render_karpenter
from pulumi_batchml.plan.render.mirror import mirrored_part
from pulumi_batchml.spec.base import SpecError
from pulumi_batchml.spec.cluster import ClusterSpec, Identity, SystemNodesSpec
from pulumi_batchml.spec.karpenter import KarpenterSpec
from pulumi_batchml.spec.mirror import MirrorSpec
from pulumi_batchml.spec.parse import explained
from pulumi_batchml.spec.pool import PoolSpec


class Karpenter(PartComponent):
    """Karpenter on an EKS cluster, with its roles and interruption queue.

    `pools` are those that it will serve, whose needs decide its feature gates. Give it to each
    GangPool, which is then deleted before it.
    """

    node_role: pulumi.Output[str]

    def __init__(
        self,
        name: str,
        spec: KarpenterSpec | None = None,
        *,
        cluster_name: pulumi.Input[str],
        pools: Mapping[str, PoolSpec] | None = None,
        identity: Identity = "podIdentity",
        system_nodes: SystemNodesSpec | None = None,
        mirror: MirrorSpec | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        spec, pools = spec or KarpenterSpec(), pools or {}
        with reported(), explained(f"Karpenter {name}"):
            if spec.mode == "existing" and "mode" in spec.model_fields_set:
                raise SpecError(
                    "this component installs it", "give GangPool the spec alone", "mode"
                )
            self.settings = spec.model_copy(update={"mode": "install"}).serving(pools.values())
            for key, pool in pools.items():
                self.settings.check_pool(pool, "pools", key)
            late, self.cluster_name = LateValues(cluster_name), cluster_name
            cluster = named_cluster(cluster_name, identity, late)
        made = render_karpenter(
            self.settings, cluster, system_nodes or SystemNodesSpec(), spec.node_role
        )
        self._node_role = made.node_role
        super().__init__(name, mirrored_part(made.part, mirror), self.settings, opts, late)

    def _outputs(self, part: Part, ready: pulumi.Output[Any]) -> dict[str, Any]:
        role = self._late.resolve(self._node_role)
        self.node_role = pulumi.Output.all(role, ready).apply(lambda values: values[0])
        return {"nodeRole": self.node_role}


def named_cluster(name: Any, identity: Identity, late: LateValues) -> EksCluster:
    """A name goes into IAM policies, so it is checked, at once or as soon as it is known."""

    def checked(text: str) -> str:
        with reported(), explained("cluster"):
            given = {"name": text, "identity": identity, "kubernetesVersion": "1.99"}
            return ClusterSpec.model_validate(given | {"mode": "existing"}).name

    known = (
        checked(name) if isinstance(name, str) else pulumi.Output.from_input(name).apply(checked)
    )
    return EksCluster(late.defer(known, UNKNOWN_TEXT), identity)
