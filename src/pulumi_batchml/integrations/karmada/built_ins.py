"""The operations of a Karmada interpreter, and those that Karmada brings for each job kind."""

from collections.abc import Mapping

from pulumi_batchml.core.kube.version import version_tuple

COMPONENTS, REPLICAS, REVISION = "componentResource", "replicaResource", "replicaRevision"
AGGREGATION, DEPENDENCIES, RETENTION = "statusAggregation", "dependencyInterpretation", "retention"
REFLECTION, HEALTH = "statusReflection", "healthInterpretation"
FUNCTIONS = {
    RETENTION: "Retain",
    REPLICAS: "GetReplicas",
    COMPONENTS: "GetComponents",
    REVISION: "ReviseReplica",
    REFLECTION: "ReflectStatus",
    AGGREGATION: "AggregateStatus",
    HEALTH: "InterpretHealth",
    DEPENDENCIES: "GetDependencies",
}

Target = tuple[str, str]
"""An API version and a kind."""

_PYTORCH, _TENSORFLOW = ("kubeflow.org/v1", "PyTorchJob"), ("kubeflow.org/v1", "TFJob")
_VOLCANO = ("batch.volcano.sh/v1alpha1", "Job")
_RAY_JOB, _RAY_CLUSTER = ("ray.io/v1", "RayJob"), ("ray.io/v1", "RayCluster")
_SPARK = ("sparkoperator.k8s.io/v1beta2", "SparkApplication")

_SIZED = frozenset([COMPONENTS, AGGREGATION, HEALTH])
BUILT_IN: Mapping[Target, frozenset[str]] = {
    _PYTORCH: _SIZED | {DEPENDENCIES},
    _TENSORFLOW: _SIZED | {DEPENDENCIES},
    ("kubeflow.org/v2beta1", "MPIJob"): _SIZED,
    _VOLCANO: _SIZED,
    _RAY_JOB: _SIZED | {DEPENDENCIES},
    _RAY_CLUSTER: _SIZED,
    ("ray.io/v1", "RayService"): frozenset([REPLICAS, AGGREGATION, HEALTH, DEPENDENCIES]),
    _SPARK: _SIZED,
}

# The first release in which a built-in is right. What is wrong with the others is in the docs.
_SOUND_SINCE: Mapping[Target, Mapping[str, str]] = {
    _PYTORCH: {HEALTH: "1.16.0", DEPENDENCIES: "1.16.0"},
    _TENSORFLOW: {HEALTH: "1.16.0"},
    _VOLCANO: {HEALTH: "1.16.0", AGGREGATION: "1.16.0"},
    _RAY_JOB: {AGGREGATION: "1.16.0"},
    _RAY_CLUSTER: {AGGREGATION: "1.17.0"},
    _SPARK: {HEALTH: "1.16.0", AGGREGATION: "1.16.0"},
}


def sound_operations(target: Target, version: str) -> set[str]:
    """Those that can be left to that release of Karmada."""
    return {
        operation
        for operation, since in _SOUND_SINCE.get(target, {}).items()
        if version_tuple(version) >= version_tuple(since)
    }
