"""How a job addresses Kueue."""

from pulumi_batchml.core.jobs.membership import QueueLabel

KUEUE_QUEUE = "kueue.x-k8s.io/queue-name"

PROVIDES = (QueueLabel(KUEUE_QUEUE),)
