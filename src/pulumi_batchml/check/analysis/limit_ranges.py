"""LimitRanges: the defaults that they give a pod, and the bounds that they hold it to."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pulumi_batchml.cheap import changed
from pulumi_batchml.core.kube.inventory import Entry, Inventory
from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.core.kube.placement import PodSpec
from pulumi_batchml.core.kube.resources import Resources, format_resources, pod_requests
from pulumi_batchml.core.kube.shapes import check_shape, quantities
from pulumi_batchml.core.kube.unknown import attempt, is_unknown, known
from pulumi_batchml.core.model.gang import Gang, Role

LIMIT_RANGE = ("", "LimitRange")
CONTAINER, POD, CLAIM = "Container", "Pod", "PersistentVolumeClaim"
MIN, MAX, RATIO = "min", "max", "maxLimitRequestRatio"
CONTAINER_LISTS = ("containers", "initContainers")


class Bound(NamedTuple):
    """The `min`, `max` or ratio of one resource, for each container, pod or claim."""

    of: str
    key: str
    resource: str
    amount: int


class LimitRange(NamedTuple):
    """With the defaults that the API server derives from its bounds."""

    entry: Entry
    default_requests: Resources
    default_limits: Resources
    bounds: Sequence[Bound]


def read_limit_ranges(inventory: Inventory) -> dict[str | None, list[LimitRange]]:
    """By namespace."""
    found: dict[str | None, list[LimitRange]] = {}
    for entry in {(one.namespace, one.name): one for one in inventory.of(LIMIT_RANGE)}.values():
        with inventory.reading(entry):
            ranged = _read(entry)
            found.setdefault(entry.namespace, []).append(ranged)
    return found


def with_defaults(pod: PodSpec, ranges: Sequence[LimitRange]) -> Manifest:
    """A pod's spec as it is stored. Of two defaults for one thing, the first range's is taken."""
    return {
        **pod,
        **{key: [_filled(one, ranges) for one in pod.get(key) or ()] for key in CONTAINER_LISTS},
    }


def orders(ranges: Sequence[LimitRange]) -> Iterator[Sequence[LimitRange]]:
    """Each one first, since the API server applies them in no set order."""
    return ([*ranges[at:], *ranges[:at]] for at in range(max(len(ranges), 1)))


def with_default_sizes(gang: Gang, by_namespace: Mapping[str | None, list[LimitRange]]) -> Gang:
    """With the requests that its pods will have, and the ranges that add to them as related."""
    if not (ranges := by_namespace.get(gang.namespace)):
        return gang
    sizes = [attempt(_least_size, role, ranges) for role in gang.roles]
    pairs = list(zip(gang.roles, sizes, strict=True))
    if attempt(lambda: all(role.requests == size for role, size in pairs)) is True:
        return gang
    return changed(
        gang,
        roles=tuple(changed(role, requests=size) for role, size in pairs),
        related=tuple(dict.fromkeys([*gang.related, *(one.entry for one in ranges)])),
    )


def _least_size(role: Role, ranges: Sequence[LimitRange]) -> Resources:
    if is_unknown(role.requests):
        return role.requests
    first, *others = (pod_requests(with_defaults(role.pod, order)) for order in orders(ranges))
    return {name: min([n, *(one.get(name, 0) for one in others)]) for name, n in first.items()}


def _filled(container: Mapping[str, Any], ranges: Sequence[LimitRange]) -> Manifest:
    limits, requests = (
        {
            k: v
            for k, v in ((container.get("resources") or {}).get(key) or {}).items()
            if v is not None
        }
        for key in ("limits", "requests")
    )
    requests = limits | requests  # Before any default.
    for one in ranges:
        limits = format_resources(one.default_limits) | limits
        requests = format_resources(one.default_requests) | requests
    return {**container, "resources": {"requests": requests, "limits": limits}}


def _read(entry: Entry) -> LimitRange:
    requests: dict[str, int] = {}
    limits: dict[str, int] = {}
    bounds = []
    path = ("spec", "limits")
    for index, item in enumerate(check_shape(entry.value, path, [{"type": str}]) or ()):
        keys = (MIN, MAX, RATIO, "default", "defaultRequest")
        own = {key: known(quantities(entry.value, (*path, index, key))) for key in keys}
        of = str(item.get("type"))
        bounds += [Bound(of, key, *pair) for key in keys[:3] for pair in own[key].items()]
        if of == CONTAINER:
            limits |= own[MAX] | own["default"]
            requests |= own[MIN] | own[MAX] | own["default"] | own["defaultRequest"]
    return LimitRange(entry, requests, limits, bounds)
