"""How LeaderWorkerSet's controller shows among a cluster's objects and Helm releases."""

import json
from collections.abc import Iterator

from pulumi_batchml.check.analysis.controllers import Program
from pulumi_batchml.check.analysis.releases import HelmRelease, KnownChart
from pulumi_batchml.check.analysis.system_pods import ChartWorkload, ReleasePods, asks
from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.core.kube.unknown import attempt
from pulumi_batchml.integrations.kinds.lws.read import CONFIG_GROUP, LWS, PROVIDER


def _objects(release: HelmRelease) -> Iterator[Manifest]:
    def config() -> str:
        management = {PROVIDER[1]: str(release.value(".".join(PROVIDER), ""))}
        return json.dumps({"apiVersion": f"{CONFIG_GROUP}/v1alpha1", PROVIDER[0]: management})

    yield release.deployment("lws")
    data = {"controller_manager_config.yaml": attempt(config)}
    yield release.object("v1", "ConfigMap", "lws-manager-config", data=data)


_CONTROLLER = ChartWorkload(
    "lws-controller-manager", {"resources": asks("1", "1Gi")}, "replicaCount", ("nodeSelector",)
)

PROVIDES = (
    Program(LWS, r"lws(?:-controller-manager)?"),
    KnownChart("lws", _objects),
    ReleasePods("lws", [_CONTROLLER]),
)
