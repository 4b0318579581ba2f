"""The pinned release of Kueue."""

from pulumi_batchml.core.release import Release

KUEUE_RELEASE = Release(
    "Kueue",
    "0.19.2",
    "rules only",
)

PROVIDES = (KUEUE_RELEASE,)
