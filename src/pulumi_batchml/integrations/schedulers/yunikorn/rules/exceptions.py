"""Rules about what one operator does for YuniKorn, and how the other rules differ by operator."""

from collections.abc import Iterator, Mapping

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import WARNING, Fault
from pulumi_batchml.check.rules.rule import rule
from pulumi_batchml.check.rules.subjects import gang_fault, gangs_on
from pulumi_batchml.check.rules.topics import After
from pulumi_batchml.core.kube.resources import is_device
from pulumi_batchml.core.model.gang import Gang
from pulumi_batchml.integrations.kinds.kubeflow.release import TRAINING_RELEASE
from pulumi_batchml.integrations.kinds.ray.read import RAY
from pulumi_batchml.integrations.kinds.ray.release import RAY_RELEASE
from pulumi_batchml.integrations.kinds.spark.read import SPARK
from pulumi_batchml.integrations.kinds.spark.release import SPARK_RELEASE
from pulumi_batchml.integrations.kinds.trainer.read import TRAINER
from pulumi_batchml.integrations.schedulers.yunikorn.keys import (
    YUNIKORN_QUEUE,
    YUNIKORN_TASK_GROUP,
    YUNIKORN_TASK_GROUPS,
)
from pulumi_batchml.integrations.schedulers.yunikorn.read import YUNIKORN
from pulumi_batchml.integrations.schedulers.yunikorn.task_groups import members_of, task_groups_of

WRITE_TASK_GROUPS = (RAY_RELEASE, SPARK_RELEASE)
WRITE_EMPTY_GROUPS = (RAY_RELEASE,)
RECREATE_PODS = (RAY_RELEASE, TRAINING_RELEASE)

NAME_EACH_RUN = (SPARK,)
"""The operators whose pods get an application id by themselves."""
DRIVER_SECONDS: Mapping[str | None, int] = {SPARK: 300}
"""Where one pod makes the others, how long it may take to start."""

ANNOTATE_TEMPLATES = f"give each pod template the annotation {YUNIKORN_TASK_GROUPS}"
GROUPING_FIXES: Mapping[str | None, str] = {
    SPARK: "set spec.batchScheduler, or give the driver task groups",
    TRAINER: ANNOTATE_TEMPLATES,  # It has no podGroupPolicy for YuniKorn.
}
_WHOLE_GROUPS = "make each group's minReplicas equal to its replicas"


def derived_groups_fix(gang: Gang) -> str | None:
    """For invalid task groups, where the operator wrote them."""
    if gang.operator == RAY and YUNIKORN_TASK_GROUPS not in gang.entry.annotations:
        return f"{_WHOLE_GROUPS} and at least 1, or {own_groups_fix(gang)}"
    return None


def own_groups_fix(gang: Gang) -> str:
    """How to keep the operator from writing the task groups."""
    if gang.operator == SPARK:  # It overwrites the annotation, and is what marks the pods.
        return (
            "remove batchScheduler, and give driver and executor schedulerName: yunikorn, the "
            f"label {YUNIKORN_QUEUE}, and {YUNIKORN_TASK_GROUP} and {YUNIKORN_TASK_GROUPS} for "
            "groups of your own"
        )
    names = ", ".join(role.name for role in gang.roles if role.replicas and not role.starts_later)
    return f"annotate the {gang.kind} itself with {YUNIKORN_TASK_GROUPS} named {names}"


def derived_minimum_fix(gang: Gang) -> str | None:
    """For task groups that hold room for only some pods, where the operator wrote them."""
    if gang.operator == RAY and any(group.is_derived for group in task_groups_of(gang)):
        return _WHOLE_GROUPS
    return None


@rule(
    "yk-spark-gpu",
    WARNING,
    gangs_on(YUNIKORN),
    YUNIKORN,
    SPARK_RELEASE,
    explains=("yk-min-resource-covers-pod",),
)
def spark_gpu(gang: Gang, _: Snapshot) -> Iterator[Fault]:
    """The Spark operator's task groups hold only CPU and memory, so the placeholders buy nodes
    without GPUs, and the real pods then dissolve the gang.

    Fix: remove batchScheduler, and write the task groups yourself.
    """
    for role, group in members_of(gang) if gang.operator == SPARK else ():
        if group.is_derived and (devices := list(filter(is_device, role.requests))):
            problem = f"{role.name} needs {devices[0]}, which the operator's placeholders lack"
            yield gang_fault(gang, problem, own_groups_fix(gang), ("spec", "batchScheduler"))
            return


PROVIDES = (After("yk-task-groups-match-pods", spark_gpu),)
