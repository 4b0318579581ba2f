"""Where a gang's roles can run, and on how many nodes."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from pulumi_batchml.analysis.feasibility import is_feasible
from pulumi_batchml.analysis.machines import Choice
from pulumi_batchml.analysis.packing import Batch, Launch, pack
from pulumi_batchml.analysis.placement import Placement, Placements
from pulumi_batchml.analysis.pools import NODE, Pool
from pulumi_batchml.kube.placement import exclusive_claims
from pulumi_batchml.kube.quantity import UNIT
from pulumi_batchml.kube.resources import PODS, STORAGE, Resources, largest
from pulumi_batchml.kube.unknown import is_unknown, known
from pulumi_batchml.model.gang import Gang, Role

HUGEPAGES = "hugepages-"

# Its number follows from the instance type, which the catalog does not record.
_POD_INTERFACES = "vpc.amazonaws.com/pod-eni"


class RoleFit:
    """What the known pools can do for one role. Each step is worked out when it is asked for."""

    def __init__(self, role: Role, placements: Placements) -> None:
        self.role = role
        self._placements = placements

    @cached_property
    def placement(self) -> Placement:
        requests = self.role.requests
        return self._placements.of(self.role.pod_spec, () if is_unknown(requests) else requests)

    @cached_property
    def size(self) -> Resources:
        """What its node must have. Hugepages that no pool offers are a rule's own concern."""
        role = self.role
        size = largest([role.requests, role.task_group.size]) if role.task_group else role.requests
        return {
            name: amount
            for name, amount in {**size, PODS: UNIT}.items()
            if name != _POD_INTERFACES and (not name.startswith(HUGEPAGES) or self.is_offered(name))
        }

    @cached_property
    def machines(self) -> Mapping[Pool, Choice]:
        """Those that it allows and that are large enough, by pool."""
        allowed = self.placement.machines.items()
        found = ((pool, pool.index.holding(self.size, choice)) for pool, choice in allowed)
        return {pool: choice for pool, choice in found if choice}

    @property
    def pool(self) -> Pool | None:
        """The first that Karpenter would try."""
        return next(iter(self.machines), None)

    @cached_property
    def gap(self) -> str | None:
        """What is missing that might give it more machines."""
        for pool in self.placement.pools:
            if pool.gap and not (pool.is_ours and not pool.machines):
                return pool.gap
        if STORAGE in self.role.requests:
            diskless = {name: amount for name, amount in self.size.items() if name != STORAGE}
            for pool, choice in self.placement.machines.items():
                if pool not in self.machines and pool.index.holding(diskless, choice):
                    known(pool.node_class.disks)
                    if pool.node_class.entry is None:
                        name = pool.at(*NODE, "nodeClassRef", "name")
                        return f"the node class {name}, which sizes the disk, is not in the input"
        return None

    def is_offered(self, resource: str) -> bool:
        return any(resource in pool.most_room for pool in self.placement.machines)


class GangFit:
    """A gang's roles on their pools."""

    def __init__(self, gang: Gang, placements: Placements) -> None:
        self.gang, self.entry = gang, gang.entry
        self.roles = tuple(RoleFit(role, placements) for role in gang.active_roles)

    @cached_property
    def launches(self) -> list[Launch] | None:
        """The nodes for the gang's minimum, whatever the limits. None if some role fits nowhere."""
        if not all(fit.machines for fit in self.roles):
            return None
        return pack(self._batches, within_limits=False)

    @cached_property
    def nodes(self) -> Mapping[str, int] | None:
        """By pool."""
        if self.launches is None:
            return None
        nodes: dict[str, int] = {}
        for launch in self.launches:
            nodes[launch.pool.name] = nodes.get(launch.pool.name, 0) + launch.count
        return nodes

    @property
    def spans_nodes(self) -> bool:
        """Where its machines are not known, any two pods might."""
        return (sum(self.nodes.values()) if self.nodes else self.gang.minimum) > 1

    @cached_property
    def charges(self) -> Mapping[Pool, Resources]:
        """What its nodes take of each limit."""
        charges: dict[Pool, dict[str, int]] = {}
        for launch in self.launches or ():
            charged = charges.setdefault(launch.pool, dict.fromkeys(launch.pool.limits, 0))
            for name in charged:
                charged[name] += launch.machine.charge(name) * launch.count
        return charges

    @cached_property
    def is_within_limits(self) -> bool | None:
        """False only if no choice of nodes is. None: some may be, but not Karpenter's."""
        is_clear = all(
            amount <= pool.limits[name]
            for pool, charged in self.charges.items()
            for name, amount in charged.items()
        )
        if is_clear or pack(self._batches, within_limits=True) is not None:
            return True
        return False if is_feasible(self._batches) is False else None

    @cached_property
    def _batches(self) -> list[Batch]:
        batches: dict[Any, Batch] = {}
        for fit in self.roles:
            if count := fit.role.minimum:
                claims = _claims(fit.role)
                key = (fit.placement, frozenset(fit.size.items()), claims)
                alike = batches.get(key)
                batches[key] = (
                    replace(alike, count=alike.count + count)
                    if alike
                    else Batch(fit.size, count, fit.machines, claims)
                )
        return list(batches.values())


def _claims(role: Role) -> frozenset[str]:
    labels = {**role.labels, **role.operator_labels} if role.pod_spec.get("affinity") else {}
    return exclusive_claims(role.template, labels)
