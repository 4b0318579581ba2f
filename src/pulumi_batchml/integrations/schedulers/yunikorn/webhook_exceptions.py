"""The kinds whose runs the webhook does not tell apart by their pods' owner."""

from pulumi_batchml.core.kube.objects import Manifest, annotation, label
from pulumi_batchml.core.model import labels
from pulumi_batchml.integrations.kinds.ray.keys import (
    CLUSTER_LABEL,
    NODE_TYPE_LABEL,
    RUN_OF_RAY_CLUSTER,
)
from pulumi_batchml.integrations.kinds.spark.keys import RUN_LABEL

APP_ID_LABELS = (RUN_LABEL,)
"""Other programs' labels that YuniKorn takes for an application's id."""

RUN_MARKS = (RUN_OF_RAY_CLUSTER,)
"""The other values of `batchml.io/run` that ask for an application's id."""


def comes_after_gang(pod: Manifest) -> bool:
    """Ray cleans up Redis with a copy of the head, once all is over."""
    return bool(label(pod, NODE_TYPE_LABEL) == "redis-cleanup")


def run_of(pod: Manifest) -> str | None:
    """A RayCluster's name is new for each attempt of a RayJob. A submitter has only its address."""
    if annotation(pod, labels.RUN) != RUN_OF_RAY_CLUSTER:
        return None
    if name := label(pod, CLUSTER_LABEL):
        return str(name)
    env = {one["name"]: one.get("value") for one in pod["spec"]["containers"][0].get("env") or ()}
    return str(env.get("RAY_DASHBOARD_ADDRESS") or "").partition(".")[0].removesuffix("-head-svc")
