"""Refusals that keep a pod at its scheduling gate until its quota has room."""

from collections.abc import Iterator
from dataclasses import replace

from pulumi_batchml.core.cel import (
    IS_DAEMONS_POD,
    PLACES_PODS,
    Check,
    literal,
    policy,
    selected_pool,
)
from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.schedulers.guard_needs import GuardNeeds
from pulumi_batchml.plan.guard.reconciler import USER
from pulumi_batchml.plan.guard.team_checks import TEAM, queue_for

_IS_TRUSTED = f"(request.userInfo.username == {literal(USER)} || {PLACES_PODS})"
_POOL = selected_pool("object.spec")
_ADMISSION = f"%s.metadata.?annotations[?'{labels.ADMITTED}']"
_WAITS = (
    "The gate %s is lifted when the pod's quota has room. "
    "Fix: see what it waits for, with batchml why"
)

Refusal = tuple[str, Check]
"""When a request is looked at, and what must then hold."""


def gate_policy(needs: GuardNeeds) -> list[Manifest]:
    is_ours = f"object.spec.schedulerName == {literal(needs.scheduler_name)}"
    own = _with_gate(needs, is_ours) if needs.has_quota_gate else _without_gate(is_ours)
    refusals = list(own)
    if gate := needs.queue_gate:
        refusals.append((_is_lifted(gate), Check(_IS_TRUSTED, _WAITS % gate)))
    return policy(
        "team-gate",
        {"": ["pods", "pods/resize"]},
        in_teams=True,
        variables=TEAM,
        checks=[replace(check, holds=f"!({when}) || {check.holds}") for when, check in refusals],
        when=" || ".join(f"({when})" for when, _ in refusals),
    )


def _with_gate(needs: GuardNeeds, is_ours: str) -> Iterator[Refusal]:
    gate, is_served = labels.QUOTA_GATE, f"{is_ours} && {_POOL} != ''"
    is_spared = " || ".join(f"({one})" for one in (IS_DAEMONS_POD, needs.placeholders) if one)
    lacks = (
        f"This pod lacks the scheduling gate {gate}, at which it waits for quota, "
        "and the guard did not add it. Fix: add it, as batchml prepare does"
    )
    yield f"oldObject == null && {is_served} && !{_has(gate)}", Check(is_spared, lacks)

    hangs = (
        f"The gate {gate} is lifted only from pods of {needs.scheduler_name} that select a pool, "
        "so this one would wait for ever. Fix: remove the gate, or use batchml prepare"
    )
    yield f"oldObject == null && {_has(gate)} && !({is_served})", Check("false", hangs)

    new, old = _ADMISSION % "object", _ADMISSION % "oldObject"
    forged = (
        f"The annotation {labels.ADMITTED} is what a pod's quota is charged by, and only the "
        "reconciler writes it. Fix: leave it as it is, and take it out of a copy"
    )
    is_written = f"oldObject == null ? {new}.hasValue() : {new} != {old}"
    yield is_written, Check(f"oldObject != null && {_IS_TRUSTED}", forged)

    resized = "A pod is let into its quota at the size that it has. Fix: make a new one"
    is_resized = f"request.?subResource.orValue('') == 'resize' && {is_served}"
    yield is_resized, Check(PLACES_PODS, resized)

    if needs.own_gate:  # Its scheduler would lift it at once, now that the queue is wide.
        is_early = f"{_is_lifted(needs.own_gate)} && {is_served} && !{new}.hasValue()"
        yield is_early, Check(_has(gate), _WAITS % needs.own_gate)


def _without_gate(is_ours: str) -> Iterator[Refusal]:
    hangs = (
        f"This pod has the scheduling gate {labels.QUOTA_GATE}, and with guard.reconciler: false "
        "nothing lifts it. Fix: prepare its job again, with batchml prepare"
    )
    yield f"oldObject == null && {_has(labels.QUOTA_GATE)}", Check("false", hangs)

    # An update that turns the reconciler off narrows the queues after it has changed the guard.
    budget = f"variables.notes[?('{labels.BUDGET}' + {queue_for(_POOL)})]"
    is_narrow = (
        f"!{budget}.hasValue() || {budget}.value().contains({literal(labels.LENDS_NOTHING)})"
    )
    unheld = (
        "This team's queue leaves its quota to the gate, and with guard.reconciler: false there is "
        "none. Fix: finish the update that turns it off, of the team too"
    )
    yield f"oldObject == null && {is_ours}", Check(is_narrow, unheld)


def _is_lifted(gate: str) -> str:
    return f"oldObject != null && {_has(gate, 'oldObject')} && !{_has(gate)}"


def _has(gate: str, pod: str = "object") -> str:
    return f"{pod}.spec.?schedulingGates.orValue([]).exists(g, g.name == {literal(gate)})"
