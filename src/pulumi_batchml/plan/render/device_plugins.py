"""Device plugins, kept to the platform's own pools."""

from collections.abc import Collection

from pulumi_batchml.core.accelerator import accelerators_in
from pulumi_batchml.core.model import labels, versions
from pulumi_batchml.core.model.images import image_at
from pulumi_batchml.core.model.plan import Chart
from pulumi_batchml.spec.controllers import DevicePluginsSpec
from pulumi_batchml.spec.pool import PoolSpec

# The repository from which the chart has every region pull.
_EFA_IMAGE = "602401143452.dkr.ecr.us-west-2.amazonaws.com/eks/aws-efa-k8s-device-plugin"


def render_device_plugins(
    pools: Collection[PoolSpec], spec: DevicePluginsSpec | None = None
) -> list[Chart]:
    spec = spec or DevicePluginsSpec()
    charts = [one.device_plugin(spec) for one in accelerators_in(*pools)]
    if efa_types := {machine.name for pool in pools if pool.efa for machine in pool.machines}:
        charts.append(_efa(sorted(efa_types), spec.efa_version))
    return charts


def _efa(instance_types: list[str], release: str | None) -> Chart:
    version = f"v{release}" if release else versions.EFA_DEVICE_PLUGIN
    # The chart and the image are numbered apart.
    tag = versions.EFA_DEVICE_PLUGIN_IMAGE_TAG if version == versions.EFA_DEVICE_PLUGIN else None
    return Chart(
        release="batchml-efa-device-plugin",
        namespace="kube-system",
        chart="aws-efa-k8s-device-plugin",
        repository="https://aws.github.io/eks-charts",
        version=version,
        values={
            "nodeSelector": {labels.EFA: "true"},
            "tolerations": [labels.TOLERATION],
            "supportedInstanceLabels": {"values": instance_types},
        },
        images=(image_at("image", _EFA_IMAGE, tag),),
    )
