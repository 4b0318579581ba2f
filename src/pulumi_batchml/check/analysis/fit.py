"""Where a gang's roles can run, and on how many nodes."""

from collections.abc import Mapping, Sequence
from typing import Any

from pulumi_batchml.cheap import changed, kept
from pulumi_batchml.check.analysis.feasibility import is_feasible
from pulumi_batchml.check.analysis.machines import Choice
from pulumi_batchml.check.analysis.packing import Batch, Launch, pack
from pulumi_batchml.check.analysis.placement import Placement, Placements
from pulumi_batchml.check.analysis.pools import NODE, Pool
from pulumi_batchml.core.kube.node_count import node_count
from pulumi_batchml.core.kube.objects import dig
from pulumi_batchml.core.kube.placement import exclusive_claims
from pulumi_batchml.core.kube.quantity import UNIT
from pulumi_batchml.core.kube.resources import HUGEPAGES, PODS, STORAGE, Resources, largest
from pulumi_batchml.core.kube.unknown import UndecidedError, attempt, is_unknown, known
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.gang import Gang, Role

# Its number follows from the instance type, which the catalog does not record.
_POD_INTERFACES = "vpc.amazonaws.com/pod-eni"


class RoleFit:
    """What the known pools can do for one role. Each step is worked out when it is asked for."""

    def __init__(self, role: Role, placements: Placements) -> None:
        self.role = role
        self._placements = placements

    @kept
    def placement(self) -> Placement:
        return self._placements.of(self.role.pod_spec, self.role.requests)

    @kept
    def size(self) -> Resources:
        """What its node must have. Hugepages that no pool offers are a rule's own concern."""
        role = self.role
        size = largest([role.requests, role.placeholder]) if role.placeholder else role.requests
        size = {**size, PODS: UNIT}
        size.pop(_POD_INTERFACES, None)
        for name in [name for name in size if name.startswith(HUGEPAGES)]:
            if not self.is_offered(name):
                del size[name]
        return size

    @kept
    def machines(self) -> Mapping[Pool, Choice]:
        """Those that it allows and that are large enough, by pool."""
        allowed = self.placement.machines.items()
        holding = ((pool, pool.index.holding(self.size, choice)) for pool, choice in allowed)
        return {pool: pool.of_least_size(held) for pool, held in holding if held}

    @property
    def pool(self) -> Pool | None:
        """The first that Karpenter would try."""
        return next(iter(self.machines), None)

    @kept
    def gap(self) -> str | None:
        """What is missing that might give it more machines."""
        if self._placements.gap:
            return self._placements.gap
        for pool in self.placement.pools:
            if pool.gap and not (pool.is_ours and not pool.machines):
                return pool.gap
        if self.placement.machines and STORAGE in self.role.requests:
            diskless = {name: amount for name, amount in self.size.items() if name != STORAGE}
            for pool, choice in self.placement.machines.items():
                if pool not in self.machines and pool.index.holding(diskless, choice):
                    known(pool.node_class.disks)
                    if pool.node_class.entry is None:
                        name = pool.at(*NODE, "nodeClassRef", "name")
                        return f"the node class {name}, which sizes the disk, is not in the input"
        return None

    @kept
    def landing_pools(self) -> Sequence[Pool]:
        """Where it can run, as far as that can be told."""
        try:
            if self.gap is None:
                return list(self.machines)
            pools = self.placement.pools
            return [
                pool for pool in pools if pool in self.machines or pool.gap or not self.machines
            ]
        except UndecidedError:
            named = attempt(lambda: self.placement.pools if self.placement.is_confined else [])
            return () if is_unknown(named) else named

    def is_offered(self, resource: str) -> bool:
        return any(resource in pool.most_room for pool in self.placement.machines)


class GangFit:
    """A gang's roles on their pools."""

    def __init__(self, gang: Gang, placements: Placements) -> None:
        self.gang, self.entry = gang, gang.entry
        self.roles = tuple(RoleFit(role, placements) for role in gang.active_roles)
        self._placements = placements

    def stays_within(self, nodes: Mapping[str, int], more: int | None = None) -> bool:
        """Whether that many nodes of each pool hold it, with each role at its most.

        `more` bounds how far a role may be above its minimum.
        """
        counts = [most_pods(role, more) for role in self.gang.roles]
        if None in counts:
            return False
        roles = (changed(r, minimum=n) for r, n in zip(self.gang.roles, counts, strict=True))
        most = GangFit(changed(self.gang, roles=tuple(roles)), self._placements).nodes
        return most is not None and all(n <= nodes.get(pool, n) for pool, n in most.items())

    def repeated(self, times: int) -> "GangFit":
        """That many gangs like it, at once."""
        roles = tuple(changed(role, minimum=role.minimum * times) for role in self.gang.roles)
        return GangFit(changed(self.gang, roles=roles), self._placements)

    @kept
    def launches(self) -> list[Launch] | None:
        """The nodes for the gang's minimum, whatever the limits. None if some role fits nowhere."""
        if not all(fit.machines for fit in self.roles):
            return None
        return pack(self._batches, within_limits=False)

    @kept
    def nodes(self) -> Mapping[str, int] | None:
        """By pool."""
        if self.launches is None:
            return None
        nodes: dict[str, int] = {}
        for launch in self.launches:
            nodes[launch.pool.name] = nodes.get(launch.pool.name, 0) + launch.nodes
        return nodes

    @kept
    def counted_nodes(self) -> Mapping[str, float]:
        """The same as a quota counts them. Empty if some role fits nowhere."""
        nodes: dict[str, float] = {}
        for pool, machine, count in self.launches or ():
            nodes[pool.name] = node_count(nodes.get(pool.name, 0) + count * pool.weight(machine))
        return nodes

    @kept
    def needs_launch(self) -> bool:
        """Whether some of its nodes come only once its pods ask for them."""
        return any(not pool.is_static for fit in self.roles for pool in fit.landing_pools)

    @kept
    def requests(self) -> Resources:
        """Of its minimum."""
        return self.gang.minimum_requests

    @property
    def spans_nodes(self) -> bool:
        """Where its machines are not known, any two pods might."""
        return (sum(self.nodes.values()) if self.nodes else self.gang.minimum) > 1

    @kept
    def charges(self) -> Mapping[Pool, Resources]:
        """What its nodes take of each limit."""
        charges: dict[Pool, dict[str, int]] = {}
        for launch in self.launches or ():
            charged = charges.setdefault(launch.pool, dict.fromkeys(launch.pool.limits, 0))
            for name in charged:
                charged[name] += launch.machine.charge(name) * launch.nodes
        return charges

    @kept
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

    @kept
    def _batches(self) -> list[Batch]:
        batches: dict[Any, Batch] = {}
        for fit in self.roles:
            if count := fit.role.minimum:
                claims = _claims(fit.role)
                key = (fit.placement, frozenset(fit.size.items()), claims)
                count += batches[key].pods if key in batches else 0
                bought_as = dig(fit.role.pod_spec, "nodeSelector", labels.CAPACITY_TYPE)
                batches[key] = Batch(fit.size, count, fit.machines, claims, bought_as)
        return list(batches.values())


def most_pods(role: Role, more: int | None = None) -> int | None:
    """None: there is no bound."""
    own = None if role.growth is None else role.replicas + role.growth
    bounds = (own, None if more is None else role.minimum + more)
    return min((bound for bound in bounds if bound is not None), default=None)


def _claims(role: Role) -> frozenset[str]:
    pod = role.pod_spec
    if not (pod.get("affinity") or any("ports" in container for container in pod["containers"])):
        return frozenset()
    labels = {**role.labels, **role.operator_labels} if pod.get("affinity") else {}
    return exclusive_claims(role.template, labels)
