"""How KAI shows among a cluster's objects and Helm releases."""

from collections.abc import Mapping

from pulumi_batchml.check.analysis.controllers import Program
from pulumi_batchml.check.analysis.integration_kinds import OwnKinds
from pulumi_batchml.check.analysis.releases import KnownChart, one_deployment
from pulumi_batchml.check.analysis.system_pods import RECREATE, ChartWorkload, ReleasePods, asks
from pulumi_batchml.integrations.schedulers.kai.setup import KaiSetup


def _workload(part: str, requests: Mapping[str, str], recreates: bool = False) -> ChartWorkload:
    return ChartWorkload(
        f"kai-{part}",
        {f"{part}.resources": requests},
        selector_at=("global.nodeSelector",),
        strategy=RECREATE if recreates else {},
        switch_at=f"{part}.enabled",
    )


_WORKLOADS = (
    _workload("operator", {}),
    _workload("scheduler", asks("250m", "512Mi"), recreates=True),
    _workload("binder", asks("50m", "200Mi"), recreates=True),
    _workload("admission", asks("50m", "256Mi"), recreates=True),
    _workload("podgrouper", asks("50m", "200Mi")),
    _workload("podgroupcontroller", asks("20m", "100Mi")),
    _workload("queuecontroller", asks("20m", "50Mi")),
)

PROVIDES = (
    Program(KaiSetup.program, r"kai-scheduler(?:/scheduler|/operator|-default)?|kai-operator"),
    KnownChart("kai-scheduler", one_deployment("kai-scheduler")),
    ReleasePods("kai-scheduler", _WORKLOADS),
    OwnKinds(["scheduling.run.ai"]),
)
