"""The pinned release of scheduler-plugins."""

from pulumi_batchml.core.release import SchedulerRelease

COSCHEDULING_RELEASE = SchedulerRelease(
    "scheduler-plugins",
    "0.34.7",
    "`scheduler: coscheduling`",
    "sigs.k8s.io/scheduler-plugins",
    oldest=("0.34.7", "has no podGroupRejectPercentage, so a gang could stall unseen"),
    name="coscheduling",
    namespace="scheduler-plugins",
    is_kube_scheduler=True,
)

PROVIDES = (COSCHEDULING_RELEASE,)
