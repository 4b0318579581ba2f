"""Rules that compare a gang with the nodes that it will land on."""

import re
from collections.abc import Iterator

from pulumi_batchml.check.analysis.eviction import deadline_of, expiry_of, outlasts, reprieve
from pulumi_batchml.check.analysis.fit import GangFit, RoleFit
from pulumi_batchml.check.analysis.machines import Machine
from pulumi_batchml.check.analysis.ordinary_jobs import with_pinned_jobs, with_stranded_jobs
from pulumi_batchml.check.analysis.pool_advice import (
    LEAVE_AUTO_MODE,
    larger_disk,
    more_pods,
    respelling,
    selector_meant,
    widening,
)
from pulumi_batchml.check.analysis.pools import Pool
from pulumi_batchml.check.analysis.snapshot import Complete, Snapshot
from pulumi_batchml.check.rules.finding import (
    ERROR,
    UNDECIDED,
    WARNING,
    Fault,
    Severity,
    error_if,
    fault,
)
from pulumi_batchml.check.rules.rule import KARPENTER, rule
from pulumi_batchml.check.rules.subjects import fits, gang_fault, when, worst_among
from pulumi_batchml.core.catalog.instance_types import catalog
from pulumi_batchml.core.jobs.kinds import is_preparable
from pulumi_batchml.core.kube.duration import duration_text
from pulumi_batchml.core.kube.placement import unmet_requirement, unmet_term
from pulumi_batchml.core.kube.quantity import GIB, format_quantity
from pulumi_batchml.core.kube.resources import (
    COUNTED_AS,
    EFA,
    HUGEPAGES,
    PODS,
    STORAGE,
    accelerator_in,
    describe,
    exceeded,
    is_device,
    passed,
)
from pulumi_batchml.core.kube.unknown import attempt, known
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.gang import Gang
from pulumi_batchml.errors import nearest

MATCHES_POOL = "gang-matches-pool"
FITS_NODE = "gang-pod-fits-node"
FITS_LIMITS = "gang-pool-limit-fits-gang"

_PLACED = when(lambda _: True, with_stranded_jobs)
_MISSPELT = 0.7
_NODE_GROUP = "eks.amazonaws.com/nodegroup"
_ANY_HUGEPAGES = (
    "add a NodeOverlay with that capacity and turn its gate on in Karpenter, or drop the request"
)
_OUR_HUGEPAGES = "use a pool with efa and karpenter.featureGates.nodeOverlay, or drop the request"
_OTHER_GPUS = re.compile(r"/(v?gpu|mig-)")  # Of another make, or a part of one.
_GIVE_POOLS = "give the check the cluster's NodePools too, or its --stack"


@rule(MATCHES_POOL, ERROR, _PLACED, KARPENTER, decides_fit=True)
def matches_pool(fit: GangFit, snapshot: Snapshot) -> Iterator[Fault]:
    """Karpenter launches nothing for a pod whose selectors or tolerations rule out every pool. A
    warning where the pod names no pool in sight, since it may be meant for another.

    Fix: correct the selector, or tolerate the pool's taints.
    """
    if not snapshot.pools:
        problem = "may or may not fit: the NodePools that it would use are not known"
        yield gang_fault(fit.gang, problem, _GIVE_POOLS, severity=UNDECIDED)
        return
    yield from worst_among(fit.roles, lambda one: _lost(fit.gang, one, snapshot))


def _lost(gang: Gang, one: RoleFit, snapshot: Snapshot) -> Fault | None:
    placement = one.placement
    if placement.machines or one.gap:
        return None
    problem, fix, pool = _mismatch(gang, one, snapshot)
    severity = error_if(_has_no_other_pool(one, snapshot))
    if severity is ERROR:
        problem += ", so it will stay Pending"
    elif _NODE_GROUP in (one.role.pod_spec.get("nodeSelector") or ()):
        problem = f"{one.role.name} runs on a managed node group, whose room is not known"
        fix, severity = "check that group's size by hand", UNDECIDED
    elif any(placement.terms) or placement.devices:
        problem += ", so it will stay Pending unless the cluster has other nodes for it"
    else:  # It asks for nothing special, and most clusters have such nodes.
        problem = f"{one.role.name} can use none of the pools in the input, but may use others"
        fix, severity = _GIVE_POOLS, UNDECIDED
    return gang_fault(gang, problem, fix, (), [pool.entry if pool else None], severity, one.role)


@rule(FITS_NODE, ERROR, _PLACED, KARPENTER, decides_fit=True)
def pod_fits_node(fit: GangFit, snapshot: Snapshot) -> Iterator[Fault]:
    """A node offers less than its type's size: the system and DaemonSets take their part first,
    also of its maxPods, and local NVMe counts only under instanceStorePolicy: RAID0.

    Fix: ask for less in each pod, or allow a larger type.
    """
    if snapshot.pools:
        yield from worst_among(fit.roles, lambda one: _too_large(fit.gang, one, snapshot))


def _too_large(gang: Gang, one: RoleFit, snapshot: Snapshot) -> Fault | None:
    role = one.role
    if one.machines:
        for pool in one.machines:
            known(pool.unknown_daemon)
        return None
    if one.gap:
        problem = f"{role.name} may or may not fit a node: {one.gap}"
        fix = "add what is missing to the input, or check this by hand"
        return gang_fault(gang, problem, fix, severity=UNDECIDED, role=role)
    if not one.placement.machines:
        return None
    pool, machine = nearest_machine(one)
    name = exceeded(one.size, machine.room)[0]
    room = machine.room.get(name, 0)
    # A NodeOverlay that is declared elsewhere may announce any other resource.
    is_modelled = not is_device(name) or name in (*COUNTED_AS, EFA)
    is_certain = _has_no_other_pool(one, snapshot) or one.placement.names_types
    if name == PODS and (pool.kubelet.max_pods is not None or pool.kubelet.pods_per_core):
        return _no_place(gang, pool, machine, error_if(_has_no_other_pool(one, snapshot)))
    return gang_fault(
        gang,
        f"each {role.name} pod needs {describe(name, one.size[name])}, but a {machine.name} of "
        f"pool {pool.name} has room for {describe(name, room)}, so no node will be launched",
        _smaller_pod_fix(name, one, pool, machine, snapshot),
        related=[pool.entry, pool.node_class.entry if name in (STORAGE, EFA) else None],
        severity=error_if(is_certain and (is_modelled or bool(snapshot.complete))),
        role=role,
    )


def _no_place(gang: Gang, pool: Pool, machine: Machine, severity: Severity) -> Fault:
    """It is the kubelet's setting that is wrong, however many jobs wait."""
    holder, path = pool.kubelet_holder
    key, fix = more_pods(pool, machine)
    allowed = describe(PODS, machine.capacity.get(PODS, 0))
    daemons = [daemon.entry for daemon in pool.daemons_on(machine)]
    problem = (
        f"allows {allowed} on a {machine.name} by {key}, and DaemonSets take {len(daemons)}, so "
        f"pool {pool.name} will launch no node for a job"
    )
    return fault(holder, problem, fix, (*path, key), [gang.entry, pool.entry, *daemons], severity)


@rule(
    "hugepages-need-overlay",
    ERROR,
    fits,
    "Karpenter 1.7 to 1.14.1",
    unless=(FITS_NODE,),
    decides_fit=True,
)
def hugepages(fit: GangFit, snapshot: Snapshot) -> Iterator[Fault]:
    """Karpenter believes that no instance type has hugepages, unless a NodeOverlay says so.

    Fix: add a NodeOverlay with that capacity and turn its gate on, or drop the request.
    """
    for one in fit.roles if snapshot.pools else ():
        asked = [name for name in one.role.requests if name.startswith(HUGEPAGES)]
        if not asked or not (pools := [p for p in one.placement.machines if not p.is_static]):
            continue
        karpenter = snapshot.karpenter
        is_off = snapshot.karpenter_gate("NodeOverlay", False) is False
        if missing := [name for name in asked if name not in one.size]:
            why = "the gate NodeOverlay is off" if is_off else "no NodeOverlay in the input adds it"
            yield gang_fault(
                fit.gang,
                f"{one.role.name} asks for {missing[0]}, and {why}, so no node will be launched",
                _OUR_HUGEPAGES if pools[0].is_ours else _ANY_HUGEPAGES,
                related=[*(pool.entry for pool in pools), karpenter.entry if karpenter else None],
                severity=error_if(is_off or bool(snapshot.complete)),
                role=one.role,
            )
            return
        if EFA not in one.size and all(map(_attaches_efa_on_request, pools)):
            yield gang_fault(
                fit.gang,
                f"{one.role.name} asks for {asked[0]} and no EFA device, but a node of pool "
                f"{pools[0].name} has hugepages only if the pod that launched it asked for one",
                f"ask for {EFA} too, or drop the request",
                related=[pool.entry for pool in pools],
                severity=WARNING,
                role=one.role,
            )


def _attaches_efa_on_request(pool: Pool) -> bool:
    return pool.is_our_efa_pool and bool(pool.node_class.entry) and not pool.node_class.interfaces


@rule(FITS_LIMITS, ERROR, fits, KARPENTER, unless=("gang-fits-queue",), decides_fit=True)
def fits_limits(fit: GangFit, snapshot: Snapshot) -> Iterator[Fault]:
    """A pool's limits are charged for whole instances, not for what pods request. Karpenter
    launches the nodes that fit, which then wait for the rest for good.

    Fix: raise the limit to whole nodes for the gang, or shrink the job.
    """
    if not snapshot.pools or not fit.launches or fit.is_within_limits:
        return
    pool, name = next(
        (pool, name) for pool, taken in fit.charges.items() for name in passed(taken, pool.limits)
    )
    here = [launch for launch in fit.launches if launch.pool is pool]
    nodes = sum(launch.nodes for launch in here)
    types = ", ".join(dict.fromkeys(launch.machine.name for launch in here))
    charged, limit = fit.charges[pool][name], pool.limits[name]
    problem = (
        f"needs {nodes} {types} at once, which count as {describe(name, charged)}, "
        f"but pool {pool.name} stops at {describe(name, limit)}"
    )
    gap = next(filter(None, (one.gap for one in fit.roles)), None)
    is_confined = all(_has_no_other_pool(one, snapshot) for one in fit.roles)
    severity = error_if(is_confined and not fit.gang.runs_short and not fit.gang.has_choice)
    if gap or fit.is_within_limits is None:
        problem += f"; {gap or 'it may fit if Karpenter happens to pick other nodes'}"
        severity = UNDECIDED
    else:
        problem += (
            ", so it will run short" if fit.gang.runs_short else ", so it will never be whole"
        )
        if not is_confined:
            problem += " unless the cluster has other pools for it"
        elif fit.gang.has_choice:
            problem += " unless other pods make up its minimum"
    key = f"spec.limits.{name}" if not pool.is_static else "spec.replicas"
    fix = f"raise {key} of the pool to {format_quantity(charged)}, or shrink the job"
    pools = [pool.entry for one in fit.roles for pool in one.machines]
    yield gang_fault(fit.gang, problem, fix, (), [pool.entry, *pools], severity)


def _has_expiry(snapshot: Snapshot) -> bool:
    return any(map(expiry_of, snapshot.pools.values()))


@rule("job-outlasts-node", WARNING, when(_has_expiry, with_pinned_jobs), KARPENTER)
def outlasts_node(fit: GangFit, snapshot: Snapshot) -> Iterator[Fault]:
    """A node is drained at its expireAfter. A pod that is marked do-not-disrupt stays, but only
    for the pool's terminationGracePeriod if it has one. A job whose deadline is longer than that
    cannot use all of it, even on a new node.

    Fix: set the pool's expireAfter to Never.
    """
    gang = fit.gang
    short = [
        (pool, one.role)
        for one in fit.roles
        for pool in one.landing_pools
        if attempt(outlasts, pool, gang, one.role, snapshot) is True  # Or gang-pool-expiry warns.
    ]
    if not short:
        return
    pool, role = short[0]
    more = reprieve(pool, gang, role, snapshot)
    then = f"kills even protected pods {duration_text(more)} later" if more else "evicts its pods"
    problem = (
        f"may run for {duration_text(deadline_of(gang, role) or 0)}, but pool {pool.name} expires "
        f"each node after {expiry_of(pool)} and {then}, so a longer run is cut short"
    )
    pools = list(dict.fromkeys(pool.entry for pool, _ in short))
    names = " and ".join(one.reference for one in pools)
    fix = f"set spec.template.spec.expireAfter of {names} to Never"
    if any(pool.is_auto_mode for pool, _ in short):
        fix = LEAVE_AUTO_MODE
    yield gang_fault(gang, problem, fix, related=pools)


def _has_no_other_pool(one: RoleFit, snapshot: Snapshot) -> bool:
    return Complete.PLATFORM in snapshot.complete or one.placement.is_confined


def _mismatch(gang: Gang, one: RoleFit, snapshot: Snapshot) -> tuple[str, str, Pool | None]:
    role, placement = one.role, one.placement
    pools = list(snapshot.pools.values())
    if labels.POOL not in (role.pod_spec.get("nodeSelector") or ()) and all(
        p.is_ours for p in pools
    ):
        fix = "run it through batchml prepare, or check it with --team as prepare would leave it"
        if not is_preparable(gang.entry.value) or gang.reference.partition("/")[0] != gang.kind:
            fix = f"select and tolerate {labels.POOL} by hand, since prepare takes no {gang.kind}"
        return f"{role.name} can use none of the pools", fix, None
    suitable = sorted(placement.selected, key=lambda pool: not _is_of_its_sort(one, pool))
    pool = next(iter(suitable), None) or max(pools, key=lambda p: _likeness(one, p))
    if suitable and (taint := placement.untolerated(pool)):
        problem = f"{role.name} does not tolerate the taint {taint['key']} of pool {pool.name}"
        return problem, f"add the toleration {{key: {taint['key']}, operator: Exists}}", pool
    if not pool.machines:
        return f"{role.name} selects pool {pool.name}, which has no machines", "mend the pool", pool
    unmet = unmet_requirement(role.pod_spec, pool.machines[0].labels)
    problem = f"{role.name} needs a node with {unmet}, which pool {pool.name} never has"
    expression = unmet_term(placement.terms, pool.machines[0].labels)
    if pool.is_ours or expression is None:
        machines = (m for other in pools if _is_of_its_sort(one, other) for m in other.machines)
        is_met = expression and any(not unmet_term([[expression]], m.labels) for m in machines)
        fix = "remove that selector or affinity"
        return problem, f"{fix}, or use another pool" if is_met else fix, pool
    if respelt := respelling(pool, expression["key"]) or selector_meant(pool, expression):
        return problem, respelt, pool
    why, widen = widening(pool, placement.terms[0], expression) or ("", "use another pool")
    return problem + why, f"{widen}, or remove that selector or affinity", pool


def _likeness(one: RoleFit, pool: Pool) -> tuple[int, bool]:
    selector = one.role.pod_spec.get("nodeSelector") or {}
    own_labels = {**pool.own_labels, labels.NODE_POOL: pool.name}
    shared = sum(own_labels.get(key) == value for key, value in selector.items())
    return shared, _is_of_its_sort(one, pool)


def _is_of_its_sort(one: RoleFit, pool: Pool) -> bool:
    return attempt(lambda: pool.accelerator == one.role.accelerator) is True


def nearest_machine(one: RoleFit) -> tuple[Pool, Machine]:
    """The one that lacks the fewest things, and of those the largest."""
    best = []
    for pool, choice in one.placement.machines.items():
        for name in sorted(one.size, key=lambda name: not is_device(name)):
            choice = pool.index.holding({name: one.size[name]}, choice) or choice
        best += [(pool, machine) for _, machine in pool.index.each(choice)]

    def shortfall(pair: tuple[Pool, Machine]) -> tuple[int, int]:
        lacking = exceeded(one.size, pair[1].room)
        return len(lacking), -pair[1].room.get(lacking[0], 0)

    return min(best, key=shortfall)


def _smaller_pod_fix(
    resource: str, one: RoleFit, pool: Pool, machine: Machine, snapshot: Snapshot
) -> str:
    if not (room := machine.room.get(resource)):
        return _lacking_fix(resource, pool, machine, snapshot)
    pools = snapshot.pools.values()
    larger = larger_disk(pool, machine, one.size[resource]) if resource == STORAGE else None
    if owner := next((other.name for other in pools if other.helper_pool == pool.name), None):
        larger = f"set pools.{owner}.helpers.instanceType to a larger type"
    if room > GIB:  # Rounded as it is printed, it must still fit.
        room = room * 100 // GIB * GIB // 100
    smaller = f"ask for at most {describe(resource, room)} in each pod"
    if one.role.placeholder and one.role.placeholder.get(resource, 0) > room:
        smaller += " and its placeholder"
    if not larger and (pool.is_ours and _is_largest_of_its_family(machine)):
        return smaller
    return f"{smaller}, or {larger or 'use a pool of larger nodes'}"


def _is_largest_of_its_family(machine: Machine) -> bool:
    family, types = machine.name.partition(".")[0], catalog()
    sizes = [one.vcpus for name, one in types.items() if name.partition(".")[0] == family]
    return machine.name in types and types[machine.name].vcpus == max(sizes)


def _lacking_fix(resource: str, pool: Pool, machine: Machine, snapshot: Snapshot) -> str:
    """For a resource of which the node has none."""
    if (whole := COUNTED_AS.get(resource)) in machine.room:
        return f"ask for whole devices, as {whole} in place of {resource}"
    others = (one for one in snapshot.pools.values() if one is not pool)
    if other := next((one for one in others if resource in one.most_room), None):
        return f"use pool {other.name}"
    node_class = pool.node_class
    if resource == EFA and node_class.entry and node_class.efa_devices == 0:
        return f"remove the request, or remove networkInterfaces from {node_class.entry.reference}"
    if resource not in (*COUNTED_AS, EFA) and (meant := _device_meant(resource, machine)):
        return f"ask for {meant} in place of {resource}"
    own = accelerator_in(machine.room)
    if own and not pool.is_ours and (resource in COUNTED_AS or _OTHER_GPUS.search(resource)):
        return f"ask for {own} in place of {resource}"
    return "remove the request: no pool offers that"


def _device_meant(resource: str, machine: Machine) -> str | None:
    """By its last part, or else by its whole name."""
    devices = {name.rpartition("/")[2]: name for name in machine.room if is_device(name)}
    short = nearest(resource.rpartition("/")[2], devices, _MISSPELT)
    return devices[short] if short else nearest(resource, devices.values(), _MISSPELT)
