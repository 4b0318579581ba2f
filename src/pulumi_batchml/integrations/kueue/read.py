"""How a job addresses Kueue."""

from pulumi_batchml.core.jobs.membership import QueueLabel
from pulumi_batchml.core.jobs.other_platforms import Addressee
from pulumi_batchml.integrations.kueue.keys import KUEUE_GROUP, KUEUE_QUEUE

PROVIDES = (QueueLabel(KUEUE_QUEUE), Addressee("Kueue", (KUEUE_GROUP,), suspends=True))
