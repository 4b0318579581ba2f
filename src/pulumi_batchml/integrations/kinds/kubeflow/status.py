"""Kubeflow's jobs end by the usual conditions, and are suspended in their run policy."""

from pulumi_batchml.core.jobs.status import JobStatus

_KINDS = ("PyTorchJob", "TFJob", "MPIJob", "XGBoostJob", "PaddleJob", "JAXJob")

KUBEFLOW_STATUS = JobStatus(
    [("kubeflow.org", kind) for kind in _KINDS], suspend=("spec", "runPolicy", "suspend")
)

PROVIDES = (KUBEFLOW_STATUS,)
