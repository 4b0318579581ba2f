"""A JobSet is a kind that `why` can be asked about."""

from pulumi_batchml.commands.why.kinds import KindDiagnosis
from pulumi_batchml.commands.why.reader import Type

JOB_SET: Type = ("jobset.x-k8s.io/v1alpha2", "JobSet")

PROVIDES = (KindDiagnosis(JOB_SET),)
