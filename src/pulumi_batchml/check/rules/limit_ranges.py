"""The rule about a namespace's LimitRanges."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pulumi_batchml.check.analysis.limit_ranges import (
    CLAIM,
    CONTAINER,
    LIMIT_RANGE,
    MAX,
    MIN,
    POD,
    RATIO,
    Bound,
    LimitRange,
    orders,
    with_defaults,
)
from pulumi_batchml.check.analysis.made_pods import Pod, Workload, ranges_over, workloads
from pulumi_batchml.check.analysis.pod_sources import elsewhere
from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.analysis.volumes import volumes_of
from pulumi_batchml.check.rules.finding import ERROR, Fault, error_if, fault
from pulumi_batchml.check.rules.refusals import Refusal, refusal_fault
from pulumi_batchml.check.rules.rule import KUBERNETES, rule
from pulumi_batchml.check.rules.subjects import when
from pulumi_batchml.core.kube.objects import KeyPath, dig
from pulumi_batchml.core.kube.quantity import UNIT, format_quantity
from pulumi_batchml.core.kube.resources import (
    Resources,
    is_exact,
    parse_resources,
    pod_amounts,
)

_LIMITED = when(lambda snapshot: snapshot.inventory.of(LIMIT_RANGE), workloads)


@rule("pod-meets-limit-range", ERROR, _LIMITED, KUBERNETES, decides_fit=True)
def meets_limit_range(workload: Workload, snapshot: Snapshot) -> Iterator[Fault]:
    """A LimitRange admits a job and refuses its pods: for a request above the limit that it fills
    in, or for a container or pod outside its bounds. Containers that an operator adds count too. A
    warning where an operator's settings, or the order of two LimitRanges, decide.

    Fix: write requests and limits that are within the range, or widen it.
    """
    if own := ranges_over(workload, snapshot):
        yield from _refused(workload, own, None)
        return
    by_namespace = snapshot.limit_ranges
    others = workload.namespaces(by_namespace)
    faults = (
        one for key in others for one in _refused(workload, by_namespace[key], elsewhere(key))
    )
    yield from itertools.islice(faults, 1)


def _refused(
    workload: Workload, ranges: Sequence[LimitRange], doubt: str | None
) -> Iterator[Fault]:
    refusals = []
    for pod in workload.with_placeholders:
        by_order = [list(_refusals(pod, order)) for order in orders(ranges)]
        own_doubt = doubt if all(by_order) else "another LimitRange's default is applied first"
        refusals += [replace(one, doubt=own_doubt) for one in next(filter(None, by_order), ())]
    # A placeholder is as large as its pod, so it has nothing to add to that pod's faults.
    real = [one for one in refusals if not one.pod.is_placeholder]
    yield from refusal_fault(workload, real or refusals, offers_both=False)


@rule("claim-meets-limit-range", ERROR, _LIMITED, KUBERNETES, decides_fit=True)
def claim_meets_limit_range(workload: Workload, snapshot: Snapshot) -> Iterator[Fault]:
    """A LimitRange refuses a PersistentVolumeClaim whose size is outside its bounds, and the pods
    that mount it then stay Pending.

    Fix: ask for a size within the range, or widen it.
    """
    for ranged in ranges_over(workload, snapshot):
        for bound in (one for one in ranged.bounds if one.of == CLAIM and one.key != RATIO):
            for volume in (one for pod in workload.pods for one in volumes_of(pod, snapshot)):
                size = volume.size
                if size and volume.is_new and _breach(bound, size, size):
                    amount = format_quantity(bound.amount)
                    yield fault(
                        volume.holder,
                        f"claim {volume.name} asks for {format_quantity(size)}, but "
                        f"{_told(bound, ranged)}, so it will be refused",
                        f"ask for {amount} of storage, or {_relief(bound, ranged)}",
                        related=[ranged.entry, workload.entry],
                        severity=error_if(volume.holder.namespace == ranged.entry.namespace),
                    )


def _refusals(pod: Pod, ranges: Sequence[LimitRange]) -> Iterator[Refusal]:
    stored = with_defaults(pod.spec, ranges)
    bounds = [(bound, one) for one in ranges for bound in one.bounds]
    own = [pair for pair in bounds if pair[0].of == CONTAINER]
    names = {name for one in ranges for name in one.default_limits}
    names |= {bound.resource for bound, _ in own}
    for at, _ in pod.containers:
        requests, limits = (
            parse_resources(dig(stored, *at, "resources", key)) for key in ("requests", "limits")
        )
        for name in sorted(names):
            here = [pair for pair in own if pair[0].resource == name]
            yield from _of_container(pod, at, name, requests, limits, here, ranges)
    requests, limits = pod_amounts(stored, "requests"), pod_amounts(stored, "limits")
    for bound, ranged in (pair for pair in bounds if pair[0].of == POD):
        if what := _breach(bound, requests.get(bound.resource), limits.get(bound.resource)):
            problem = f"has {what} in all, but {_told(bound, ranged)}"
            yield Refusal(pod, (), problem, barrier=ranged.entry, relief=_relief(bound, ranged))


def _of_container(
    pod: Pod,
    at: KeyPath,
    name: str,
    requests: Resources,
    limits: Resources,
    bounds: Sequence[tuple[Bound, LimitRange]],
    ranges: Sequence[LimitRange],
) -> Iterator[Refusal]:
    request, limit = requests.get(name), limits.get(name)
    found = [
        (f"has {what}, but {_told(bound, ranged)}", ranged, _relief(bound, ranged))
        for bound, ranged in bounds
        if (what := _breach(bound, request, limit))
    ]
    is_given = dig(pod.spec, *at, "resources", "limits", name) is None
    wanted, given = request or 0, limit or 0
    clashes = wanted > given or (wanted != given and is_exact(name))
    if is_given and limit is not None and clashes and not found:
        ranged = next(one for one in ranges if name in one.default_limits)
        problem = (
            f"requests {format_quantity(wanted)} of {name} and has no limit, so "
            f"{ranged.entry.reference} gives it one of {format_quantity(given)}"
        )
        found = [(problem, ranged, f"remove default.{name} from {ranged.entry.reference}")]
    if not found:
        return
    asked, held = _within(name, request, limit, [bound for bound, _ in bounds])
    settings: dict[KeyPath, str] = {}
    # A request that is not written follows the limit.
    if asked != request or (
        held != limit and dig(pod.spec, *at, "resources", "requests", name) is None
    ):
        settings["resources", "requests", name] = format_quantity(asked)
    if held != limit or (is_given and settings):
        settings["resources", "limits", name] = format_quantity(held)
    for problem, ranged, relief in found:
        yield Refusal(pod, at, problem, settings, barrier=ranged.entry, relief=relief)


def _breach(bound: Bound, request: int | None, limit: int | None) -> str | None:
    """What the pod or container has, if the bound refuses that."""
    name, amounts = bound.resource, {"request": request, "limit": limit}
    needed = {MIN: ["request"], MAX: ["limit"]}.get(bound.key, list(amounts))
    for word in needed:
        if amounts[word] is None or (bound.key == RATIO and not amounts[word]):
            return f"no {name} {word}"
    if bound.key == RATIO and request and limit:
        ratio = limit / request
        return (
            f"{ratio:.3g} times its {name} request as limit"
            if ratio * UNIT > bound.amount
            else None
        )
    for word, amount in amounts.items():
        if amount is not None and (
            amount < bound.amount if bound.key == MIN else amount > bound.amount
        ):
            return f"a {word} of {format_quantity(amount)} for {name}"
    return None


def _within(
    name: str, request: int | None, limit: int | None, bounds: Sequence[Bound]
) -> tuple[int, int]:
    """The nearest request and limit that the bounds allow."""
    least, most, ratio = ([b.amount for b in bounds if b.key == key] for key in (MIN, MAX, RATIO))
    asked = request if request is not None else limit or 0
    asked = min([max([asked or (limit or UNIT) * bool(ratio), *least]), *most])
    held = min([max(limit or 0, asked), *most])
    is_wide = any(held * UNIT > asked * one for one in ratio)
    return asked, asked if is_wide or is_exact(name) else held


def _told(bound: Bound, ranged: LimitRange) -> str:
    amount = f"{bound.amount / UNIT:g}" if bound.key == RATIO else format_quantity(bound.amount)
    return f"{ranged.entry.reference} has a {bound.key} of {amount} for each {bound.of}"


def _relief(bound: Bound, ranged: LimitRange) -> str:
    return f"remove {bound.key}.{bound.resource} of type {bound.of} from {ranged.entry.reference}"
