"""Which pools and machines a pod's selectors and tolerations allow."""

import marshal
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pulumi_batchml.check.analysis.machines import Choice
from pulumi_batchml.check.analysis.node_labels import TYPE_KEYS, ZONE_ID
from pulumi_batchml.check.analysis.pools import Pool
from pulumi_batchml.core.kube.placement import (
    INSTANCE_TYPE,
    ZONE,
    Expression,
    PodSpec,
    first_unmet,
    node_terms,
    tolerates,
    unmet_term,
    values_allowed,
)
from pulumi_batchml.core.kube.resources import is_device
from pulumi_batchml.core.kube.unknown import is_unknown
from pulumi_batchml.core.model import labels


@dataclass(frozen=True, eq=False)
class Placement:
    """Shared by all pods that have the same selectors, tolerations and kinds of device."""

    pod_spec: PodSpec
    devices: Sequence[str]
    all_pools: Sequence[Pool]

    @cached_property
    def terms(self) -> list[list[Expression]]:
        return node_terms(self.pod_spec)

    @cached_property
    def selected(self) -> list[Pool]:
        """The pools whose own labels it accepts, whatever their taints and types."""
        return [
            pool for pool in self.all_pools if unmet_term(self._pool_terms, pool.labels) is None
        ]

    @cached_property
    def pools(self) -> list[Pool]:
        return [pool for pool in self.selected if self.untolerated(pool) is None]

    @cached_property
    def machines(self) -> Mapping[Pool, Choice]:
        """By pool, where it allows any."""
        by_type = self._pool_terms != self.terms
        found = {pool: self._choice(pool) if by_type else pool.index.all for pool in self.pools}
        return {pool: choice for pool, choice in found.items() if choice}

    @cached_property
    def is_confined(self) -> bool:
        """Whether it names a known pool, so that pools declared elsewhere will not do."""
        return all(any(map(self._names_pool, term)) for term in self.terms)

    @cached_property
    def names_types(self) -> bool:
        keys = [[e["key"] for e in term if e.get("operator") == "In"] for term in self.terms]
        return all(INSTANCE_TYPE in named for named in keys)

    def untolerated(self, pool: Pool) -> Mapping[str, Any] | None:
        for taint in pool.taints:
            if tolerates(self.pod_spec, taint):
                continue
            # EKS adds a toleration for each device that a pod requests.
            key = taint["key"]
            if not (is_device(key) and taint.get("effect") == "NoSchedule" and key in self.devices):
                return taint
        return None

    def may_be_spot(self, pool: Pool) -> bool:
        return "spot" in (values_allowed(self._pool_terms, pool.labels, labels.CAPACITY_TYPE) or ())

    def zones(self, pool: Pool) -> frozenset[str] | None:
        """None: any that the pool's subnets reach."""
        found = [values_allowed(self._pool_terms, pool.labels, key) for key in (ZONE, ZONE_ID)]
        return min((zones for zones in found if zones is not None), key=len, default=None)

    @cached_property
    def _pool_terms(self) -> list[list[Expression]]:
        return [[e for e in term if e["key"] not in TYPE_KEYS] for term in self.terms]

    def _choice(self, pool: Pool) -> Choice:
        allowed = (
            bit
            for bit, m in pool.index.each(pool.index.all)
            if not unmet_term(self.terms, m.labels)
        )
        return sum(allowed)

    def _names_pool(self, expression: Expression) -> bool:
        key = expression["key"]
        return expression.get("operator") == "In" and any(
            (key == labels.NODE_POOL or key in pool.own_labels)
            and first_unmet([expression], pool.labels) is None
            for pool in self.all_pools
        )


class Placements:
    """Works each placement out once."""

    def __init__(self, pools: Iterable[Pool], gap: str | None = None) -> None:
        def order(pool: Pool) -> tuple[int, str]:
            weight = pool.at("weight")
            return (0 if is_unknown(weight) else -(weight or 0)), pool.name

        self.pools = sorted(pools, key=order)
        self.gap = gap
        """Why these may not be all the pools in the input."""
        self._known: dict[object, Placement] = {}

    def of(self, pod_spec: PodSpec, resources: Iterable[str]) -> Placement:
        devices: Any = resources if is_unknown(resources) else [n for n in resources if "/" in n]
        affinity = pod_spec.get("affinity")
        nodes = (
            affinity if affinity is None or is_unknown(affinity) else affinity.get("nodeAffinity")
        )
        parts = (pod_spec.get("nodeSelector"), pod_spec.get("tolerations"), nodes, devices)
        try:
            key: object = marshal.dumps(parts, 2)  # Quicker than repr, and as exact.
        except ValueError:  # It holds an unknown value.
            key = repr(parts)
        if key not in self._known:
            self._known[key] = Placement(pod_spec, devices, self.pools)
        return self._known[key]


def names_a_pool(pod: PodSpec, pools: Collection[str]) -> bool:
    """Whether it selects or tolerates one of those, which are ours."""
    selects = any(
        (one["key"], one["operator"]) == (labels.POOL, "Exists")
        or (
            one["key"] in (labels.POOL, labels.NODE_POOL)
            and one["operator"] == "In"
            and any(value in pools for value in one.get("values") or ())
        )
        for term in node_terms(pod)
        for one in term
    )
    return selects or any(
        one.get("key") == labels.POOL
        and (one.get("operator") == "Exists" or one.get("value") in pools)
        for one in pod.get("tolerations") or ()
    )
