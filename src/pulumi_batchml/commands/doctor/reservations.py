"""Whether each pool's capacity reservations exist, are usable, and hold its nodes."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

from pulumi_batchml.check.analysis.node_class_status import named_reservations
from pulumi_batchml.commands.doctor.result import Result, ok, problem, warning
from pulumi_batchml.commands.doctor.target import Target
from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.spec.pool import PoolSpec
from pulumi_batchml.spec.zone_names import pool_of

_SOON = timedelta(days=7)
_NOT_BEGUN = ("pending", "scheduled", "payment-pending", "assessing", "delayed")
# A block counts no instances until it begins, and has its size in this tag.
_REQUESTED = "aws:ec2capacityreservation:incrementalRequestedQuantity"


def reservations(target: Target) -> Iterator[Result]:
    for name, pool in target.spec.pools.items():
        results = [result for _, result in (*not_active(target, name), *of_no_use(target, name))]
        serving = _serving(target, name)
        for found in serving:
            results += _mismatches(f"pools.{name}", pool, found)
            results += _near_end(found)
        results += _too_small(name, pool, serving)
        ids = ", ".join(found["CapacityReservationId"] for found in serving)
        yield from results or ([ok(f"pool {name} can launch into {ids}")] if ids else [])


def not_active(target: Target, name: str) -> Iterator[tuple[str, Result]]:
    """By id, those of a pool that Karpenter would pass over in silence."""
    pool = target.spec.pools[name]
    key = f"pools.{name}.{pool.reservations_key}"
    for wanted in _wanted(target, name):
        found = target.reservations.get(wanted)
        if found and found["State"] == "active":
            continue
        others = [one for one in _serving(target, name) if one is not found]
        outcome = f"so pool {name} would {_instead(pool, bool(others))}"
        if found is None:
            detail = f"the account has no reservation {wanted} in {target.region}, {outcome}"
            yield wanted, problem(detail, f"correct {key}, or have its owner share it")
            continue
        state, removal = f"{wanted} is {found['State']}", f"remove it from {key}"
        if _is_coming_block(found):
            fix = "nothing, if that is as planned; jobs get none of its nodes before then"
            yield wanted, warning(f"the Capacity Block {state}, and begins {_start(found)}", fix)
        elif found["State"] in _NOT_BEGUN:
            detail = f"{state} and begins {_start(found)}, {outcome}"
            yield wanted, problem(detail, f"{removal} until it is active")
        elif pool.is_block and others:
            yield wanted, warning(f"the Capacity Block {state}", removal)
        else:
            yield wanted, problem(f"{state}, {outcome}", f"{removal}, or name another")


def of_no_use(target: Target, name: str) -> Iterator[tuple[str, Result]]:
    """By id, those that are for other instances than the pool's."""
    pool, key = target.spec.pools[name], f"pools.{name}"
    for found in _serving(target, name):
        one, zone, kind = (
            found[k] for k in ("CapacityReservationId", "AvailabilityZone", "InstanceType")
        )
        if zone != _zone_named(pool, one):
            fix = f"make that its zone in {key}.{pool.reservations_key}, and one of {key}.zones"
            yield (
                one,
                problem(f"{one} is in {zone}", fix if pool.zones else f"make that {key}.zone"),
            )
        if kind not in [machine.name for machine in pool.machines]:
            yield one, problem(f"{one} is for {kind}", f"list that in {key}.instanceTypes")


def _zone_named(pool: PoolSpec, reservation: str) -> str:
    return next(pool.zone_of(one) for one in pool.all_reservations if one.id == reservation)


def _wanted(target: Target, name: str) -> list[str]:
    """An override may have replaced them."""
    classes = (obj for key, obj in target.node_classes.items() if pool_of(key) == name)
    rendered = [one for obj in classes for one in named_reservations(obj)]
    return [one.id for one in target.spec.pools[name].all_reservations if one.id in rendered]


def _serving(target: Target, name: str) -> list[Manifest]:
    """Now, or as blocks that are yet to begin."""
    found = filter(None, (target.reservations.get(one) for one in _wanted(target, name)))
    return [one for one in found if one["State"] == "active" or _is_coming_block(one)]


def _is_coming_block(found: Manifest) -> bool:
    return found.get("ReservationType") == "capacity-block" and found["State"] in _NOT_BEGUN


def _instead(pool: PoolSpec, has_others: bool) -> str:
    if markets := [one for one in pool.bought_as if one != "reserved"]:
        types = " or ".join(machine.name for machine in pool.machines)
        return f"buy {' or '.join(markets)} {types} in its place"
    return "have only its other reservations" if has_others else "launch no node"


def _mismatches(key: str, pool: PoolSpec, found: Manifest) -> Iterator[Result]:
    name = found["CapacityReservationId"]
    kind = found.get("ReservationType", "default")
    if (kind == "capacity-block") != pool.is_block:
        fix = f"make that {key}.{pool.reservations_key}.type"
        yield problem(f"{name} is of the type {kind}", fix)
    group = str(found.get("PlacementGroupArn") or "").rpartition("/")[2] or None
    if group != pool.group_in(zone := _zone_named(pool, name)):
        by_zone = pool.has_several_zones or pool.placement_groups
        own = f"{key}.placementGroups.{zone}" if by_zone else f"{key}.placementGroup"
        fix = f"set {own} to {group}" if group else f"remove {own}"
        yield problem(f"{name} is in {group or 'no placement group'}, unlike the pool", fix)


def _near_end(found: Manifest) -> Iterator[Result]:
    if (end := found.get("EndDate")) and end - datetime.now(UTC) < _SOON:
        detail = f"{found['CapacityReservationId']} ends {_time(end)}"
        yield warning(detail, "extend it, or end long jobs before")


def _too_small(name: str, pool: PoolSpec, serving: Sequence[Manifest]) -> Iterator[Result]:
    now = datetime.now(UTC)
    if not all(map(_size, serving)):
        return

    def holds(one: Manifest, moment: datetime) -> bool:
        has_begun = one["State"] == "active" or one.get("StartDate", now) <= moment
        return bool(has_begun and ("EndDate" not in one or moment < one["EndDate"]))

    changes = {max(one.get(key, now), now) for one in serving for key in ("StartDate", "EndDate")}
    spans = {at: [one for one in serving if holds(one, at)] for at in sorted({now, *changes})}
    sizes = {at: sum(map(_size, held)) for at, held in spans.items() if held}
    if (short := next((at for at, size in sizes.items() if size < pool.max_nodes), None)) is None:
        return
    ids = [one["CapacityReservationId"] for one in spans[short]]
    detail = (
        f"{' and '.join(ids)} {'hold' if ids[1:] else 'holds'} {sizes[short]} instances"
        f"{f' from {_time(short)}' if short > now else ''}, and pool {name} has {pool.max_nodes}"
    )
    lower = f"lower pools.{name}.maxNodes"
    if pool.bought_as != ["reserved"]:
        yield warning(f"{detail}; EC2 may not have the rest", f"{lower} to be sure")
    elif (most := max(sizes.values())) < pool.max_nodes:
        yield problem(f"{detail}, so a gang of over {most} never starts", f"{lower} to {most}")
    else:
        yield warning(
            f"{detail}, so a larger gang waits", f"reserve more for that time, or {lower}"
        )


def _size(found: Manifest) -> int:
    """0 where EC2 does not say."""
    tags = {tag["Key"]: tag["Value"] for tag in found.get("Tags", ())}
    return int(found.get("TotalInstanceCount") or tags.get(_REQUESTED, 0))


def _start(found: Manifest) -> str:
    return _time(found["StartDate"]) if "StartDate" in found else "later"


def _time(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
