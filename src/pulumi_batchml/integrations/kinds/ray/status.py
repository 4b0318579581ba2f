"""A RayJob has one state for itself and one for its program. A RayCluster never ends."""

from pulumi_batchml.core.jobs.status import JobStatus

PROVIDES = (
    JobStatus(
        [("ray.io", "RayJob")],
        phase=("status", "jobDeploymentStatus"),
        phases={"Complete": "succeeded", "Failed": "failed", "ValidationFailed": "failed"},
        # It is Complete even if its program was stopped.
        result=("status", "jobStatus"),
        bad_results=("FAILED", "STOPPED"),
    ),
)
