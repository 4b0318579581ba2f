"""The Spark operator."""

from dataclasses import replace

from pulumi_batchml.core.jobs.throughput import BURST, QPS
from pulumi_batchml.core.kube.objects import ADMISSION_V1, Manifest, manifest, name_of, without_none
from pulumi_batchml.core.kube.rbac import WRITE_VERBS, binding, role, rules_for
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.images import split_image_at
from pulumi_batchml.core.model.plan import HAS_CERTIFICATE, Chart, Stages, Wait
from pulumi_batchml.integrations.kinds.spark.release import SPARK_RELEASE
from pulumi_batchml.plan.render.operators import Operator, Site, from_source
from pulumi_batchml.spec.controllers import OperatorSpec

_NAME, _NAMESPACE = "spark-operator", SPARK_RELEASE.namespace
_REPOSITORY = "https://kubeflow.github.io/spark-operator"
_OF_A_DRIVER = ["pods", "services", "configmaps", "persistentvolumeclaims"]


class SparkOperator(Operator):
    release = SPARK_RELEASE
    pod_label = "sparkoperator.k8s.io/app-name"
    # Its own webhook, which comes after the guard, names the scheduler.
    unscheduled_pod_label = "sparkoperator.k8s.io/launched-by-spark-operator"
    serves_only_teams = True
    comes_after_teams = True  # Its chart puts roles into their namespaces.

    def install(self, spec: OperatorSpec, site: Site) -> Stages:
        chart = from_source(_chart(site, spec.version or SPARK_RELEASE.version), spec)
        # Its webhook is ready before it has given the API server its certificate.
        trusted = tuple(
            Wait(ADMISSION_V1, kind, f"{_NAME}-webhook", HAS_CERTIFICATE)
            for kind in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
        )
        return (manifest("v1", "Namespace", _NAMESPACE),), (chart,), trusted

    def team_objects(self, team: str) -> list[Manifest]:
        driver = role("batchml-spark-driver", rules_for({"": _OF_A_DRIVER}, WRITE_VERBS), team)
        account = {"kind": "ServiceAccount", "name": labels.JOBS_ACCOUNT, "namespace": team}
        return [driver, binding(name_of(driver), driver, [account], team)]


def _chart(site: Site, version: str) -> Chart:
    pace = {"kubeAPIQPS": QPS, "kubeAPIBurst": BURST}
    values = {
        "controller": {
            # With no default, since the gangs that it would describe would replace ours.
            "batchScheduler": {"enable": True},
            # Each submission starts a JVM, so the chart's 10 threads are enough.
            "resources": {"requests": {"cpu": "250m", "memory": "1Gi"}},
            **pace,
            **site.placement,
        },
        # It fails closed, and every executor passes through it.
        "webhook": {
            "replicas": 2,
            "podDisruptionBudget": {"enable": True},
            "resources": {"requests": {"cpu": "50m", "memory": "128Mi"}},
            **pace,
            **site.placement,
        },
        # With none listed, it would watch all namespaces.
        "spark": {"jobNamespaces": list(site.teams) or [_NAMESPACE]},
    }
    hook = split_image_at("hook/image", f"ghcr.io/kubeflow/{_NAME}/kubectl", version)
    images = (
        split_image_at("image", f"ghcr.io/kubeflow/{_NAME}/controller", version),
        replace(hook, only_with="hook/upgradeCrd"),
    )
    values = without_none(values)
    return Chart(_NAME, _NAMESPACE, _NAME, _REPOSITORY, version, values, images=images)


PROVIDES = (SparkOperator(),)
