"""Rules about the claims that a gang's pods mount."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from pulumi_batchml.check.analysis.fit import GangFit, RoleFit
from pulumi_batchml.check.analysis.made_pods import Pod, gang_workloads
from pulumi_batchml.check.analysis.snapshot import Complete, Snapshot
from pulumi_batchml.check.analysis.volumes import CLAIM, EBS, MANY_NODES, Volume, volumes_of
from pulumi_batchml.check.rules.finding import ERROR, UNDECIDED, WARNING, Fault, error_if, fault
from pulumi_batchml.check.rules.rule import KUBERNETES, rule
from pulumi_batchml.check.rules.subjects import gang_fault, when
from pulumi_batchml.core.jobs.products import texts
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import dig
from pulumi_batchml.core.kube.placement import (
    HOSTNAME,
    ZONE,
    exclusive_claims,
    own_terms,
    values_allowed,
)
from pulumi_batchml.core.kube.resources import times, total
from pulumi_batchml.core.kube.unknown import attempt

_ONE_POD = "ReadWriteOncePod"
_SHARED_CLASS = "a class of shared storage, such as EFS or FSx"
_ZONE_REACHABLE = "volume-zone-reachable"


@dataclass(frozen=True, eq=False)
class Mounts:
    """A gang whose pods mount claims."""

    fit: GangFit
    pods: Sequence[Pod]
    snapshot: Snapshot

    @property
    def entry(self) -> Entry:
        return self.fit.entry

    @cached_property
    def by_role(self) -> list[tuple[RoleFit, list[Volume]]]:
        fits = {id(one.role): one for one in self.fit.roles}
        return [(fits[id(p.role)], list(volumes_of(p, self.snapshot))) for p in self.pods]

    @property
    def volumes(self) -> list[Volume]:
        return list({one.name: one for _, own in self.by_role for one in own}.values())


def _mounts(snapshot: Snapshot) -> list[Mounts]:
    return [
        Mounts(fit, one.pods, snapshot)
        for fit, one in zip(snapshot.fits, snapshot.once(gang_workloads), strict=True)
        if any(attempt(_has_claims, pod) is not False for pod in one.pods)
    ]


def _has_claims(pod: Pod) -> bool:
    return bool(pod.claims)


_MOUNTS = when(lambda snapshot: snapshot.gangs, _mounts)


@rule("volume-claim-exists", ERROR, _MOUNTS, KUBERNETES, decides_fit=True)
def claim_exists(mounts: Mounts, snapshot: Snapshot) -> Iterator[Fault]:
    """A pod stays Pending until its claims exist and can be bound. Unless the input is complete, a
    claim that is not in it leaves the job undecided, and one in another namespace is a warning.

    Fix: create the claim, its volume or its class, or correct the name.
    """
    gang, is_complete = mounts.fit.gang, Complete.REST in snapshot.complete
    if absent := [one.name for one in mounts.volumes if one.is_absent]:
        claims = ", ".join(f"PersistentVolumeClaim/{name}" for name in absent)
        problem = f"mounts {claims}, which is not in the input, so "
        if is_complete:
            fix = "create that claim in the job's namespace, or correct the claimName"
            yield gang_fault(gang, f"{problem}it will stay Pending", fix)
        elif strays := snapshot.inventory.by_name(CLAIM).get(absent[0]):
            problem = (
                f"mounts {strays[0].reference}, which is in namespace {strays[0].namespace}, so "
                f"it will stay Pending unless {gang.namespace} has one too"
            )
            fix = "create that claim in the job's namespace"
            yield gang_fault(gang, problem, fix, related=strays[:1], severity=WARNING)
        else:
            problem += "its access mode and zone are not known"
            yield gang_fault(gang, problem, "give the check that claim too", severity=UNDECIDED)
    for one in mounts.volumes if is_complete else ():
        needed = None
        if one.at("volumeName") and not one.bound:
            needed = f"PersistentVolume/{one.at('volumeName')}"
        elif one.class_name and not one.storage_class and one.is_provisioned:
            needed = f"StorageClass/{one.class_name}"
        if needed:
            problem = f"claim {one.name} needs {needed}, which does not exist, so it is never bound"
            fix = f"create {needed}, or correct that name in the claim"
            yield fault(one.holder, problem, fix, related=[gang.entry])


@rule("volume-mode-offered", ERROR, _MOUNTS, KUBERNETES, decides_fit=True)
def mode_offered(mounts: Mounts, _: Snapshot) -> Iterator[Fault]:
    """A claim is never bound if its volume lacks an access mode that it asks for. EBS gives no
    filesystem to several nodes, and a block device only of type io1 or io2.

    Fix: use a class of shared storage, such as EFS or FSx.
    """
    for one in mounts.volumes:
        if one.bound and one.is_new:
            lacking, giver = one.modes - texts(one.bound.at("spec", "accessModes")), one.bound
            fix = f"bind it to a volume that has {' and '.join(sorted(lacking))}"
        elif one.storage_class and one.is_provisioned and not _attaches_to_many(one):
            lacking, giver = one.modes & MANY_NODES, one.storage_class
            fix = f"set its storageClassName to {_SHARED_CLASS}"
        else:
            continue
        if lacking:
            problem = (
                f"claim {one.name} asks for {min(lacking)}, which {giver.reference} cannot give, "
                "so it is never bound and its pods will stay Pending"
            )
            yield fault(one.holder, problem, fix, related=[giver, mounts.entry])


def _attaches_to_many(volume: Volume) -> bool:
    if volume.driver not in EBS:
        return not volume.is_local
    kind = volume.storage_class and volume.storage_class.at("parameters", "type")
    return volume.at("volumeMode") == "Block" and kind in ("io1", "io2")


@rule("volume-shared-by-nodes", ERROR, _MOUNTS, KUBERNETES, decides_fit=True)
def shared_by_nodes(mounts: Mounts, snapshot: Snapshot) -> Iterator[Fault]:
    """A ReadWriteOnce disk is attached to one node, so a gang's pods on other nodes never start.
    ReadWriteOncePod admits one pod. A warning where the pods might share a node, or the claim's
    driver is not known: EFS and FSx do not enforce ReadWriteOnce.

    Fix: use a ReadWriteMany claim, or give each pod an ephemeral volume of its own.
    """
    gang = mounts.fit.gang
    users: dict[tuple[str, int], list[tuple[RoleFit, Volume]]] = {}
    for one, volumes in mounts.by_role:
        for volume in (v for v in volumes if v.claim.is_shared and not v.is_absent):
            users.setdefault((volume.name, one.role.phase), []).append((one, volume))
    for sharing in users.values():
        roles, volume = [one for one, _ in sharing], sharing[0][1]
        copies = gang.copies if volume.entry else 1
        pods = copies * sum(one.role.replicas for one in roles)
        if pods < 2 and all(one.role.growth == 0 for one in roles):
            continue
        who = f"{pods if pods > 1 else 'more'} pods mount claim {volume.name}, which is"
        is_needed = sum(one.role.minimum for one in roles) > 1 and not gang.runs_short
        if _ONE_POD in volume.modes:
            problem, is_certain = f"{who} {_ONE_POD}, so all but one will stay Pending", is_needed
        elif volume.is_for_one_node is False:
            continue
        elif _need_several_nodes(roles, snapshot):
            problem = f"{who} ReadWriteOnce. They cannot share a node, so some will never start"
            is_certain = is_needed and bool(volume.is_for_one_node)
        elif volume.is_local or all(map(_keeps_to_one_node, roles)):
            continue
        else:
            problem = f"{who} ReadWriteOnce. Those that land on another node will never start"
            is_certain = False
        if volume.is_for_one_node is None and _ONE_POD not in volume.modes:
            problem += ", unless its storage is a network filesystem"
        where = volume.entry.reference if volume.entry else "that claim"
        fix = (
            f"give {where} accessModes: [ReadWriteMany] and {_SHARED_CLASS}, "
            "or give each pod an ephemeral volume of its own"
        )
        pools = [pool.entry for one in roles for pool in one.landing_pools] if is_certain else []
        yield gang_fault(
            gang, problem, fix, (), [*volume.related, *pools], error_if(is_certain), roles[0].role
        )


def _need_several_nodes(roles: Sequence[RoleFit], snapshot: Snapshot) -> bool:
    needed = [one for one in roles if one.role.minimum]
    for role in (one.role for one in needed if one.role.minimum > 1):
        if exclusive_claims(role.template, {**role.labels, **role.operator_labels}):
            return True
    if not needed or not all(_has_only_known_pools(one, snapshot) for one in needed):
        return False
    size = total(times(one.size, one.role.minimum) for one in needed)
    for pool, choice in needed[0].machines.items():
        for one in needed:
            choice &= one.placement.machines.get(pool, 0)
        if choice and pool.index.holding(size, choice):
            return False
    return True


def _has_only_known_pools(one: RoleFit, snapshot: Snapshot) -> bool:
    is_all = Complete.PLATFORM in snapshot.complete or one.placement.is_confined
    return bool(snapshot.pools and is_all and one.machines and not one.gap)


def _keeps_to_one_node(one: RoleFit) -> bool:
    pod, marks = one.role.pod_spec, {**one.role.labels, **one.role.operator_labels}
    is_pinned = pod.get("nodeName") or dig(pod, "nodeSelector", HOSTNAME)
    return bool(is_pinned) or HOSTNAME in own_terms(pod, "podAffinity", marks)


@rule(_ZONE_REACHABLE, ERROR, _MOUNTS, KUBERNETES, decides_fit=True)
def zone_reachable(mounts: Mounts, snapshot: Snapshot) -> Iterator[Fault]:
    """A pod runs only in a zone that all of its volumes are in, or that their classes allow. A
    warning where the pod may be meant for pools that are not in the input.

    Fix: let the job and its pool use the volume's zone, or make the volume in theirs.
    """
    gang, told = mounts.fit.gang, set[str]()
    for one, volumes in mounts.by_role:
        zonal = [(volume, volume.zones) for volume in volumes if volume.zones is not None]
        if not zonal:
            continue
        common = frozenset.intersection(*(zones for _, zones in zonal))
        where = " and ".join(f"claim {v.name} in {_listed(zones)}" for v, zones in zonal)
        related = [entry for volume, _ in zonal for entry in volume.related]
        own, is_certain = _zones_of(one, snapshot)
        if where in told or (common and (own is None or own & common)):
            continue
        told.add(where)
        problem, fix = f"{one.role.name} mounts {where}", "make those volumes in one zone"
        if common and own is not None:
            problem += f", but can run only in {_listed(own)}"
            pools = list(one.landing_pools)
            related += [pool.entry for pool in pools]
            barrier = pools[0].entry.reference if pools else "the job"
            if not common & (_selected_zones(one) or common):
                barrier = f"the job's selector, and in {barrier}" if pools else "the job's selector"
            fix = f"allow {ZONE} {min(common)} in {barrier}, or use a volume in {min(own)}"
        is_certain = is_certain or not common
        problem += ", so it will stay Pending" + " unless the cluster has other nodes for it" * (
            not is_certain
        )
        is_certain = is_certain and bool(one.role.minimum)
        yield gang_fault(gang, problem, fix, (), related, error_if(is_certain), one.role)


@rule(
    "volume-binds-in-any-zone",
    WARNING,
    _MOUNTS,
    KUBERNETES,
    unless=(_ZONE_REACHABLE,),
    decides_fit=True,
)
def binds_in_any_zone(mounts: Mounts, snapshot: Snapshot) -> Iterator[Fault]:
    """A class that binds at once, as is the default, makes an EBS volume in a zone of its own
    choice. A job that is confined to other zones then stays Pending.

    Fix: use a class with volumeBindingMode: WaitForFirstConsumer.
    """
    for one, volumes in mounts.by_role:
        for volume in volumes:
            kind = volume.storage_class
            if not (kind and volume.is_provisioned and volume.driver in EBS):
                continue
            own, _ = _zones_of(one, snapshot)
            waits = kind.at("volumeBindingMode") == "WaitForFirstConsumer"
            if waits or own is None or (volume.zones and volume.zones <= own):
                continue
            yield fault(
                kind,
                "makes each volume at once, in any zone, but jobs that are confined to "
                f"{_listed(own)} mount its claims",
                "create it anew with volumeBindingMode: WaitForFirstConsumer",
                ("volumeBindingMode",),
                [mounts.entry, volume.entry],
            )


def _zones_of(one: RoleFit, snapshot: Snapshot) -> tuple[frozenset[str] | None, bool]:
    """Where the role can run, or None for anywhere, and whether that is certain."""
    terms = [[e for e in term if e["key"] == ZONE] for term in one.placement.terms]
    each = [values_allowed(terms, pool.labels, ZONE) for pool in one.landing_pools]
    if not each or None in each or not any(each):
        return _selected_zones(one) or None, True
    zones = frozenset().union(*filter(None, each))
    return zones, _has_only_known_pools(one, snapshot) or zones == _selected_zones(one)


def _selected_zones(one: RoleFit) -> frozenset[str] | None:
    terms = [[e for e in term if e["key"] == ZONE] for term in one.placement.terms]
    return values_allowed(terms, {ZONE: None}, ZONE)


def _listed(zones: frozenset[str]) -> str:
    return " or ".join(sorted(zones)) or "no zone"
