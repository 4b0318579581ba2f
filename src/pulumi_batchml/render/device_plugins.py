"""Device plugins and GPU metrics, kept to the platform's own pools."""

from collections.abc import Collection

from pulumi_batchml.kube.shapes import REQUIRED
from pulumi_batchml.model import marks, versions
from pulumi_batchml.model.plan import Chart
from pulumi_batchml.spec.pool import PoolSpec

METRICS_SIZE = {"cpu": "100m", "memory": "128Mi", "pods": 1}
"""What the exporter's chart requests."""

_TOLERATIONS = [marks.TOLERATION]
_OUR_GPUS = [
    {"key": marks.POOL, "operator": "Exists"},
    {"key": marks.GPU_PRESENT, "operator": "In", "values": ["true"]},
]
_ON_OUR_GPUS = {
    "nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": _OUR_GPUS}]}}
}


def render_device_plugins(pools: Collection[PoolSpec]) -> list[Chart]:
    charts = []
    if any(pool.has_gpus for pool in pools):
        charts.append(_nvidia())
    if efa_types := {machine.name for pool in pools if pool.efa for machine in pool.machines}:
        charts.append(_efa(sorted(efa_types)))
    return charts


def render_gpu_metrics() -> Chart:
    return Chart(
        release="batchml-dcgm-exporter",
        namespace="kube-system",
        chart="dcgm-exporter",
        repository="https://nvidia.github.io/dcgm-exporter/helm-charts",
        version=versions.DCGM_EXPORTER,
        values={
            "affinity": _ON_OUR_GPUS,
            "tolerations": _TOLERATIONS,
            "podAnnotations": {"prometheus.io/scrape": "true", "prometheus.io/port": "9400"},
            # The release would fail in a cluster without the Prometheus operator's CRDs.
            "serviceMonitor": {"enabled": False},
        },
    )


def _nvidia() -> Chart:
    return Chart(
        release="batchml-nvidia-device-plugin",
        namespace="kube-system",
        chart="nvidia-device-plugin",
        repository="https://nvidia.github.io/k8s-device-plugin",
        version=versions.NVIDIA_DEVICE_PLUGIN,
        values={
            "affinity": _ON_OUR_GPUS,
            "tolerations": _TOLERATIONS,
            # When on, it hands every EFA device to each GPU container.
            "mofedEnabled": False,
        },
    )


def _efa(instance_types: list[str]) -> Chart:
    return Chart(
        release="batchml-efa-device-plugin",
        namespace="kube-system",
        chart="aws-efa-k8s-device-plugin",
        repository="https://aws.github.io/eks-charts",
        version=versions.EFA_DEVICE_PLUGIN,
        values={
            "nodeSelector": {marks.EFA: "true"},
            "tolerations": _TOLERATIONS,
            "supportedInstanceLabels": {"values": instance_types},
        },
    )
