"""KubeRay comes as a chart, whose CRDs outlast it."""

from pulumi_batchml.commands.doctor.interfaces import OperatorOwnership
from pulumi_batchml.integrations.kinds.ray.read import RAY
from pulumi_batchml.integrations.kinds.ray.release import RAY_RELEASE

PROVIDES = (OperatorOwnership(RAY_RELEASE.name, program=RAY),)
