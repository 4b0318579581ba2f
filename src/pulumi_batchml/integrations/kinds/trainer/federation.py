"""A TrainJob in a federation."""

from pulumi_batchml.core.jobs.federation import FederatedKind
from pulumi_batchml.integrations.kinds.trainer.kind import TRAIN_JOB_KIND

PROVIDES = (
    FederatedKind(
        TRAIN_JOB_KIND,
        __package__,
        roles=["patches", "roles"],
        references=["patches", "references"],
        forgets_start=True,
    ),
)
