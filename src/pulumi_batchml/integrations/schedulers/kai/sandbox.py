"""KAI, which the sandbox cannot run."""

from pulumi_batchml.integrations.schedulers.kai.release import KAI_RELEASE
from pulumi_batchml.sandbox.controllers import Unavailable
from pulumi_batchml.sandbox.traits import SchedulerTraits


class KaiTraits(SchedulerTraits):
    pod_group = ("scheduling.run.ai/v2alpha2", "PodGroup")


PROVIDES = (
    Unavailable(
        KAI_RELEASE,
        cause="whose Go module it cannot build",
        fix="try the stack with scheduler: coscheduling, which has the same quota gate",
    ),
    KaiTraits(),
)
