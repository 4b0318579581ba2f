"""Refusals that keep a pod at its scheduling gate until its quota has room."""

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

_BY_RECONCILER = f"request.userInfo.username == {literal(USER)}"
_POOL = selected_pool("object.spec")


def gate_policy(needs: GuardNeeds) -> list[Manifest]:
    is_ours = f"object.spec.schedulerName == {literal(needs.scheduler_name)}"
    when, checks = _with_gate(needs, is_ours) if needs.has_quota_gate else _without_gate(is_ours)
    if gate := needs.queue_gate:
        is_lifted = f"oldObject != null && {_has(gate, 'oldObject')} && !{_has(gate)}"
        when += f" || {is_lifted}"
        problem = f"The gate {gate} is lifted when the pod's quota has room"
        checks.append(
            Check(
                f"!({is_lifted}) || {_BY_RECONCILER} || {PLACES_PODS}",
                f"{problem}. Fix: see what it waits for, with batchml why",
            )
        )
    return policy(
        "team-gate", {"": ["pods"]}, in_teams=True, variables=TEAM, checks=checks, when=when
    )


def _with_gate(needs: GuardNeeds, is_ours: str) -> tuple[str, list[Check]]:
    gate, is_served = labels.QUOTA_GATE, f"{is_ours} && {_POOL} != ''"
    is_spared = " || ".join(f"({one})" for one in (IS_DAEMONS_POD, needs.placeholders) if one)
    admission = f"%s.metadata.?annotations[?'{labels.ADMITTED}']"
    is_rewritten = (
        f"(oldObject == null ? {admission % 'object'}.hasValue() : "
        f"{admission % 'object'} != {admission % 'oldObject'})"
    )
    checks = [
        Check(
            f"oldObject != null || !({is_served}) || {_has(gate)} || {is_spared}",
            f"This pod lacks the scheduling gate {gate}, at which it waits for quota, "
            "and the guard did not add it. Fix: add it, as batchml prepare does",
        ),
        Check(
            f"oldObject != null || !{_has(gate)} || {is_served}",
            f"The gate {gate} is lifted only from pods of {needs.scheduler_name} that select a "
            "pool, so this one would wait for ever. Fix: remove the gate, or use batchml prepare",
        ),
        Check(
            f"!{is_rewritten} || oldObject != null && ({_BY_RECONCILER} || {PLACES_PODS})",
            f"The annotation {labels.ADMITTED} is what a pod's quota is charged by, and only the "
            "reconciler writes it. Fix: leave it as it is, and take it out of a copy",
        ),
    ]
    return f"oldObject == null && ({is_served}) != {_has(gate)} || {is_rewritten}", checks


def _without_gate(is_ours: str) -> tuple[str, list[Check]]:
    gate = labels.QUOTA_GATE
    budget = f"variables.notes[?('{labels.BUDGET}' + {queue_for(_POOL)})]"
    checks = [
        Check(
            f"oldObject != null || !{_has(gate)}",
            f"This pod has the scheduling gate {gate}, and with guard.reconciler: false nothing "
            "lifts it. Fix: prepare its job again, with batchml prepare",
        ),
        # An update that turns the reconciler off narrows the queues after it has changed the guard.
        Check(
            f"oldObject != null || !{budget}.hasValue() || "
            f"{budget}.value().contains({literal(labels.LENDS_NOTHING)})",
            "This team's queue leaves its quota to the gate, and with guard.reconciler: false "
            "there is none. Fix: finish the update that turns it off, of the team too",
        ),
    ]
    return f"oldObject == null && ({is_ours} || {_has(gate)})", checks


def _has(gate: str, pod: str = "object") -> str:
    return f"{pod}.spec.?schedulingGates.orValue([]).exists(g, g.name == {literal(gate)})"
