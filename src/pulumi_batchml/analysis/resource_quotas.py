"""ResourceQuotas, and what they charge a gang. Requests go under their bare names."""

from collections.abc import Iterator

from pulumi_batchml.analysis.snapshot import Snapshot
from pulumi_batchml.errors import InputError
from pulumi_batchml.kube.inventory import Entry
from pulumi_batchml.kube.objects import dig
from pulumi_batchml.kube.quantity import UNIT
from pulumi_batchml.kube.resources import PODS, Resources, parse_resources, times, total
from pulumi_batchml.kube.shapes import quantities
from pulumi_batchml.model.gang import Gang, Role

KIND = ("", "ResourceQuota")


def has_quotas(snapshot: Snapshot) -> bool:
    return bool(snapshot.inventory.of(KIND))


def quotas_of(gang: Gang, snapshot: Snapshot) -> Iterator[tuple[Entry, Resources]]:
    """Those that bind all of its pods."""
    by_namespace = snapshot.once(_by_namespace)
    for namespace in dict.fromkeys([gang.namespace, None]) if by_namespace else ():
        for entry in by_namespace.get(namespace, ()):
            if entry.at("spec", "scopes") or entry.at("spec", "scopeSelector"):
                continue
            try:
                hard = quantities(entry.value, ("spec", "hard"))
            except InputError:
                continue
            yield (
                entry,
                {
                    name.removeprefix("requests.").removeprefix("count/"): n
                    for name, n in hard.items()
                },
            )


def charge_of(gang: Gang) -> Resources:
    return total(times(_pod_charge(role), role.minimum) for role in gang.roles)


def _pod_charge(role: Role) -> Resources:
    containers = role.pod_spec["containers"]
    limits = total(parse_resources(dig(one, "resources", "limits")) for one in containers)
    return {**role.requests, **{f"limits.{name}": n for name, n in limits.items()}, PODS: UNIT}


def _by_namespace(snapshot: Snapshot) -> dict[str | None, list[Entry]]:
    found: dict[str | None, list[Entry]] = {}
    for entry in snapshot.inventory.of(KIND):
        found.setdefault(entry.namespace, []).append(entry)
    return found
