"""How Karmada shows among a cluster's objects and Helm releases."""

from collections.abc import Iterator

from pulumi_batchml.check.analysis.controllers import Program
from pulumi_batchml.check.analysis.integration_kinds import OwnKinds
from pulumi_batchml.check.analysis.releases import HelmRelease, KnownChart
from pulumi_batchml.core.kube.objects import Manifest

KARMADA_SCHEDULER = "karmada-scheduler"
KARMADA_MANAGER = "karmada-controller-manager"
KARMADA_WEBHOOK = "karmada-webhook"


def _objects(release: HelmRelease) -> Iterator[Manifest]:
    manager = release.gates("controllerManager.featureGates", PropagateDeps=False)
    yield release.deployment(KARMADA_MANAGER, manager)
    yield release.deployment(KARMADA_SCHEDULER, release.gates("scheduler.featureGates"))
    yield release.deployment(KARMADA_WEBHOOK, release.gates("webhook.featureGates"))


PROVIDES = (
    *map(Program, (KARMADA_SCHEDULER, KARMADA_MANAGER, KARMADA_WEBHOOK)),
    KnownChart("karmada", _objects),
    KnownChart("karmada-chart", _objects),  # The archive of its releases.
    OwnKinds([f"{part}.karmada.io" for part in ("policy", "config", "cluster")], "karmada.io"),
)
