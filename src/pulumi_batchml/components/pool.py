"""GangPool."""

from collections.abc import Mapping, Sequence
from typing import Any

import pulumi

from pulumi_batchml.analysis.snapshot import Snapshot
from pulumi_batchml.components.base import PartComponent, reported, warn
from pulumi_batchml.model.plan import Part, Ref, resolve
from pulumi_batchml.render.parts import pool_part
from pulumi_batchml.render.pools import NodeSettings
from pulumi_batchml.rules.finding import refuse_errors
from pulumi_batchml.rules.registry import PLATFORM_RULES, run_rules
from pulumi_batchml.spec.base import SpecError, check_name
from pulumi_batchml.spec.controllers import SchedulerSpec
from pulumi_batchml.spec.parse import explained
from pulumi_batchml.spec.pool import PoolSpec
from pulumi_batchml.spec.shares import check_shares


class GangPool(PartComponent):
    """A Karpenter NodePool that never takes a node from a running gang.

    `name` is also the NodePool's name. Give `cluster_name`, `node_role` and the spec's `ami` to
    have an EC2NodeClass made, or `node_class` to use one that exists.
    """

    pool_name: pulumi.Output[str]

    def __init__(
        self,
        name: str,
        spec: PoolSpec,
        *,
        cluster_name: pulumi.Input[str] | None = None,
        node_role: pulumi.Input[str] | None = None,
        subnets: Sequence[pulumi.Input[str]] = (),
        security_groups: Sequence[pulumi.Input[str]] = (),
        node_class: pulumi.Input[str] | None = None,
        scheduler: SchedulerSpec | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        late: dict[Ref, pulumi.Input[str]] = {}

        def deferred(value: pulumi.Input[str]) -> Ref:
            late[ref := Ref(str(len(late)))] = value
            return ref

        nodes = NodeSettings(
            cluster_name=None if cluster_name is None else deferred(cluster_name),
            node_role=None if node_role is None else deferred(node_role),
            subnets=[deferred(subnet) for subnet in subnets],
            security_groups=[deferred(group) for group in security_groups],
            node_class=None if node_class is None else deferred(node_class),
        )
        with reported():
            with explained(f"GangPool {name}"):
                check_shares({check_name(name): spec}, {})
                _check_nodes(spec, nodes)
            part = pool_part(name, spec, nodes, scheduler or SchedulerSpec())
            objects = [resolve(item, lambda ref: ref.name) for item in part.items()]
            refuse_errors(findings := run_rules(Snapshot.of(objects), PLATFORM_RULES))
        warn(findings)
        self._deploy(name, part, spec, opts, late)

    def _outputs(self, part: Part, ready: pulumi.Output[Any]) -> dict[str, Any]:
        self.pool_name = ready.apply(lambda _: part.name)
        return {"poolName": self.pool_name}


Pools = Sequence[GangPool] | Mapping[str, PoolSpec]
"""GangPools of this program, or the specs of pools that are made elsewhere, by name."""


def _check_nodes(spec: PoolSpec, nodes: NodeSettings) -> None:
    if nodes.node_class:
        return
    instead = "or node_class to use an EC2NodeClass that exists"
    if not nodes.node_role:
        raise SpecError("its nodes have no IAM role", f"give node_role, {instead}")
    if not (nodes.cluster_name or (nodes.subnets and nodes.security_groups)):
        fix = f"give cluster_name, or subnets and security_groups, {instead}"
        raise SpecError("its nodes have no network", fix)
    if not spec.ami:
        raise SpecError("is missing", f"pin an image such as al2023@v20260301, {instead}", "ami")
