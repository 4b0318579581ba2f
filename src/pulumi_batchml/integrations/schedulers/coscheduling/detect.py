"""How scheduler-plugins shows among a cluster's objects and Helm releases."""

import json
from collections.abc import Iterator

from pulumi_batchml.check.analysis.controllers import Program
from pulumi_batchml.check.analysis.integration_kinds import OwnKinds
from pulumi_batchml.check.analysis.releases import HelmRelease, KnownChart
from pulumi_batchml.check.analysis.system_pods import ReleasePods, in_section
from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.core.kube.unknown import attempt, known
from pulumi_batchml.integrations.schedulers.coscheduling.read import COSCHEDULING
from pulumi_batchml.integrations.schedulers.coscheduling.setup import CoschedulingSetup


def _objects(release: HelmRelease) -> Iterator[Manifest]:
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


_WORKLOADS = [
    in_section(f"scheduler-plugins-{part}", part, "replicaCount")
    for part in ("scheduler", "controller")
]

PROVIDES = (
    Program(CoschedulingSetup.program, r"scheduler-plugins(?:/kube)?-scheduler"),
    KnownChart("scheduler-plugins", _objects),
    ReleasePods("scheduler-plugins", _WORKLOADS),
    OwnKinds(["scheduling.x-k8s.io"]),
)
