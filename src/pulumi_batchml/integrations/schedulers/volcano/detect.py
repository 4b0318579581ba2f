"""How Volcano shows among a cluster's objects and Helm releases."""

import json
from collections.abc import Iterator

from pulumi_batchml.check.analysis.admission import Cure
from pulumi_batchml.check.analysis.controllers import Program
from pulumi_batchml.check.analysis.integration_kinds import OwnKinds
from pulumi_batchml.check.analysis.releases import HelmRelease, KnownChart
from pulumi_batchml.check.analysis.system_pods import ChartWorkload, ReleasePods
from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.core.kube.unknown import otherwise
from pulumi_batchml.integrations.schedulers.volcano.config import FILE
from pulumi_batchml.integrations.schedulers.volcano.setup import ADMISSION, SCHEDULER

_DEFAULT_TIERS = (
    ("priority", "gang", "conformance"),
    ("overcommit", "drf", "predicates", "proportion", "nodeorder", "binpack"),
)
_DEFAULT_CONFIG = json.dumps(
    {
        "actions": "enqueue, allocate, backfill",
        "tiers": [{"plugins": [{"name": name} for name in tier]} for tier in _DEFAULT_TIERS],
    }
)


def _objects(release: HelmRelease) -> Iterator[Manifest]:
    config = otherwise(release.value("custom.scheduler_config_override"), _DEFAULT_CONFIG)
    if isinstance(config, dict):  # The chart fails on anything but text.
        config = "a mapping"
    data = {FILE: config}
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


def _workload(part: str) -> ChartWorkload:
    return ChartWorkload(
        f"volcano-{part}",
        {f"custom.{part}_resources": {}},
        f"custom.{part}_replicas",
        (f"custom.{part}_ns", "custom.default_ns"),
        switch_at=f"custom.{part}_enable",
    )


REVEAL = Cure("Unschedulable", status_hook="reveal")
ADD_GATE = Cure("queue-allocation-gate", is_gate=True)

PROVIDES = (
    REVEAL,
    ADD_GATE,
    Program(SCHEDULER, r"(?:vc|volcano)-scheduler"),
    Program(ADMISSION, r"vc-webhook-manager|volcano-admission"),
    KnownChart("volcano", _objects),
    ReleasePods("volcano", [_workload(part) for part in ("scheduler", "controller", "admission")]),
    OwnKinds(["scheduling.volcano.sh"]),
)
