"""The pinned release of the device plugin, and that of the exporter of metrics."""

from pulumi_batchml.core.release import DevicePluginRelease, Release

NVIDIA_PLUGIN_RELEASE = DevicePluginRelease(
    "NVIDIA device plugin",
    "0.20.0",
    "GPU pools",
    oldest=("0.14.0", "is older than any whose chart was checked"),
    device="NVIDIA GPU",
    version_key="nvidiaVersion",
)
DCGM_EXPORTER_RELEASE = Release(
    "DCGM exporter's chart",
    "4.8.2",
    "`gpuMetrics`",
)
DCGM = "4.5.3"

PROVIDES = (
    NVIDIA_PLUGIN_RELEASE,
    DCGM_EXPORTER_RELEASE,
)
