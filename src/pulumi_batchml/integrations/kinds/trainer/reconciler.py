"""A TrainJob in the reconciler."""

from pulumi_batchml.agent.gate.model import Restarter
from pulumi_batchml.agent.reconciler.kind import KindAgent
from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.integrations.kinds.trainer.status import TRAIN_JOB_STATUS


class TrainJobAgent(KindAgent):
    kinds = TRAIN_JOB_STATUS.kinds

    def restarted_by(self, job: Manifest) -> Restarter | None:
        return "operator"  # JobSet does, as each of the platform's runtimes tells it.


PROVIDES = (TrainJobAgent(),)
