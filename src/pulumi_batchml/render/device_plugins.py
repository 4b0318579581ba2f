"""Device plugins, kept to the platform's own pools."""

from collections.abc import Collection

from pulumi_batchml.model import marks, versions
from pulumi_batchml.model.plan import Chart
from pulumi_batchml.spec.pool import PoolSpec

_TOLERATIONS = [{"key": marks.POOL, "operator": "Exists", "effect": "NoSchedule"}]


def render_device_plugins(pools: Collection[PoolSpec]) -> list[Chart]:
    charts = []
    if any(pool.has_gpus for pool in pools):
        charts.append(_nvidia())
    if efa_types := {machine.name for pool in pools if pool.efa for machine in pool.machines}:
        charts.append(_efa(sorted(efa_types)))
    return charts


def _nvidia() -> Chart:
    ours = [
        {"key": marks.POOL, "operator": "Exists"},
        {"key": marks.GPU_PRESENT, "operator": "In", "values": ["true"]},
    ]
    required = {"nodeSelectorTerms": [{"matchExpressions": ours}]}
    return Chart(
        release="batchml-nvidia-device-plugin",
        namespace="kube-system",
        chart="nvidia-device-plugin",
        repository="https://nvidia.github.io/k8s-device-plugin",
        version=versions.NVIDIA_DEVICE_PLUGIN,
        values={
            "affinity": {
                "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}
            },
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
