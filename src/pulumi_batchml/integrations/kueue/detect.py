"""How Kueue shows among a cluster's objects and Helm releases."""

from collections.abc import Iterator

from pulumi_batchml.check.analysis.integration_kinds import OwnKinds
from pulumi_batchml.check.analysis.job_queues import JobQueue
from pulumi_batchml.check.analysis.releases import HelmRelease, KnownChart
from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.integrations.kueue.jobs import admit
from pulumi_batchml.integrations.kueue.keys import CLUSTER_QUEUE, COHORT, FLAVOR, KUEUE_GROUP


def _objects(release: HelmRelease) -> Iterator[Manifest]:
    data = {
        "controller_manager_config.yaml": release.value("managerConfig.controllerManagerConfigYaml")
    }
    yield release.object("v1", "ConfigMap", "kueue-manager-config", data=data)


PROVIDES = (
    KnownChart("kueue", _objects),
    OwnKinds(
        [KUEUE_GROUP], KUEUE_GROUP, (CLUSTER_QUEUE, COHORT, FLAVOR), [(KUEUE_GROUP, "Workload")]
    ),
    JobQueue(admit),
)
