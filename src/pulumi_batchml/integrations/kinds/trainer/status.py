"""A TrainJob has conditions, and nothing else that shows its end."""

from pulumi_batchml.core.jobs.status import JobStatus

TRAIN_JOB_STATUS = JobStatus([("trainer.kubeflow.org", "TrainJob")])

PROVIDES = (TRAIN_JOB_STATUS,)
