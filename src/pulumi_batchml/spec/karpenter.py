"""Karpenter, and what each of its versions can do for a pool."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Literal, Self, Unpack

from pydantic import Field, model_validator

from pulumi_batchml.core.kube.version import version_tuple
from pulumi_batchml.spec.base import FullVersion, Spec, SpecError, matching
from pulumi_batchml.spec.outputs import OUTPUT
from pulumi_batchml.spec.pool import PoolSpec

if TYPE_CHECKING:
    from pulumi_batchml.spec import keywords

Gate = Literal[
    "capacityBuffer",
    "nodeOverlay",
    "nodeRepair",
    "reservedCapacity",
    "spotToSpotConsolidation",
    "staticCapacity",
]
RoleName = Annotated[str, matching(r"[\w+=,.@-]{1,64}", "a role's name", "ml-node"), OUTPUT]

INTERFACES, PLACEMENT_GROUPS, BLOCKS = "listed interfaces", "placement groups", "Capacity Blocks"

_SINCE = {
    "spotToSpotConsolidation": "1.0",
    "nodeRepair": "1.1",
    "reservedCapacity": "1.3",
    BLOCKS: "1.6",
    "nodeOverlay": "1.7",
    "staticCapacity": "1.8",
    INTERFACES: "1.11",
    PLACEMENT_GROUPS: "1.11",
    "capacityBuffer": "1.14",
}
# The oldest Karpenter for each Kubernetes. NodePool v1 needs 1.0 in any case.
_OLDEST = {
    "1.30": "1.0.0",
    "1.31": "1.0.5",
    "1.32": "1.2.0",
    "1.33": "1.5.0",
    "1.34": "1.6.0",
    "1.35": "1.9.0",
    "1.36": "1.13.0",
}


class KarpenterSpec(Spec):
    """The node autoscaler."""

    mode: Literal["existing", "install"] = "existing"
    """Whether the cluster runs it already. A cluster that is created here gets `install`."""
    version: FullVersion | None = None
    """In quotes. Needed for an existing one. Unset: the release that this package pins."""
    node_role: RoleName | None = None
    """The name of an IAM role that the cluster lets join as a node. Unset: `install` makes one."""
    feature_gates: dict[Gate, bool] = Field(default_factory=dict)
    """The gates that an existing one has, or those to set besides what the pools need."""

    if TYPE_CHECKING:

        def __init__(self, **keys: Unpack[keywords.KarpenterKeys]) -> None: ...

    def has(self, feature: str) -> bool:
        return self.version is None or version_tuple(self.version) >= version_tuple(_SINCE[feature])

    def is_on(self, gate: Gate) -> bool:
        return self.feature_gates.get(gate, gate == "reservedCapacity" and self.has(BLOCKS))

    def serving(self, pools: Iterable[PoolSpec], repairs: bool = False) -> Self:
        """With the gates that the pools need, if they are ours to set."""
        needed: dict[Gate, bool] = {}
        if repairs and self.mode == "install":
            needed["nodeRepair"] = True
        for pool in pools if self.mode == "install" else ():
            if pool.efa and self.has("nodeOverlay"):
                needed["nodeOverlay"] = True
            if pool.all_reservations:
                needed["reservedCapacity"] = True
        return self.model_copy(update={"feature_gates": needed | self.feature_gates})

    def check_kubernetes(self, kubernetes: str) -> None:
        oldest = _OLDEST.get(kubernetes) or [*_OLDEST.values()][-1]
        if self.version and version_tuple(self.version) < version_tuple(oldest):
            cause = f"Karpenter {self.version} is too old for Kubernetes {kubernetes} pools"
            raise SpecError(cause, f"upgrade it to {oldest} or later", "karpenter", "version")

    def check_pool(self, pool: PoolSpec, *path: str) -> None:
        """Refuses by name what the pool asks for and this Karpenter lacks."""
        if isinstance(pool.placement_group, str):
            self._require(PLACEMENT_GROUPS, *path, "placementGroup")
        if pool.placement_groups:
            self._require(PLACEMENT_GROUPS, *path, "placementGroups")
        if pool.all_reservations:
            key = pool.reservations_key
            self._require(BLOCKS if pool.is_block else "reservedCapacity", *path, key)
            if not self.is_on("reservedCapacity"):
                cause = "Karpenter's gate reservedCapacity is off, so it would go unused"
                fix = "turn it on, and set karpenter.featureGates.reservedCapacity to true"
                raise SpecError(cause, fix, *path, key)

    def check_repair(self, *path: str) -> None:
        self._require("nodeRepair", *path)
        if not self.is_on("nodeRepair"):
            fix = "turn it on, and set karpenter.featureGates.nodeRepair to true"
            raise SpecError("Karpenter's gate nodeRepair is off", fix, *path)

    def _require(self, feature: str, *path: str) -> None:
        if not self.has(feature):
            cause = f"Karpenter {self.version} lacks {feature}"
            raise SpecError(cause, f"upgrade it to {_SINCE[feature]} or later", *path)

    @model_validator(mode="after")
    def _check_gates(self) -> Self:
        for gate in filter(self.feature_gates.__getitem__, self.feature_gates):
            self._require(gate, "featureGates", gate)
        return self
