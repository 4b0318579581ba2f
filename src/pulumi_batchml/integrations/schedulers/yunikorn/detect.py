"""How YuniKorn shows among a cluster's objects and Helm releases."""

from collections.abc import Iterator

from pulumi_batchml.check.analysis.admission import Cure
from pulumi_batchml.check.analysis.controllers import Program
from pulumi_batchml.check.analysis.releases import HelmRelease, KnownChart
from pulumi_batchml.check.analysis.system_pods import ChartWorkload, ReleasePods, asks
from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.core.kube.unknown import is_unknown
from pulumi_batchml.integrations.schedulers.yunikorn.setup import ADMISSION, SCHEDULER


def _objects(release: HelmRelease) -> Iterator[Manifest]:
    yield release.object(
        "v1", "ConfigMap", "yunikorn-defaults", data=release.value("yunikornDefaults")
    )
    yield release.deployment("yunikorn-scheduler")
    embeds = release.value("embedAdmissionController", True)
    if not is_unknown(embeds) and embeds:
        yield release.deployment("yunikorn-admission")


_SCHEDULER = ChartWorkload(
    SCHEDULER,
    {"resources": asks("200m", "1Gi"), "web.resources": asks("100m", "100Mi")},
    selector_at=("nodeSelector",),
)

FORGET_TASK_GROUPS = Cure("task-groups", status_hook="forget")

PROVIDES = (
    FORGET_TASK_GROUPS,
    Program(SCHEDULER, r"yunikorn[:-]scheduler"),
    Program(ADMISSION, r"yunikorn[:-]admission(?:-controller)?"),
    KnownChart("yunikorn", _objects),
    ReleasePods("yunikorn", [_SCHEDULER]),
)
