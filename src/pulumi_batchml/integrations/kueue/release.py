"""The pinned release of Kueue."""

from pulumi_batchml.core.release import Release

KUEUE_RELEASE = Release(
    "Kueue",
    "0.19.2",
    "[rules](kueue.md) only, tested against it",
    "sigs.k8s.io/kueue",
)

PROVIDES = (KUEUE_RELEASE,)
