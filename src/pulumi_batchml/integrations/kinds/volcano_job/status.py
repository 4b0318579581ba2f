"""A Volcano Job has a phase. Its conditions are only the phases that it has been through."""

from pulumi_batchml.core.jobs.status import JobStatus

PROVIDES = (
    JobStatus(
        [("batch.volcano.sh", "Job")],
        phase=("status", "state", "phase"),
        phases={
            "Completed": "succeeded",
            "Failed": "failed",
            "Terminated": "failed",
            "Aborted": "aborted",
        },
        closing_phases={"Completing": "succeeded", "Terminating": "failed", "Aborting": "aborted"},
    ),
)
