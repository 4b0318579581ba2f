"""A PodGroup is Completed once its pods have ended."""

from pulumi_batchml.core.jobs.status import JobStatus

PROVIDES = (JobStatus([("scheduling.volcano.sh", "PodGroup")], phases={"Completed": "succeeded"}),)
