"""The pods that our releases, EKS's add-ons and plain Deployments put on the system nodes."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import yaml

from pulumi_batchml.core.kube.inventory import Entry, Inventory
from pulumi_batchml.core.kube.objects import dig
from pulumi_batchml.core.kube.quantity import UNIT
from pulumi_batchml.core.kube.resources import (
    PODS,
    Resources,
    container_requests,
    parse_resources,
    pod_requests,
    total,
)
from pulumi_batchml.core.kube.shapes import REQUIRED, check_shape
from pulumi_batchml.errors import InputError

RELEASE, ADDON = ("plan.batchml.io", "Release"), ("plan.batchml.io", "Addon")
"""Stand-ins for a Plan's items. Their `spec` is their values, or their inputs."""

_ON_ANY_NODE = ("kubernetes.io/os", "kubernetes.io/arch")


@dataclass(frozen=True)
class Workload:
    """A Deployment or a DaemonSet."""

    name: str
    size: Resources
    replicas: int | None
    """None: one on each node."""
    surges: bool = False
    """Whether an upgrade cannot begin without room for one more pod."""
    keeps_apart: bool = False
    """Whether no two of its pods share a node."""


@dataclass(frozen=True)
class _Template:
    """A workload of a chart: its defaults, and the paths of the values that change them."""

    name: str
    containers: Mapping[str, Mapping[str, str]]
    """Default requests, by the path of each container's `resources`."""
    replicas_at: str = ""
    selector_at: tuple[str, ...] = ()
    """The first that is set counts."""
    replicas: int | None = 1
    strategy: Mapping[str, Any] = field(default_factory=dict)
    strategy_at: str = ""
    switch_at: str = ""
    affinity_at: str = ""
    """Where its default keeps its pods apart."""


def _asks(cpu: str, memory: str = "0") -> dict[str, str]:
    return {"cpu": cpu, "memory": memory}


def _section(name: str, key: str, replicas: str = "replicas", **requests: str) -> _Template:
    """One whose values are all under one key."""
    return _Template(
        name, {f"{key}.resources": requests}, f"{key}.{replicas}", (f"{key}.nodeSelector",)
    )


def _volcano(part: str) -> _Template:
    return _Template(
        f"volcano-{part}",
        {f"custom.{part}_resources": {}},
        f"custom.{part}_replicas",
        (f"custom.{part}_ns", "custom.default_ns"),
        switch_at=f"custom.{part}_enable",
    )


def _kai(part: str, requests: Mapping[str, str], recreates: bool = False) -> _Template:
    return _Template(
        f"kai-{part}",
        {f"{part}.resources": requests},
        selector_at=("global.nodeSelector",),
        strategy=_RECREATE if recreates else {},
        switch_at=f"{part}.enabled",
    )


def _daemon(name: str, containers: Mapping[str, Mapping[str, str]]) -> _Template:
    return _Template(name, containers, replicas=None)


_RECREATE = {"type": "Recreate"}
_ONE_DOWN = {"rollingUpdate": {"maxUnavailable": 1}}
_CSI_PLUGIN = _asks("10m", "40Mi")
_CSI_NODE = {"node.resources": _CSI_PLUGIN, "": _asks("20m", "64Mi")}  # With two sidecars.

# By release. The device plugins and the GPU metrics run only on pools' nodes.
_RELEASES = {
    "karpenter": [
        _Template(
            "karpenter",
            {"controller.resources": {}},
            "replicas",
            ("nodeSelector",),
            replicas=2,
            strategy=_ONE_DOWN,
            strategy_at="strategy",
            affinity_at="affinity",
        )
    ],
    "volcano": [_volcano("scheduler"), _volcano("controller"), _volcano("admission")],
    "yunikorn": [
        _Template(
            "yunikorn-scheduler",
            {"resources": _asks("200m", "1Gi"), "web.resources": _asks("100m", "100Mi")},
            selector_at=("nodeSelector",),
        )
    ],
    "kai-scheduler": [
        _kai("operator", {}),
        _kai("scheduler", _asks("250m", "512Mi"), recreates=True),
        _kai("binder", _asks("50m", "200Mi"), recreates=True),
        _kai("admission", _asks("50m", "256Mi"), recreates=True),
        _kai("podgrouper", _asks("50m", "200Mi")),
        _kai("podgroupcontroller", _asks("20m", "100Mi")),
        _kai("queuecontroller", _asks("20m", "50Mi")),
    ],
    "scheduler-plugins": [
        _section(f"scheduler-plugins-{part}", part, "replicaCount")
        for part in ("scheduler", "controller")
    ],
    "kuberay-operator": [
        _Template(
            "kuberay-operator", {"resources": {}}, "replicas", ("nodeSelector",), strategy=_RECREATE
        )
    ],
    "spark-operator": [
        _section(f"spark-operator-{part}", part) for part in ("controller", "webhook")
    ],
    "jobset": [_section("jobset-controller", "controller", cpu="500m", memory="128Mi")],
    "kubeflow-trainer": [_section("kubeflow-trainer-controller-manager", "manager")],
}
_ADDONS = {
    "vpc-cni": [
        _daemon("aws-node", {"resources": _asks("25m"), "nodeAgent.resources": _asks("25m")})
    ],
    "kube-proxy": [_daemon("kube-proxy", {"resources": _asks("100m")})],
    "eks-pod-identity-agent": [_daemon("eks-pod-identity-agent", {"resources": {}})],
    "eks-node-monitoring-agent": [
        _daemon("eks-node-monitoring-agent", {"nodeAgent.resources": _asks("10m", "30Mi")})
    ],
    "coredns": [
        _Template(
            "coredns",
            {"resources": _asks("100m", "70Mi")},
            "replicaCount",
            ("nodeSelector",),
            replicas=2,
            strategy=_ONE_DOWN,
        )
    ],
    "aws-mountpoint-s3-csi-driver": [
        _daemon("s3-csi-node", _CSI_NODE),
        _section("s3-csi-controller", "controller"),
    ],
    "aws-fsx-csi-driver": [
        _daemon("fsx-csi-node", _CSI_NODE),
        _Template(
            "fsx-csi-controller",
            {"controller.resources": _CSI_PLUGIN, "": _asks("30m", "96Mi")},  # Three sidecars.
            "controller.replicaCount",
            ("controller.nodeSelector",),
            replicas=2,
        ),
    ],
}


def workloads_on(labels: Mapping[str, str], inventory: Inventory) -> list[Workload]:
    """Those that run on nodes with these labels."""
    found: list[Workload] = []
    for entry in inventory.of(RELEASE, ADDON, ("apps", "Deployment")):
        with inventory.reading(entry):
            found += _workloads(entry, labels)
    return found


def _workloads(entry: Entry, labels: Mapping[str, str]) -> Iterator[Workload]:
    if entry.kind == RELEASE:
        templates, values = _RELEASES.get(entry.name, []), entry.at("spec")
    elif entry.kind == ADDON:
        templates = _ADDONS.get(entry.at("spec", "addonName"), [])
        try:
            values = yaml.safe_load(
                check_shape(entry.value, ("spec", "configurationValues"), str) or ""
            )
        except yaml.YAMLError:
            raise InputError("its configurationValues are neither JSON nor YAML") from None
    else:
        pod = entry.at("spec", "template", "spec") or {}
        # Every one of ours selects the system nodes. Any other is some team's.
        if pod.get("nodeSelector") and _selects(pod["nodeSelector"], labels):
            replicas = _count(entry.at("spec", "replicas"), 1)
            yield Workload(
                entry.name,
                {**pod_requests(pod), PODS: UNIT},
                replicas,
                _surges(entry.at("spec", "strategy"), replicas),
                bool(dig(pod, "affinity", "podAntiAffinity", REQUIRED)),
            )
        return
    for template in templates:
        if workload := _filled(template, values, labels):
            yield workload


def _filled(template: _Template, values: Any, labels: Mapping[str, str]) -> Workload | None:
    def value(path: str) -> Any:
        return dig(values, *path.split(".")) if path else None

    def mapping(path: str) -> Mapping[str, Any]:
        if isinstance(found := value(path) or {}, Mapping):
            return found
        raise InputError(f"its value {path} is not a mapping")

    selector = next(filter(None, map(mapping, template.selector_at)), {})
    if value(template.switch_at) is False or not _selects(selector, labels):
        return None
    containers = (
        container_requests({"resources": value(path)})
        | parse_resources(defaults)
        | parse_resources(value(f"{path}.requests"))
        for path, defaults in template.containers.items()
    )
    size = total([*containers, {PODS: UNIT}])
    if template.replicas is None:
        return Workload(template.name, size, None)
    replicas = _count(value(template.replicas_at), template.replicas)
    surges = _surges({**template.strategy, **mapping(template.strategy_at)}, replicas)
    is_relaxed = dig(value(template.affinity_at), "podAntiAffinity", REQUIRED) == []
    keeps_apart = bool(template.affinity_at) and not is_relaxed
    return Workload(template.name, size, replicas, surges, keeps_apart)


def _selects(selector: Mapping[str, str], labels: Mapping[str, str]) -> bool:
    return all(key in _ON_ANY_NODE or labels.get(key) == value for key, value in selector.items())


def _count(written: Any, default: int) -> int:
    if written is None:
        return default
    if not str(written).isdecimal():
        raise InputError(f"{written!r} is not a number of pods")
    return int(written)


def _surges(strategy: Any, replicas: int) -> bool:
    """A rolling update that may take no pod down first must add one. Percentages round down."""
    if not replicas or dig(strategy, "type") == "Recreate":
        return False
    down = dig(strategy, "rollingUpdate", "maxUnavailable")
    text = "25%" if down is None else str(down)
    amount = _count(text.removesuffix("%"), 0)
    return (math.floor(replicas * amount / 100) if text.endswith("%") else amount) == 0
