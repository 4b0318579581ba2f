"""The pinned release of Karmada."""

from pulumi_batchml.core.release import Release

KARMADA_RELEASE = Release(
    "Karmada",
    "1.18.2",
    "a federation",
    "karmada-io/karmada",
)

# What the chart of that Karmada runs besides Karmada.
KARMADA_KUBERNETES = "v1.35.2"
KARMADA_ETCD = "3.6.6-0"

PROVIDES = (KARMADA_RELEASE,)
