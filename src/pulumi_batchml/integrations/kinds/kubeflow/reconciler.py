"""Kubeflow's jobs in the reconciler."""

from pulumi_batchml.agent.reconciler.kind import KindAgent
from pulumi_batchml.integrations.kinds.kubeflow.status import KUBEFLOW_STATUS


class KubeflowAgent(KindAgent):
    """Unless the job is suspended, its operator judges a deleted pod by how that ends."""

    kinds = KUBEFLOW_STATUS.kinds
    is_evicted_by_suspension = True
    deadline = ("spec", "runPolicy", "activeDeadlineSeconds")


PROVIDES = (KubeflowAgent(),)
