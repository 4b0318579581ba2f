"""What `why` must know of a TrainJob."""

from pulumi_batchml.commands.why.kinds import KindDiagnosis
from pulumi_batchml.integrations.kinds.batch.why import JOB
from pulumi_batchml.integrations.kinds.jobset.why import JOB_SET
from pulumi_batchml.integrations.kinds.trainer.read import GROUP
from pulumi_batchml.integrations.kinds.trainer.runtimes import API_VERSION

PROVIDES = (
    KindDiagnosis(
        (API_VERSION, "TrainJob"), made_through=(JOB_SET, JOB), own_managers=(f"{GROUP}/",)
    ),
)
