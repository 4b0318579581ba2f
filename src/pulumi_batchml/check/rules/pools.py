"""Rules that keep a pool able to launch nodes that a gang can use."""

import itertools
from collections.abc import Iterator
from contextlib import suppress

from pulumi_batchml.check.analysis.daemons import TEMPLATE
from pulumi_batchml.check.analysis.fit import GangFit
from pulumi_batchml.check.analysis.node_labels import allowed_types
from pulumi_batchml.check.analysis.placement import Placement
from pulumi_batchml.check.analysis.plugin_reach import kept_off, unmet_label
from pulumi_batchml.check.analysis.pool_advice import meant_by, respelling
from pulumi_batchml.check.analysis.pools import NODE, Pool
from pulumi_batchml.check.analysis.snapshot import Complete, GangPool, Snapshot
from pulumi_batchml.check.rules.finding import ERROR, UNDECIDED, WARNING, Fault, error_if, fault
from pulumi_batchml.check.rules.rule import KARPENTER, OURS, rule
from pulumi_batchml.check.rules.subjects import gang_pools
from pulumi_batchml.core.catalog.instance_types import catalog
from pulumi_batchml.core.catalog.offer import takes_interfaces
from pulumi_batchml.core.kube.placement import (
    INSTANCE_TYPE,
    ZONE,
    can_match,
    keeps_to_one_zone,
    values_allowed,
)
from pulumi_batchml.core.kube.resources import COUNTED_AS, EFA, GPU
from pulumi_batchml.core.kube.unknown import UndecidedError, attempt
from pulumi_batchml.core.model import labels

_REQUIREMENTS = ("spec", *NODE, "requirements")


@rule("gang-pool-keeps-marks", ERROR, gang_pools, OURS, is_self_contained=True)
def keeps_marks(held: GangPool, _: Snapshot) -> Iterator[Fault]:
    """Jobs find a pool by its label, and only its taint keeps every other pod off its nodes.

    Fix: keep the label and the taint batchml.io/pool.
    """
    pool = held.pool
    if not pool.is_ours:
        return
    if labels.pool_taint(pool.name) not in pool.taints:
        fix = f"keep {labels.POOL}={pool.name}:NoSchedule in spec.template.spec.taints"
        problem = "lacks its taint, so any pending pod can launch its nodes"
        yield fault(held.entry, problem, fix, ("spec", *NODE, "taints"))
    elif pool.own_labels.get(labels.POOL) != pool.name:
        fix = f"keep {labels.POOL}: {pool.name} in spec.template.metadata.labels"
        problem = "lacks its label, so no job can select it"
        yield fault(held.entry, problem, fix, ("spec", "template", "metadata"))


@rule("gang-pool-has-no-machine", ERROR, gang_pools, KARPENTER)
def no_machine(held: GangPool, _: Snapshot) -> Iterator[Fault]:
    """A pool whose requirements exclude each other launches nothing, and says so only in a log.

    Fix: correct the requirements.
    """
    pool = held.pool
    if pool.machines or pool.is_elsewhere:
        return
    if not pool.is_ours and (cause := next(_misnamed(pool), None) or _unsuited(pool)):
        yield cause
        return
    named = {value for _, value in _named_types(pool)}
    families = {name.partition(".")[0] for name in catalog()}
    if pool.is_ours or {name.partition(".")[0] for name in named} <= families:
        fix = "correct their spelling, or drop the one that excludes the others"
        if pool.is_ours:
            fix = f"name the types in pools.{pool.name}.instanceTypes, not in an override"
        is_certain = pool.is_ours or (bool(named) and named <= {*catalog(), *families})
        problem = "has requirements that no known instance type meets"
        if key := _key_of_no_type(pool):
            problem += f": its {key} alone rules out all"
        yield fault(held.entry, problem, fix, _REQUIREMENTS, severity=error_if(is_certain))


def _key_of_no_type(pool: Pool) -> str | None:
    types, own = catalog().values(), pool.requirements
    return next((r["key"] for r in own if not allowed_types(types, [r], pool.is_auto_mode)), None)


def _wanted_pools(snapshot: Snapshot) -> list[GangPool]:
    """With those that a job selects, and on whose other types it does not fit."""
    held = {one.pool: one for one in snapshot.gang_pools}
    for fit in snapshot.fits if len(held) < len(snapshot.pools) else ():
        for role in (role for role in fit.roles if not role.landing_pools):
            with suppress(UndecidedError):
                held |= {p: GangPool(p, False) for p in role.placement.machines if p not in held}
    return list(held.values())


@rule("gang-pool-names-types", WARNING, _wanted_pools, KARPENTER, unless=(no_machine.id,))
def names_types(held: GangPool, _: Snapshot) -> Iterator[Fault]:
    """A requirement may list a name that no instance type has, such as the family p6 for p6-b200.
    Nothing refuses it, and the pool launches only its other types.

    Fix: write the name as EC2 does.
    """
    if held.pool.machines and not held.pool.is_ours:  # Ours may describe types of their own.
        yield from itertools.islice(_misnamed(held.pool), 1)


def _named_types(pool: Pool) -> Iterator[tuple[str, str]]:
    """The types and families that it lists, each after its key."""
    for requirement in pool.requirements:
        key = requirement["key"]
        is_name = key == INSTANCE_TYPE or key.endswith("/instance-family")
        if is_name and requirement.get("operator") == "In":
            yield from ((key, str(value)) for value in requirement.get("values") or ())


def _misnamed(pool: Pool) -> Iterator[Fault]:
    for key in (one["key"] for one in pool.requirements if one.get("operator") == "In"):
        if fix := respelling(pool, key):
            problem = f"requires the label {key}, which its nodes never have"
            severity = error_if(not pool.machines)
            yield fault(pool.entry, problem, fix, _REQUIREMENTS, severity=severity)
    for key, value in _named_types(pool):
        if meant := meant_by(key, value):
            problem = f"allows {value} as {key}, which is the name of no instance type or family"
            fix = f"replace {value} with {', '.join(meant)}"
            yield fault(pool.entry, problem, fix, _REQUIREMENTS, severity=WARNING)


def _unsuited(pool: Pool) -> Fault | None:
    """Karpenter leaves out, in silence, each type that cannot have the listed interfaces."""
    entry, types = pool.node_class.entry, [machine for machine, _ in pool.allowed_types]
    if entry is None or not types:
        return None
    if any(takes_interfaces(machine, pool.node_class.interfaces) for machine in types):
        return None
    problem = f"lists more network cards or EFA devices than any type of pool {pool.name} has"
    fix = "remove networkInterfaces, so that a node gets its EFA devices when a pod asks for one"
    return fault(entry, problem, fix, ("spec", "networkInterfaces"), [pool.entry])


@rule("gang-pool-single-zone", WARNING, gang_pools, KARPENTER)
def single_zone(held: GangPool, _: Snapshot) -> Iterator[Fault]:
    """Karpenter picks a zone for each node alone. EFA traffic cannot cross zones, and neither can
    a cluster placement group.

    Fix: pin one zone, in the pool or in the pods. In a pool of ours that lists `zones` the gate
    does that, and an override must leave each zone its own NodePool and group.
    """
    pool, node_class = held.pool, held.pool.node_class
    subnets = node_class.at("subnetSelectorTerms")
    if attempt(lambda: bool(subnets) and len(subnets) == 1 and "id" in subnets[0]) is True:
        return
    is_grouped = node_class.at("placementGroupSelector") is not None
    if pool.gate_zones:
        yield from _against_the_gate(pool, is_grouped)
        return
    split = [
        fit.entry
        for fit, one in held.landings
        if (is_grouped or EFA in one.role.requests) and _may_split(fit, is_grouped)
    ]
    has_efa = labels.EFA in pool.own_labels or bool(node_class.efa_devices)
    zones = Placement({}, (), [pool]).zones(pool)
    if split or (
        held.is_declared and (is_grouped or has_efa) and (zones is None or len(zones) > 1)
    ):
        where = f"in {len(zones)} zones" if zones and len(zones) > 1 else "in any zone"
        if zones and len(zones) == 1:
            where = "in another zone than a gang's other pools"
        why = "its placement group holds only one" if is_grouped else "EFA cannot cross zones"
        fix = f"require one value of {ZONE}, here or in the pods' nodeSelector"
        yield fault(held.entry, f"may launch nodes {where}, but {why}", fix, _REQUIREMENTS, split)


@rule("reservation-usable", WARNING, gang_pools, "Karpenter 1.3 to 1.14.1")
def reservation_usable(held: GangPool, snapshot: Snapshot) -> Iterator[Fault]:
    """A reservation is paid for either way, and used only by a pool that allows `reserved`.

    Fix: allow the capacity type reserved, and keep the ReservedCapacity gate on.
    """
    pool = held.pool
    if not pool.node_class.at("capacityReservationSelectorTerms"):
        return
    related = [pool.node_class.entry]
    reserved = {"key": labels.CAPACITY_TYPE, "operator": "In", "values": ["reserved"]}
    karpenter = snapshot.karpenter
    if not can_match(reserved, pool.labels):
        problem = "does not allow the capacity type reserved, so its reservation goes unused"
        yield fault(
            held.entry, problem, f"add reserved to {labels.CAPACITY_TYPE}", _REQUIREMENTS, related
        )
    elif karpenter and not karpenter.gate(
        "ReservedCapacity", (karpenter.version or (2,)) >= (1, 6)
    ):
        problem = "has the gate ReservedCapacity off, so reservations go unused"
        fix = "set settings.featureGates.reservedCapacity to true"
        yield fault(karpenter.entry, problem, fix, karpenter.path, [held.entry, *related])


@rule("static-pool-gate", ERROR, gang_pools, "Karpenter 1.8 to 1.14.1")
def static_pool_gate(held: GangPool, snapshot: Snapshot) -> Iterator[Fault]:
    """A pool with `replicas` never grows for pods, and its own nodes need a gate that is off.

    Fix: turn the StaticCapacity gate on.
    """
    if held.pool.is_static and not (is_on := snapshot.karpenter_gate("StaticCapacity", False)):
        state = (
            "is off" if is_on is False else "is off by default, and Karpenter is not in the input"
        )
        yield fault(
            held.entry,
            f"has replicas, and gets no nodes without the gate StaticCapacity, which {state}",
            "set settings.featureGates.staticCapacity to true in Karpenter's chart",
            ("spec", "replicas"),
            [snapshot.karpenter.entry if snapshot.karpenter else None],
            None if is_on is False else UNDECIDED,
        )


@rule("device-plugin-reaches-pool", ERROR, gang_pools, KARPENTER)
def device_plugin(held: GangPool, snapshot: Snapshot) -> Iterator[Fault]:
    """A node that its device plugin never reaches offers no devices. It is paid for, and never
    removed, since it never counts as initialised.

    Fix: give the plugin a toleration for each of the pool's taints.
    """
    pool, has_discovery = held.pool, not held.pool.is_ours
    for device in (*COUNTED_AS, EFA):
        plugins = [daemon for daemon in snapshot.daemons if device in daemon.devices]
        if not (plugins or Complete.REST in snapshot.complete) or _comes_with(pool, device):
            continue
        users = [fit.entry for fit, one in held.landings if device in one.role.requests]
        is_meant = labels.EFA in pool.own_labels if device == EFA else device == pool.accelerator
        if not (users or (held.is_declared and is_meant)):
            continue
        reasons = [kept_off(plugin, pool, has_discovery) for plugin in plugins]
        if not plugins:
            problem = f"has no device plugin for {device}, so its nodes will offer none"
            yield fault(held.entry, problem, "install one", (), users, error_if(bool(users)))
        elif all(reasons):
            # One that wants to run there is surely the one that is meant.
            plugin, (why, fix) = max(
                ((p, r) for p, r in zip(plugins, reasons, strict=True) if r),
                key=lambda pair: unmet_label(pair[0], pool, has_discovery) is None,
            )
            yield fault(
                plugin.entry,
                f"{why} of pool {pool.name}, so those nodes will offer no devices",
                fix,
                (*TEMPLATE, "spec", "tolerations"),
                [held.entry, *users],
                error_if(bool(users) and unmet_label(plugin, pool, has_discovery) is None),
            )


def _against_the_gate(pool: Pool, is_grouped: bool) -> Iterator[Fault]:
    """What an override can undo of a pool whose gangs each get one of its zones."""
    zones = values_allowed([[]], pool.launch_labels, ZONE)
    own = pool.entry.labels.get(ZONE)
    if zones is not None and (lacking := ({own} if own else pool.gate_zones) - zones):
        problem = f"cannot launch in {', '.join(sorted(lacking))}, where the gate sends gangs"
        fix = f"choose zones in pools.{pool.name}.zones, not in an override"
        yield fault(pool.entry, problem, fix, _REQUIREMENTS, severity=ERROR)
    elif is_grouped and (zones is None or len(zones) > 1):
        problem = "may launch nodes in several zones, but its placement group holds only one"
        fix = f"name groups in pools.{pool.name}.placementGroups, and override no zone or group"
        yield fault(pool.entry, problem, fix, _REQUIREMENTS, severity=ERROR)


def _may_split(fit: GangFit, is_grouped: bool) -> bool:
    roles = [one for one in fit.roles if is_grouped or EFA in one.role.requests]
    if not fit.spans_nodes or sum(one.role.replicas for one in roles) < 2:
        return False
    if sum(one.role.replicas for one in roles if not keeps_to_one_zone(one.role.pod_spec)) <= 1:
        return False  # The others follow it.
    zones = {one.placement.zones(pool) for one in roles for pool in one.landing_pools}
    return None in zones or len(frozenset().union(*filter(None, zones))) > 1


def _comes_with(pool: Pool, device: str) -> bool:
    has_own = device == GPU and attempt(lambda: pool.node_class.kubelet.is_bottlerocket) is True
    return has_own or pool.is_fake or pool.is_auto_mode
