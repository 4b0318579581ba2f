"""The training operator has no chart: the platform deploys its CRDs, and so marks them."""

from collections.abc import Iterator

from pulumi_batchml.commands.doctor.interfaces import OperatorOwnership
from pulumi_batchml.commands.doctor.result import Result, warning
from pulumi_batchml.commands.doctor.target import Target
from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.integrations.kinds.kubeflow.read import TRAINING
from pulumi_batchml.integrations.kinds.kubeflow.release import PYTORCH_INIT_IMAGE, TRAINING_RELEASE

_WAIT = "pytorch-init-container"


class TrainingOwnership(OperatorOwnership):
    def is_anothers(self, target: Target, crd: Manifest) -> bool:
        return not target.is_ours(crd)

    def as_existing(self, target: Target) -> Iterator[Result]:
        found = target.running.around.operator(TRAINING)
        if found is None or found.flag(f"{_WAIT}-template-file"):
            return
        if not found.flag(f"{_WAIT}-image"):
            yield warning(
                "each PyTorch Worker pulls alpine from Docker Hub, which limits pulls by address",
                f"give the training operator --{_WAIT}-image={PYTORCH_INIT_IMAGE}",
            )
        if not found.flag(f"{_WAIT}-max-tries"):
            yield warning(
                "a PyTorch Worker fails if its Master takes 200 s longer to start",
                f"give the training operator --{_WAIT}-max-tries=1800",
            )


PROVIDES = (TrainingOwnership(TRAINING_RELEASE.name),)
