"""The pinned release of KAI."""

from pulumi_batchml.core.release import SchedulerRelease

KAI_RELEASE = SchedulerRelease(
    "KAI",
    "0.17.0",
    "`scheduler: kai`",
    oldest=("0.16.1", "always makes priority classes that preempt"),
    name="kai",
    namespace="kai-scheduler",
)

PROVIDES = (KAI_RELEASE,)
