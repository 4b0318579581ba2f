"""The Spark operator comes as a chart, whose CRDs outlast it."""

from pulumi_batchml.commands.doctor.interfaces import OperatorOwnership
from pulumi_batchml.integrations.kinds.spark.read import SPARK
from pulumi_batchml.integrations.kinds.spark.release import SPARK_RELEASE

PROVIDES = (OperatorOwnership(SPARK_RELEASE.name, program=SPARK),)
