"""The pinned release of Volcano."""

from pulumi_batchml.core.release import SchedulerRelease

VOLCANO_RELEASE = SchedulerRelease(
    "Volcano",
    "1.15.1",
    "`scheduler: volcano`",
    "volcano.sh/volcano",
    oldest=("1.15.0", "has no queue gates, and its scheduler would not start"),
    name="volcano",
    namespace="volcano-system",
    without_reconciler="holds-quotas",
)

PROVIDES = (VOLCANO_RELEASE,)
