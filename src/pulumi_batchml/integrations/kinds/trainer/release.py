"""The pinned release of Trainer, and its runtimes' images."""

from pulumi_batchml.core.release import OperatorRelease
from pulumi_batchml.integrations.kinds.jobset.release import JOBSET_RELEASE

TRAINER_RELEASE = OperatorRelease(
    "Trainer",
    "2.3.0",
    "`operators: [trainer]`",
    "kubeflow/trainer/v2",
    oldest=("2.1.0", "makes no gangs on Volcano"),
    name="trainer",
    namespace="kubeflow-system",
    image_keys=("mpiImage",),
    companions={"jobsetVersion": JOBSET_RELEASE},
)

TORCH_IMAGE = "pytorch/pytorch:2.13.0-cuda13.0-cudnn9-runtime"
MPI_REPOSITORY = "ghcr.io/kubeflow/trainer/deepspeed-runtime"
MPI_IMAGE = f"{MPI_REPOSITORY}:v{TRAINER_RELEASE.version}"

PROVIDES = (TRAINER_RELEASE,)
