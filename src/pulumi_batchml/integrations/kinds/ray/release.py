"""The pinned release of KubeRay."""

from pulumi_batchml.core.release import OperatorRelease

RAY_RELEASE = OperatorRelease(
    "KubeRay",
    "1.7.0",
    "`operators: [ray]`",
    "kuberay/ray-operator",
    oldest=("1.6.0", "keeps a finished RayJob's quota on Volcano, and starts none on KAI"),
    name="ray",
    namespace="ray-system",
)

PROVIDES = (RAY_RELEASE,)
