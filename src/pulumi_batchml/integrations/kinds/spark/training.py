"""What Spark is told of its pods' GPUs."""

from collections.abc import Iterator

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import ERROR, Fault, error_if
from pulumi_batchml.check.rules.rule import rule
from pulumi_batchml.check.rules.subjects import gang_fault, gangs_of
from pulumi_batchml.check.rules.training_facts import Setting, TrainingFacts
from pulumi_batchml.core.model.gang import Gang, Role
from pulumi_batchml.integrations.kinds.spark.read import SPARK

_CONF = ("spec", "sparkConf")
_OF_TASK, _OF_EXECUTOR = (f"spark.{who}.resource.gpu.amount" for who in ("task", "executor"))


@rule(
    "spark-task-fits-executor",
    ERROR,
    gangs_of(SPARK),
    "Spark 3.0 to 4.0",
    explains=("processes-match-gpus",),
)
def task_fits_executor(gang: Gang, _: Snapshot) -> Iterator[Fault]:
    """Spark does not start if a task asks for more GPUs than it is told that an executor has. The
    application's `gpu` field gives the pod its GPUs, and tells Spark nothing. A warning where the
    executor's amount may be set elsewhere.

    Fix: set spark.executor.resource.gpu.amount, and keep the task's amount within it.
    """
    task, executor = (gang.entry.at(*_CONF, key) for key in (_OF_TASK, _OF_EXECUTOR))
    if task is None or _number(task) <= _number(executor):
        return
    fix = f"set {_OF_TASK} to {executor}"
    if not _number(executor):
        fix = f"remove {_OF_TASK}, or set {_OF_EXECUTOR} with its vendor and discoveryScript"
    problem = f"gives each task {task} GPUs and each executor {executor or 'none'}"
    problem += " in sparkConf, so its driver fails at once"
    yield gang_fault(gang, problem, fix, (*_CONF, _OF_TASK), (), error_if(executor is not None))


def _number(value: object) -> float:
    try:
        return float(str(value))
    except ValueError:
        return 0


class _Spark(TrainingFacts):
    def gpus_that_share_memory(self, gang: Gang) -> int | None:
        return None

    def announced_gpus(self, gang: Gang, role: Role) -> Setting | None:
        key = f"spark.{role.name}.resource.gpu.amount"
        value = gang.entry.at(*_CONF, key)
        return None if value is None else Setting(key, value, (*_CONF, key))


PROVIDES = (_Spark(SPARK),)
