"""ResourceQuotas, and what they charge a gang. Requests go under their bare names."""

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import dig
from pulumi_batchml.core.kube.quantity import UNIT
from pulumi_batchml.core.kube.resources import (
    PODS,
    Resources,
    is_device,
    parse_resources,
    times,
    total,
)
from pulumi_batchml.core.kube.shapes import check_shape, quantities
from pulumi_batchml.core.model.gang import Gang, Role

KIND = ("", "ResourceQuota")

# The scopes that take every pod that requests anything and has no deadline of its own.
_WIDE_SCOPES = {"NotBestEffort", "NotTerminating"}

Quota = tuple[Entry, Resources]


def has_quotas(snapshot: Snapshot) -> bool:
    return bool(snapshot.inventory.of(KIND))


def quotas_of(gang: Gang, snapshot: Snapshot) -> list[Quota]:
    """Those that bind all of its pods."""
    by_namespace = snapshot.once(_by_namespace)
    return [
        quota
        for key in dict.fromkeys([gang.namespace, None])
        for quota in by_namespace.get(key, ())
    ]


def charge_of(gang: Gang) -> Resources:
    return total(times(_pod_charge(role), role.minimum) for role in gang.roles)


def _pod_charge(role: Role) -> Resources:
    containers = role.pod_spec["containers"]
    limits = total(parse_resources(dig(one, "resources", "limits")) for one in containers)
    return {**role.requests, **{f"limits.{name}": n for name, n in limits.items()}, PODS: UNIT}


def _by_namespace(snapshot: Snapshot) -> dict[str | None, list[Quota]]:
    found: dict[str | None, list[Quota]] = {}
    for entry in snapshot.inventory.of(KIND):
        with snapshot.inventory.reading(entry):
            scopes = check_shape(entry.value, ("spec", "scopes"), [str]) or ()
            if _WIDE_SCOPES.issuperset(scopes) and not entry.at("spec", "scopeSelector"):
                found.setdefault(entry.namespace, []).append((entry, _bounds(entry)))
    return found


def _bounds(quota: Entry) -> Resources:
    bounds: dict[str, int] = {}
    for key, amount in quantities(quota.value, ("spec", "hard")).items():
        name = key.removeprefix("requests.").removeprefix("count/")
        if name != key or not is_device(name):  # A device is bound only by its requests.
            bounds[name] = min(amount, bounds.get(name, amount))
    return bounds
