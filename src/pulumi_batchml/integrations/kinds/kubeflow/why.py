"""What `why` must know of the training operator's kinds."""

from pulumi_batchml.commands.why.kinds import KindDiagnosis
from pulumi_batchml.integrations.kinds.kubeflow.kind import KUBEFLOW_KINDS

PROVIDES = tuple(
    KindDiagnosis(
        (kind.api_version, kind.kind),
        managed_by=("spec", "runPolicy", "managedBy"),
        own_managers=("kubeflow.org/training-operator",),
    )
    for kind in KUBEFLOW_KINDS
)
