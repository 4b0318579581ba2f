"""The upstream releases that every platform installs, and the list of all that are pinned."""

from pulumi_batchml.core.release import Release
from pulumi_batchml.integrations import registry

KARPENTER = "1.14.1"
EFA_DEVICE_PLUGIN = "v0.5.30"
EFA_DEVICE_PLUGIN_IMAGE_TAG = "v0.5.20"

UPSTREAMS = (
    Release("Karpenter", KARPENTER, "`karpenter: install`", "sigs.k8s.io/karpenter"),
    Release("EFA device plugin's chart", EFA_DEVICE_PLUGIN, "EFA pools"),
    *registry.provided("release", Release),
)
