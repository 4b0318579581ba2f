from pulumi_batchml.core.release import SchedulerRelease

ABACUS_RELEASE = SchedulerRelease(
    "Abacus",
    "1.0.0",
    "`scheduler: abacus`",
    name="abacus",
    namespace="abacus-system",
)

PROVIDES = (ABACUS_RELEASE,)
