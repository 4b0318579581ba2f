"""A JobSet is Completed where a Job is Complete."""

from pulumi_batchml.core.jobs.status import JobStatus

PROVIDES = (
    JobStatus(
        [("jobset.x-k8s.io", "JobSet")], conditions={"Failed": "failed", "Completed": "succeeded"}
    ),
)
