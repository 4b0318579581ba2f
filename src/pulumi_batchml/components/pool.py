"""GangPool."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import pulumi

from pulumi_batchml.check.analysis.node_class_status import Keys
from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import refuse_errors
from pulumi_batchml.check.rules.registry import PLATFORM_RULES, run_rules
from pulumi_batchml.components import log
from pulumi_batchml.components.base import (
    ANY_KUBERNETES_TYPE,
    PACKAGE,
    PartComponent,
    provider_access,
    reported,
    warn,
)
from pulumi_batchml.components.default_tags import with_default_tags
from pulumi_batchml.components.home_zones import home_zones
from pulumi_batchml.components.karpenter import Karpenter
from pulumi_batchml.components.late_values import LateValues, as_ids
from pulumi_batchml.components.node_class_precondition import (
    is_node_class,
    node_classes_are_ready,
    without_wait,
)
from pulumi_batchml.core.model.plan import UNKNOWN_TEXT, Item, Part, Plan, sketched
from pulumi_batchml.plan.aws import context
from pulumi_batchml.plan.aws.context import EksCluster
from pulumi_batchml.plan.render.node_classes import Ids, NodeSettings
from pulumi_batchml.plan.render.parts import pool_part
from pulumi_batchml.spec.base import SpecError, check_name
from pulumi_batchml.spec.controllers import SchedulerSpec
from pulumi_batchml.spec.karpenter import KarpenterSpec
from pulumi_batchml.spec.parse import explained
from pulumi_batchml.spec.pool import PoolSpec
from pulumi_batchml.spec.shares import check_shares


class PoolPart(PartComponent):
    """Registers a pool, whose NodePools wait until their node classes are ready."""

    pool_name: pulumi.Output[str]

    def _completed(self, part: Part) -> Part:
        if self._platform_access is None:  # A platform tags its whole Plan.
            (part,) = with_default_tags(Plan((part,)), self).parts
        self._node_classes = [sketched(item) for item in part.items() if is_node_class(item)]
        return part.changed(without_wait)

    def _options(self, item: Item) -> pulumi.ResourceOptions:
        is_pool = isinstance(item, dict) and item["kind"] == "NodePool"
        return pulumi.ResourceOptions(depends_on=[*self._classes_are_ready] if is_pool else None)

    @cached_property
    def _classes_are_ready(self) -> list[pulumi.Output[Any]]:
        spec = PoolSpec.model_validate(self._spec)
        if access := self._platform_access:
            keys = Keys.of_platform(self._name_in_cluster, spec)
        else:
            keys = Keys.of_lone_pool(spec)
            access = provider_access(self.get_provider(ANY_KUBERNETES_TYPE))
        classes = [one for key, one in self._objects.items() if key.startswith("EC2NodeClass/")]
        return node_classes_are_ready(classes, access, spec, keys, self, self._node_classes)

    def _outputs(self, part: Part, ready: pulumi.Output[Any]) -> dict[str, Any]:
        self.pool_name = ready.apply(lambda _: part.name)
        return {"poolName": self.pool_name}


class GangPool(PoolPart):
    """A Karpenter NodePool that never takes a node from a running gang.

    `name` is also the NodePool's name. Give `cluster_name`, `node_role` and the spec's `ami` to
    have an EC2NodeClass made, or `node_class` to use one that exists. `karpenter` is the component,
    which then supplies the first two, or a spec that says what an existing one can do. Without
    it, an EFA pool gets no list of interfaces, placement group or hugepages.
    """

    pool_name: pulumi.Output[str]

    def __init__(
        self,
        name: str,
        spec: PoolSpec,
        *,
        cluster_name: pulumi.Input[str] | None = None,
        node_role: pulumi.Input[str] | None = None,
        subnets: pulumi.Input[Sequence[pulumi.Input[str]]] = (),
        security_groups: pulumi.Input[Sequence[pulumi.Input[str]]] = (),
        efa_security_group: pulumi.Input[str] | None = None,
        node_class: pulumi.Input[str] | None = None,
        karpenter: Karpenter | KarpenterSpec | None = None,
        scheduler: SchedulerSpec | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        after = []
        if isinstance(karpenter, Karpenter):
            cluster_name = karpenter.cluster_name if cluster_name is None else cluster_name
            node_role = karpenter.node_role if node_role is None else node_role
            after, karpenter = [karpenter], karpenter.settings
            if karpenter.serving([spec]).is_on("nodeOverlay") != karpenter.is_on("nodeOverlay"):
                log.warn(f"GangPool {name} offers no hugepages: list it in Karpenter's pools")
        self._karpenter = karpenter
        late = LateValues(cluster_name)

        def ids(given: Any, stand_in: list[str]) -> Ids:
            if isinstance(given, list | tuple):
                return [late.defer(one, stand_in[0]) for one in given]
            whole: Ids = late.defer(as_ids(given), stand_in)
            return whole

        nodes = NodeSettings(
            cluster=EksCluster(
                "batchml" if cluster_name is None else late.defer(cluster_name, UNKNOWN_TEXT)
            ),
            karpenter=karpenter,
            node_role=late.defer(node_role, UNKNOWN_TEXT),
            subnets=ids(subnets, context.SUBNETS.stand_in),
            security_groups=ids(security_groups, context.SECURITY_GROUPS.stand_in),
            efa_security_group=late.defer(efa_security_group, "sg-unknown"),
            # A group's name must be unique in the region, which only the cluster's makes it.
            placed_by_hand=frozenset([name] if cluster_name is None else []),
            node_class=late.defer(node_class, UNKNOWN_TEXT),
            home_zones=home_zones([spec], f"{PACKAGE}:index:GangPool", name, opts),
        )
        if nodes.subnets:  # `cluster_name` may then be absent, or only a tag's value.
            late.promise(
                context.VPC, lambda: late.call("ec2.getSubnet", {"id": as_ids(subnets)[0]})["vpcId"]
            )
        with reported():
            with explained(f"GangPool {name}"):
                check_shares({check_name(name): spec}, {})
                _check_nodes(spec, nodes, has_cluster=cluster_name is not None)
                (karpenter or KarpenterSpec()).check_pool(spec)
            part = pool_part(name, spec, nodes, scheduler or SchedulerSpec())
            refuse_errors(
                findings := run_rules(Snapshot.of(Plan((part,)).objects()), PLATFORM_RULES)
            )
        warn(findings)
        super().__init__(name, part, spec, opts, late, after)


Pools = Sequence[GangPool] | Mapping[str, PoolSpec]
"""GangPools of this program, or the specs of pools that are made elsewhere, by name."""


def _check_nodes(spec: PoolSpec, nodes: NodeSettings, has_cluster: bool) -> None:
    if nodes.node_class:
        return
    instead = "or node_class to use an EC2NodeClass that exists"
    if not nodes.node_role:
        raise SpecError("its nodes have no IAM role", f"give node_role, {instead}")
    if not (has_cluster or (nodes.subnets and nodes.security_groups)):
        fix = f"give cluster_name, or subnets and security_groups, {instead}"
        raise SpecError("its nodes have no network", fix)
    if not spec.ami:
        raise SpecError("is missing", f"pin an image such as al2023@v20260724, {instead}", "ami")
