"""Refusals that make the quota gate the only way onto the pools."""

from pulumi_batchml.core.cel import Check, literal, policy
from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.schedulers.guard_needs import GuardNeeds
from pulumi_batchml.plan.guard.reconciler import USER

_IS_ADMINISTRATOR = "authorizer.group('').resource('namespaces').check('update').allowed()"


def gate_policy(needs: GuardNeeds) -> list[Manifest]:
    def is_gated(pod: str) -> str:
        return f"{pod}.spec.?schedulingGates.orValue([]).exists(g, g.name == '{labels.QUOTA_GATE}')"

    checks = [
        Check(
            "oldObject != null",
            f"This pod lacks the scheduling gate {labels.QUOTA_GATE}, at which it waits for quota, "
            "and the guard did not add it. Fix: add it, as batchml prepare does",
        ),
        Check(
            f"oldObject == null || request.userInfo.username == {literal(USER)} || "
            + _IS_ADMINISTRATOR,
            f"The gate {labels.QUOTA_GATE} is lifted from a whole gang when its quota has room. "
            "Fix: see what it waits for, with batchml why",
        ),
    ]
    passes = (
        f"object.spec.schedulerName == {literal(needs.scheduler_name)} && "
        f"!{is_gated('object')} && (oldObject == null || {is_gated('oldObject')})"
    )
    targets = {"": ["pods"]}
    return policy("team-gate", targets, in_teams=True, variables={}, checks=checks, when=passes)
