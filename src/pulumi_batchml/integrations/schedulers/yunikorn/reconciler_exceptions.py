"""The operators that do not make all of a gang's pods at once."""

from pulumi_batchml.core.kube.objects import Manifest, annotation, label
from pulumi_batchml.integrations.kinds.ray.keys import NODE_TYPE_LABEL, SUBMITTER
from pulumi_batchml.integrations.kinds.spark.keys import RUN_LABEL
from pulumi_batchml.integrations.schedulers.yunikorn.keys import YUNIKORN_TASK_GROUP

APP_ID_LABELS = (RUN_LABEL,)
"""Other programs' labels that YuniKorn takes for an application's id."""

LATE_GROUPS = (SUBMITTER,)
"""The task groups whose pods are made only once all the others run."""


def sole_first_group(pod: Manifest) -> str | None:
    """Spark's driver makes the pods of every other group."""
    return annotation(pod, YUNIKORN_TASK_GROUP) if label(pod, RUN_LABEL) else None


def comes_after_gang(pod: Manifest) -> bool:
    """Ray cleans up Redis with a copy of the head, once all is over."""
    return bool(label(pod, NODE_TYPE_LABEL) == "redis-cleanup")
