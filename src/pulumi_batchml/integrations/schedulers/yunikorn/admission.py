"""Refusals that keep each of YuniKorn's gangs whole, and within one slot."""

from pulumi_batchml.core.cel import Check, literal, pod_cpus
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.schedulers.guard_needs import ONE_POD
from pulumi_batchml.integrations.schedulers.yunikorn.keys import YUNIKORN_TASK_GROUPS

_IS_ONE_POD = "([0] + variables.roles.map(r, r.?replicas.orValue(1))).sum() <= 1"


def slot_checks(fix: str) -> list[Check]:
    """For the policy on jobs, whose variables they read."""
    has_groups = f"r.template.?metadata.?annotations[?'{YUNIKORN_TASK_GROUPS}'].hasValue()"
    role_cpus = f"double(r.?replicas.orValue(1)) * {pod_cpus('r.template.spec')}"
    cpus = f"([0.0] + variables.roles.map(r, {role_cpus})).sum()"
    return [
        Check(
            f"{_IS_ONE_POD} || variables.roles.exists(r, {has_groups})",
            f"This job has no task groups, so its pods would start one by one. {fix}",
        ),
        Check(
            f"{_IS_ONE_POD} || !variables.queue.endsWith('.{ONE_POD}')",
            "Queue {variables.queue} is for jobs of one pod: gangs there could each get half of "
            f"their nodes. {fix}",
        ),
        _fits_slot("double(variables.gpus)", labels.SLOT_GPUS, "GPUs", fix),
        _fits_slot(cpus, labels.SLOT_CPUS, "CPUs", fix),
    ]


def run_is_named(mark: str) -> Check:
    """Half a gang in each of two applications would never start, while an operator tries again."""
    unnamed = literal([labels.RUN_OF_OWNER, labels.RUN_OF_RAY_CLUSTER])
    return Check(
        f"oldObject != null || request.kind.kind != 'Pod' || !({mark} in {unnamed})",
        "The guard did not answer, so this pod has no application id for its run. Its job goes on "
        "once the guard is back. Fix: run pulumi up, which says what is wrong",
    )


def _fits_slot(amount: str, prefix: str, unit: str, fix: str) -> Check:
    note = f"variables.notes[?('{prefix}' + variables.queue)]"
    return Check(
        f"!{note}.hasValue() || {amount} <= quantity({note}.value()).asApproximateFloat()",
        f"A slot of queue {{variables.queue}} has {{{note}.value()}} {unit}, and this job would "
        f"take some of another gang's. {fix}",
    )
