"""Device plugins and GPU metrics, kept to the platform's own pools."""

from collections.abc import Collection

from pulumi_batchml.core.kube.shapes import REQUIRED
from pulumi_batchml.core.kube.version import version_tuple
from pulumi_batchml.core.model import labels, versions
from pulumi_batchml.core.model.images import image_at
from pulumi_batchml.core.model.plan import Chart
from pulumi_batchml.integrations.accelerators.nvidia.release import (
    DCGM,
    DCGM_EXPORTER_RELEASE,
    NVIDIA_PLUGIN_RELEASE,
)
from pulumi_batchml.spec.controllers import DevicePluginsSpec
from pulumi_batchml.spec.pool import PoolSpec

METRICS_SIZE = {"cpu": "100m", "memory": "128Mi", "pods": 1}
"""What the exporter requests. It uses more, but it is node-critical: with a larger request, its
next pod could preempt a gang's from a full node."""
# It uses nearly all of its chart's 512Mi, and is killed at that on nodes of eight GPUs.
_METRICS_LIMIT = "1Gi"
# The repository from which the chart has every region pull.
_EFA_IMAGE = "602401143452.dkr.ecr.us-west-2.amazonaws.com/eks/aws-efa-k8s-device-plugin"

_TOLERATIONS = [labels.TOLERATION]
_OUR_GPUS = [
    {"key": labels.POOL, "operator": "Exists"},
    {"key": labels.GPU_PRESENT, "operator": "In", "values": ["true"]},
]
_ON_OUR_GPUS = {
    "nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": _OUR_GPUS}]}}
}


def render_device_plugins(
    pools: Collection[PoolSpec], spec: DevicePluginsSpec | None = None
) -> list[Chart]:
    charts, spec = [], spec or DevicePluginsSpec()
    if any(pool.has_gpus for pool in pools):
        charts.append(_nvidia(spec.nvidia_version or NVIDIA_PLUGIN_RELEASE.version))
    if efa_types := {machine.name for pool in pools if pool.efa for machine in pool.machines}:
        charts.append(_efa(sorted(efa_types), spec.efa_version))
    return charts


def render_gpu_metrics(release: str | None = None) -> Chart:
    """A `release` is DCGM's version and then the exporter's, which is the chart's too."""
    name = release or f"{DCGM}-{DCGM_EXPORTER_RELEASE.version}"
    version = name.partition("-")[2]
    tag = f"{name}-{'distroless' if version_tuple(version) >= (4, 8) else 'ubuntu22.04'}"
    requests = {key: METRICS_SIZE[key] for key in ("cpu", "memory")}
    return Chart(
        release="batchml-dcgm-exporter",
        namespace="kube-system",
        chart="dcgm-exporter",
        repository="https://nvidia.github.io/dcgm-exporter/helm-charts",
        version=version,
        values={
            "affinity": _ON_OUR_GPUS,
            "tolerations": _TOLERATIONS,
            "podAnnotations": {"prometheus.io/scrape": "true", "prometheus.io/port": "9400"},
            # The release would fail in a cluster without the Prometheus operator's CRDs.
            "serviceMonitor": {"enabled": False},
            "resources": {"requests": requests, "limits": {"memory": _METRICS_LIMIT}},
            **({"image": {"tag": tag}} if release else {}),
        },
        images=(image_at("image", "nvcr.io/nvidia/k8s/dcgm-exporter", tag),),
    )


def _nvidia(version: str) -> Chart:
    return Chart(
        release="batchml-nvidia-device-plugin",
        namespace="kube-system",
        chart="nvidia-device-plugin",
        repository="https://nvidia.github.io/k8s-device-plugin",
        version=version,
        values={
            "affinity": _ON_OUR_GPUS,
            "tolerations": _TOLERATIONS,
            # When on, it hands every EFA device to each GPU container.
            "mofedEnabled": False,
        },
        images=(image_at("image", "nvcr.io/nvidia/k8s-device-plugin", f"v{version}"),),
    )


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
            "tolerations": _TOLERATIONS,
            "supportedInstanceLabels": {"values": instance_types},
        },
        images=(image_at("image", _EFA_IMAGE, tag),),
    )
