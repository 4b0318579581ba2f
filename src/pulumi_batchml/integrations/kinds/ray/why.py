"""What `why` must know of KubeRay's kinds."""

from dataclasses import replace

from pulumi_batchml.commands.why.answer import Cause
from pulumi_batchml.commands.why.kinds import KindDiagnosis
from pulumi_batchml.integrations.kinds.batch.why import JOB

_CLUSTER = KindDiagnosis(
    ("ray.io/v1", "RayCluster"),
    own_managers=("ray.io/kuberay-operator",),
    stopping_rules=dict.fromkeys(
        ("rayjob-mode-unsupported", "ray-spec-valid"), Cause.MISCONFIGURED
    ),
)

PROVIDES = (
    _CLUSTER,
    replace(_CLUSTER, type=("ray.io/v1", "RayJob"), made_through=(_CLUSTER.type, JOB)),
    replace(_CLUSTER, type=("ray.io/v1", "RayService"), made_through=(_CLUSTER.type,)),
)
