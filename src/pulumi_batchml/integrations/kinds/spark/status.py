"""A SparkApplication's state."""

from pulumi_batchml.core.jobs.status import JobStatus

PROVIDES = (
    JobStatus(
        [("sparkoperator.k8s.io", "SparkApplication")],
        phase=("status", "applicationState", "state"),
        phases={"COMPLETED": "succeeded", "FAILED": "failed"},
        # From each of these, its restartPolicy may send it round again.
        closing_phases={
            "SUCCEEDING": "succeeded",
            "FAILING": "failed",
            "SUBMISSION_FAILED": "failed",
        },
        message_keys=("errorMessage",),
    ),
)
