"""What the general rules ask about the Spark operator."""

from pulumi_batchml.check.rules.operator_facts import FlagFacts, OperatorFacts
from pulumi_batchml.check.rules.topics import After, HoldsFor
from pulumi_batchml.core.jobs.family import Family
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.model.controller import Controller
from pulumi_batchml.integrations.kinds.spark.allocation import can_scale
from pulumi_batchml.integrations.kinds.spark.read import SPARK
from pulumi_batchml.integrations.kinds.spark.release import SPARK_RELEASE
from pulumi_batchml.integrations.kinds.spark.rights import manages_pods
from pulumi_batchml.integrations.kinds.spark.training import task_fits_executor


class _Spark(OperatorFacts):
    derives_minimum = True
    scales_in_the_job = False  # The driver adds executors by itself.
    scheduler_field = ("spec", "batchScheduler")
    grouping_fix = "set spec.batchScheduler"

    def may_label(self, key: str, job: Entry) -> bool:
        """It copies the application's own, and Spark adds more."""
        return key in job.labels or key.startswith("spark") or super().may_label(key, job)


class _Flag(FlagFacts):
    serves_one_scheduler = False

    def setting_for(self, family: Family) -> str:
        return "--enable-batch-scheduler=true"

    def wired_to(self, operator: Controller, asked: Family) -> Family | None:
        return asked if operator.is_on("enable-batch-scheduler") else None


PROVIDES = (
    After("gang-has-controllers", can_scale, manages_pods),
    After("torchrun-settings-agree", task_fits_executor),
    _Spark(SPARK),
    _Flag(SPARK),
    HoldsFor(
        SPARK_RELEASE,
        "operator-flags-valid",
        "operator-gang-scheduler",
        "operator-watches-namespace",
    ),
)
