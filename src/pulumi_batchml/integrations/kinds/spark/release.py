"""The pinned release of the Spark operator."""

from pulumi_batchml.core.release import OperatorRelease

SPARK_RELEASE = OperatorRelease(
    "Spark operator",
    "2.5.2",
    "`operators: [spark]`",
    "spark-operator/v2",
    oldest=("2.2.0", "has its images under other names"),
    name="spark",
    namespace="spark-operator",
)

PROVIDES = (SPARK_RELEASE,)
