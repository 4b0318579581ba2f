"""KubeRay and the Spark operator. Each serves only the teams' namespaces."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pulumi_batchml.core.kube.objects import ADMISSION_V1, Manifest, manifest, without_none
from pulumi_batchml.core.model.images import image_at, split_image_at
from pulumi_batchml.core.model.plan import HAS_CERTIFICATE, Chart, Stages, Wait
from pulumi_batchml.core.schedulers.scheduler import Scheduler
from pulumi_batchml.errors import InputError
from pulumi_batchml.integrations.kinds.ray.release import RAY_RELEASE
from pulumi_batchml.integrations.kinds.spark.release import SPARK_RELEASE
from pulumi_batchml.spec.cluster import SystemNodesSpec
from pulumi_batchml.spec.controllers import NAMESPACES, OperatorSpec

_RAY, _SPARK = NAMESPACES["ray"], NAMESPACES["spark"]


def render_data_operator(
    spec: OperatorSpec, scheduler: Scheduler, nodes: SystemNodesSpec, teams: Sequence[str]
) -> Stages:
    # With none listed, each would watch all namespaces.
    watched = list(teams) or [NAMESPACES[spec.name]]
    placed = {"nodeSelector": nodes.selector or None, "tolerations": nodes.tolerations or None}
    chart = (_kuberay if spec.name == "ray" else _spark)(scheduler, placed, watched, spec.version)
    if spec.source and spec.source.startswith(("https://", "http://")):
        chart = replace(chart, repository=spec.source, has_own_source=True)
    elif spec.source:
        chart = replace(chart, chart=spec.source, repository=None, has_own_source=True)
    # Spark's webhook is ready before it has given the API server its certificate.
    trusted = tuple(
        Wait(
            ADMISSION_V1,
            kind,
            "spark-operator-webhook",
            HAS_CERTIFICATE,
        )
        for kind in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
        if spec.name == "spark"
    )
    return (manifest("v1", "Namespace", chart.namespace),), (chart,), trusted


def check_chart_source(spec: OperatorSpec, folder: Path) -> None:
    if spec.source and "://" not in spec.source and not (folder / spec.source).exists():
        raise InputError(
            f"operators[].source: there is no {(folder / spec.source).resolve()}\n"
            f"  fix: name the {spec.name} operator's chart, as a folder, an archive or a repository"
        )


def _kuberay(
    scheduler: Scheduler, placed: Manifest, watched: list[str], version: str | None
) -> Chart:
    values = {
        "batchScheduler": {"name": scheduler.ray_name},
        "watchNamespace": watched,
        # The chart's limit of 100m makes a large cluster's pods trickle in.
        "resources": {"requests": {"cpu": "100m", "memory": "512Mi"}, "limits": {"cpu": "2"}},
        **placed,
    }
    repository = "https://ray-project.github.io/kuberay-helm"
    name, version = "kuberay-operator", version or RAY_RELEASE.version
    images = (image_at("image", "quay.io/kuberay/operator", f"v{version}"),)
    return Chart(name, _RAY, name, repository, version, without_none(values), images=images)


def _spark(
    scheduler: Scheduler, placed: Manifest, watched: list[str], version: str | None
) -> Chart:
    values = {
        "controller": {
            # With no default, since the task groups that it writes would replace ours.
            "batchScheduler": {"enable": True},
            # Each submission starts a JVM.
            "resources": {"requests": {"cpu": "250m", "memory": "1Gi"}},
            **placed,
        },
        # It fails closed, and every executor passes through it.
        "webhook": {
            "replicas": 2,
            "podDisruptionBudget": {"enable": True},
            "resources": {"requests": {"cpu": "50m", "memory": "128Mi"}},
            **placed,
        },
        "spark": {"jobNamespaces": watched},
    }
    repository = "https://kubeflow.github.io/spark-operator"
    name, version = "spark-operator", version or SPARK_RELEASE.version
    hook = split_image_at("hook/image", f"ghcr.io/kubeflow/{name}/kubectl", version)
    images = (
        split_image_at("image", f"ghcr.io/kubeflow/{name}/controller", version),
        replace(hook, only_with="hook/upgradeCrd"),
    )
    return Chart(name, _SPARK, name, repository, version, without_none(values), images=images)
