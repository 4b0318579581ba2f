"""Whether EC2 would sell the pools' nodes to this account."""

import re
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from botocore.exceptions import ClientError

from pulumi_batchml.aws.context import ZONES_WITHOUT_EKS
from pulumi_batchml.doctor.network import zones_with_subnets
from pulumi_batchml.doctor.patient import Patient, error_code
from pulumi_batchml.doctor.result import Result, ok, problem, unchecked, warning
from pulumi_batchml.kube.objects import Manifest
from pulumi_batchml.spec.pool import PoolSpec
from pulumi_batchml.spec.shares import with_helpers

# Service Quotas' codes, by the letters that start a type's name.
_QUOTAS = {
    "on-demand": {
        "p": "L-417A185B",
        "g|vt": "L-DB2E81BA",
        "x": "L-7295265B",
        "hpc": "L-F7808C92",
        "u": "L-43DA4232",
        "[acdhimrtz][a-z]?": "L-1216C47A",
    },
    "spot": {
        "p": "L-7212CCBC",
        "g|vt": "L-3819A6DF",
        "x": "L-E3A00192",
        "[acdhimrtz][a-z]?": "L-34B43A08",
    },
}
_SOON = timedelta(days=7)


def _pools(patient: Patient) -> dict[str, PoolSpec]:
    pools = patient.spec.pools.items()
    return {key: one for name, pool in pools for key, one in with_helpers(name, pool).items()}


def offerings(patient: Patient) -> Iterator[Result]:
    wants = {
        f"pool {name}": (
            [machine.name for machine in pool.machines],
            [pool.zone] if pool.zone else [],
        )
        for name, pool in _pools(patient).items()
    }
    cluster = patient.spec.cluster
    if cluster.mode == "create":
        system = [cluster.system_nodes.instance_type]
        wants |= {f"system nodes {n}": (system, [z]) for n, z in enumerate(_new_zones(patient), 1)}
    types = sorted({name for own, _ in wants.values() for name in own})
    zones: dict[str, set[str]] = {name: set() for name in types}
    wanted = {"instance-type": types}
    for offer in patient.ec2("describe_instance_type_offerings", "InstanceTypeOfferings", **wanted):
        zones[offer["InstanceType"]].add(offer["Location"])
    anywhere = _new_zones(patient) if cluster.mode == "create" else zones_with_subnets(patient)
    for who, (own, pinned) in wants.items():
        usable = pinned or anywhere
        absent = [one for one in own if not zones[one].intersection(usable or zones[one])]
        where = " or ".join(usable) or patient.region
        if not absent:
            yield ok(f"EC2 offers {', '.join(own)} of {who} in {where}")
            continue
        elsewhere = ", ".join(sorted(zones[absent[0]]))
        fix = f"use a zone that has it ({elsewhere})" if elsewhere else "use another region"
        report = problem if absent == own else warning
        detail = f"EC2 does not offer {', '.join(absent)} of {who} in {where}"
        yield report(detail, f"{fix}, or another type")


def _new_zones(patient: Patient) -> list[str]:
    if named := patient.spec.cluster.network.zones:
        return sorted(named)
    listed = patient.aws("ec2").describe_availability_zones()["AvailabilityZones"]
    own = (one for one in listed if one.get("ZoneType", "availability-zone") == "availability-zone")
    return sorted(one["ZoneName"] for one in own if one["ZoneId"] not in ZONES_WITHOUT_EKS)[:2]


def vcpu_quotas(patient: Patient) -> Iterator[Result]:
    """Reserved instances count as on-demand. Capacity Blocks have quotas of their own."""
    needed: Counter[str] = Counter()
    users: dict[str, list[str]] = {}
    for name, pool in _pools(patient).items():
        bought = set(pool.bought_as) - ({"reserved"} if pool.is_block else set())
        for market in {"spot" if one == "spot" else "on-demand" for one in bought}:
            sizes = sorted((m.vcpus, _quota_code(m.name, market)) for m in pool.machines)
            for code, vcpus in {code: vcpus for vcpus, code in sizes if code}.items():
                needed[code] += vcpus * pool.max_nodes
                users.setdefault(code, []).append(name)
    for code, vcpus in needed.items():
        pools = f"{', '.join(users[code])} may take {vcpus} vCPUs"
        if (quota := _quota(patient, code)) is None:
            yield unchecked(f"{pools}, and Service Quotas has no {code}", "see EC2's limits page")
        elif quota["Value"] < vcpus:
            yield problem(
                f"{pools}, and the quota {quota['QuotaName']} is {quota['Value']:.0f}",
                "aws service-quotas request-service-quota-increase --service-code ec2 "
                f"--quota-code {code} --desired-value {vcpus}, or more for your other instances",
            )
        else:
            yield ok(f"{pools} of the {quota['Value']:.0f} in {quota['QuotaName']}")


def _quota_code(instance_type: str, market: str) -> str:
    letters = re.split(r"[^a-z]", instance_type)[0].removesuffix(
        "r" * instance_type.startswith("gr")
    )
    return next(
        (code for family, code in _QUOTAS[market].items() if re.fullmatch(family, letters)), ""
    )


def _quota(patient: Patient, code: str) -> Manifest | None:
    client = patient.aws("service-quotas")
    for ask in (client.get_service_quota, client.get_aws_default_service_quota):
        try:
            found: Manifest = ask(ServiceCode="ec2", QuotaCode=code)["Quota"]
        except ClientError as error:
            if error_code(error) != "NoSuchResourceException":
                raise
        else:
            return found
    return None


def reservations(patient: Patient) -> Iterator[Result]:
    reserving = {name: pool for name, pool in patient.spec.pools.items() if pool.reservation}
    listed = (
        patient.ec2("describe_capacity_reservations", "CapacityReservations") if reserving else ()
    )
    found = {one["CapacityReservationId"]: one for one in listed}
    for name, pool in reserving.items():
        assert pool.reservation
        if reservation := found.get(pool.reservation.id):
            flaws = list(_flaws(f"pools.{name}", pool, reservation))
            yield from flaws or [ok(f"{pool.reservation.id} is active, and suits pool {name}")]
        else:
            detail = f"the account has no reservation {pool.reservation.id} in {patient.region}"
            yield problem(detail, f"correct pools.{name}.reservation, or have its owner share it")


def _flaws(key: str, pool: PoolSpec, found: Manifest) -> Iterator[Result]:
    name, state = found["CapacityReservationId"], found["State"]
    if state in ("pending", "scheduled", "payment-pending"):
        start = found.get("StartDate") or "later"
        yield warning(f"{name} is {state}, and starts {start}", "hold jobs back until then")
    elif state != "active":
        yield problem(f"{name} is {state}", f"remove {key}.reservation, or name another")
        return
    if found["AvailabilityZone"] != pool.zone:
        yield problem(f"{name} is in {found['AvailabilityZone']}", f"make that {key}.zone")
    if found["InstanceType"] not in [machine.name for machine in pool.machines]:
        yield problem(f"{name} is for {found['InstanceType']}", f"list that in {key}.instanceTypes")
    kind = found.get("ReservationType", "default")
    if (kind == "capacity-block") != pool.is_block:
        yield problem(f"{name} is of the type {kind}", f"make that {key}.reservation.type")
    group = str(found.get("PlacementGroupArn") or "").rpartition("/")[2] or None
    if group != (pool.placement_group or None):
        fix = f"set {key}.placementGroup to {group}" if group else f"remove {key}.placementGroup"
        yield problem(f"{name} is in {group or 'no placement group'}, unlike the pool", fix)
    if state == "active" and (count := found["TotalInstanceCount"]) < pool.max_nodes:
        detail = f"{name} holds {count} instances, and the pool has {pool.max_nodes}"
        if pool.bought_as == ["reserved"]:
            yield problem(f"{detail}, so a larger gang never starts", f"lower {key}.maxNodes")
        else:
            yield warning(
                f"{detail}; EC2 may not have the rest", f"lower {key}.maxNodes to be sure"
            )
    if (end := found.get("EndDate")) and end - datetime.now(UTC) < _SOON:
        yield warning(f"{name} ends {end:%Y-%m-%d %H:%M %Z}", "extend it, or end long jobs before")
