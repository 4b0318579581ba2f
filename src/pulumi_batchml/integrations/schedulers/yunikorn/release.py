"""The pinned release of YuniKorn."""

from pulumi_batchml.core.release import SchedulerRelease

YUNIKORN_RELEASE = SchedulerRelease(
    "YuniKorn",
    "1.9.0",
    "`scheduler: yunikorn`",
    oldest=("1.8.0", "is older than any whose chart the platform's values were checked for"),
    name="yunikorn",
    namespace="yunikorn",
    without_reconciler="ignored",
)

PROVIDES = (YUNIKORN_RELEASE,)
