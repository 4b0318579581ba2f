"""What a Helm release will install, as far as the rules care, worked out from its values."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pulumi_batchml.check.analysis import controllers
from pulumi_batchml.core.kube.inventory import Entry, Place
from pulumi_batchml.core.kube.objects import Manifest, dig
from pulumi_batchml.core.kube.placement import INSTANCE_TYPE
from pulumi_batchml.core.kube.resources import GPU
from pulumi_batchml.core.kube.shapes import REQUIRED
from pulumi_batchml.core.kube.unknown import (
    UndecidedError,
    Unknown,
    attempt,
    is_unknown,
    known,
    otherwise,
)
from pulumi_batchml.core.model.plan import Chart
from pulumi_batchml.integrations.schedulers.coscheduling.read import COSCHEDULING
from pulumi_batchml.integrations.schedulers.volcano import config as volcano_config

_CHART_NAME = re.compile(r"([^/\\]+?)(?:[-:]v?\d+\.\d+[^/\\]*)?(?:\.tgz)?[/\\]*$")
_VOLCANO_TIERS = (
    ("priority", "gang", "conformance"),
    ("overcommit", "drf", "predicates", "proportion", "nodeorder", "binpack"),
)
_VOLCANO_DEFAULT = json.dumps(
    {
        "actions": "enqueue, allocate, backfill",
        "tiers": [{"plugins": [{"name": name} for name in tier]} for tier in _VOLCANO_TIERS],
    }
)


@dataclass(frozen=True)
class _Release:
    chart: Chart

    def value(self, path: str, default: Any = None) -> Any:
        found = dig(self.chart.values, *path.split("."))
        return default if found is None else found

    def flag(self, name: str, path: str, default: Any = "") -> Any:
        return attempt(lambda: f"--{name}={self.value(path, default)}")

    def gates(self, path: str, **defaults: bool) -> Any:
        def spell() -> str:
            if not isinstance(written := known(self.value(path, {})), dict):
                raise UndecidedError(Unknown(f"what {path}, which is no mapping, turns on"))
            gates = {**defaults, **written}
            pairs = (f"{str(name)[:1].upper()}{str(name)[1:]}={on}" for name, on in gates.items())
            return f"--feature-gates={','.join(pairs)}"

        return attempt(spell)

    def deployment(self, program: str, *args: Any) -> Manifest:
        version = self.chart.version if isinstance(self.chart.version, str) else "latest"
        pod = {"containers": [{"image": f"{program}:{version}", "args": list(args)}]}
        return self.object("apps/v1", "Deployment", program, spec={"template": {"spec": pod}})

    def daemon_set(self, name: str, tolerations: Any, affinity: Any) -> Manifest:
        pod = {
            "containers": [{"image": name, "resources": self.value("resources")}],
            "nodeSelector": self.value("nodeSelector"),
            "tolerations": self.value("tolerations", tolerations),
            "affinity": affinity,
        }
        return self.object("apps/v1", "DaemonSet", name, spec={"template": {"spec": pod}})

    def object(self, api_version: str, kind: str, name: str, **fields: Any) -> Manifest:
        metadata = {"name": name, "namespace": self.chart.namespace}
        return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def installed_by(chart: Chart, place: Place | None = None, runs_hooks: bool = True) -> list[Entry]:
    """Stand-ins for its objects, which findings name as the release. None for other charts."""
    match = _CHART_NAME.search(chart.chart)
    objects = _CHARTS[match[1]](_Release(chart)) if match and match[1] in _CHARTS else ()
    reference = f"Release/{chart.release}"
    return [Entry(obj, place, reference=reference, runs_hooks=runs_hooks) for obj in objects]


def _volcano(release: _Release) -> Iterator[Manifest]:
    config = otherwise(release.value("custom.scheduler_config_override"), _VOLCANO_DEFAULT)
    if isinstance(config, dict):  # The chart fails on anything but text.
        config = "a mapping"
    data = {volcano_config.FILE: config}
    yield release.object("v1", "ConfigMap", "volcano-scheduler-configmap", data=data)
    yield release.deployment(
        "volcano-scheduler",
        release.flag("feature-gates", "custom.scheduler_feature_gates"),
        release.flag("scheduler-name", "custom.scheduler_name", "volcano"),
    )
    if release.value("custom.admission_enable") is not False:
        yield release.deployment(
            "volcano-admission",
            release.flag("feature-gates", "custom.admission_feature_gates"),
            release.flag("enabled-admission", "custom.enabled_admissions"),
            release.flag("admission-conf", "basic.admission_config_file", "admission.conf"),
        )


def _yunikorn(release: _Release) -> Iterator[Manifest]:
    yield release.object(
        "v1", "ConfigMap", "yunikorn-defaults", data=release.value("yunikornDefaults")
    )
    yield release.deployment("yunikorn-scheduler")
    embeds = release.value("embedAdmissionController", True)
    if not is_unknown(embeds) and embeds:
        yield release.deployment("yunikorn-admission")


def _kuberay(release: _Release) -> Iterator[Manifest]:
    yield release.deployment(
        "kuberay-operator",
        release.flag("enable-batch-scheduler", "batchScheduler.enabled"),
        release.flag("batch-scheduler", "batchScheduler.name"),
    )


def _spark(release: _Release) -> Iterator[Manifest]:
    before_version_2 = release.value("batchScheduler.enable", False)
    yield release.deployment(
        "spark-operator",
        release.flag(
            "enable-batch-scheduler", "controller.batchScheduler.enable", before_version_2
        ),
        release.flag("default-batch-scheduler", "controller.batchScheduler.default"),
    )


def _karmada(release: _Release) -> Iterator[Manifest]:
    manager = release.gates("controllerManager.featureGates", PropagateDeps=False)
    yield release.deployment(controllers.KARMADA_MANAGER, manager)
    yield release.deployment(controllers.KARMADA_SCHEDULER, release.gates("scheduler.featureGates"))
    yield release.deployment(controllers.KARMADA_WEBHOOK, release.gates("webhook.featureGates"))


def _scheduler_plugins(release: _Release) -> Iterator[Manifest]:
    def config() -> str:
        listed = known(release.value("plugins.enabled", ["Coscheduling"]))
        enabled = [{"name": str(name)} for name in listed] if isinstance(listed, list) else []
        profile = {
            "schedulerName": str(release.value("scheduler.name", COSCHEDULING.pod_name)),
            "plugins": {"multiPoint": {"enabled": enabled}},
        }
        return json.dumps({"kind": "KubeSchedulerConfiguration", "profiles": [profile]})

    yield release.object("v1", "ConfigMap", "scheduler-config", data={"config": attempt(config)})
    yield release.deployment("scheduler-plugins-scheduler")


def _kueue(release: _Release) -> Iterator[Manifest]:
    data = {
        "controller_manager_config.yaml": release.value("managerConfig.controllerManagerConfigYaml")
    }
    yield release.object("v1", "ConfigMap", "kueue-manager-config", data=data)


def _nvidia(release: _Release) -> Iterator[Manifest]:
    tolerations = [{"key": GPU, "operator": "Exists", "effect": "NoSchedule"}]
    yield release.daemon_set("nvidia-device-plugin", tolerations, release.value("affinity"))


def _gpu_operator(release: _Release) -> Iterator[Manifest]:
    default = [{"key": GPU, "operator": "Exists", "effect": "NoSchedule"}]
    if release.value("devicePlugin.enabled") is not False:
        tolerations = release.value("daemonsets.tolerations", default)
        yield release.daemon_set("nvidia-device-plugin", tolerations, None)


def _efa(release: _Release) -> Iterator[Manifest]:
    affinity = None
    if (types := release.value("supportedInstanceLabels.values")) is not None:
        term = {"matchExpressions": [{"key": INSTANCE_TYPE, "operator": "In", "values": types}]}
        affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}
    yield release.daemon_set("aws-efa-k8s-device-plugin", None, affinity)


def _only(program: str, gates: str | None = None) -> Callable[[_Release], Iterator[Manifest]]:
    def objects(release: _Release) -> Iterator[Manifest]:
        yield release.deployment(program, *([release.gates(gates)] if gates else []))

    return objects


_CHARTS: Mapping[str, Callable[[_Release], Iterator[Manifest]]] = {
    "volcano": _volcano,
    "yunikorn": _yunikorn,
    "kuberay-operator": _kuberay,
    "spark-operator": _spark,
    "karmada": _karmada,
    "karmada-chart": _karmada,  # The archive of its releases.
    "scheduler-plugins": _scheduler_plugins,
    "kueue": _kueue,
    "nvidia-device-plugin": _nvidia,
    "gpu-operator": _gpu_operator,
    "aws-efa-k8s-device-plugin": _efa,
    "karpenter": _only(controllers.KARPENTER, "settings.featureGates"),
    "cluster-autoscaler": _only(controllers.CLUSTER_AUTOSCALER),
    "kai-scheduler": _only("kai-scheduler"),
    "kubeflow-trainer": _only("trainer-controller-manager"),
    "jobset": _only("jobset"),
}
