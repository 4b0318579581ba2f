"""How NVIDIA's device plugin shows among a cluster's objects and Helm releases."""

from collections.abc import Iterator

from pulumi_batchml.check.analysis.daemons import DevicePlugin
from pulumi_batchml.check.analysis.releases import HelmRelease, KnownChart
from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.core.kube.resources import GPU


def _device_plugin(release: HelmRelease) -> Iterator[Manifest]:
    tolerations = [{"key": GPU, "operator": "Exists", "effect": "NoSchedule"}]
    yield release.daemon_set("nvidia-device-plugin", tolerations, release.value("affinity"))


def _gpu_operator(release: HelmRelease) -> Iterator[Manifest]:
    default = [{"key": GPU, "operator": "Exists", "effect": "NoSchedule"}]
    if release.value("devicePlugin.enabled") is not False:
        tolerations = release.value("daemonsets.tolerations", default)
        yield release.daemon_set("nvidia-device-plugin", tolerations, None)


PROVIDES = (
    DevicePlugin(r"nvidia.*device-plugin", (GPU,), ("nvidia.com/",)),
    KnownChart("nvidia-device-plugin", _device_plugin),
    KnownChart("gpu-operator", _gpu_operator),
)
