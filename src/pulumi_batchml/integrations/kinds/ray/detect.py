"""How KubeRay shows among a cluster's objects and Helm releases."""

import re
from collections.abc import Iterator
from typing import Any

from pulumi_batchml.check.analysis.controllers import Program
from pulumi_batchml.check.analysis.releases import HelmRelease, KnownChart
from pulumi_batchml.check.analysis.system_pods import RECREATE, ChartWorkload, ReleasePods
from pulumi_batchml.core.kube.config_text import parse_config
from pulumi_batchml.core.kube.inventory import Entry, Inventory
from pulumi_batchml.core.kube.objects import Manifest, dig
from pulumi_batchml.core.kube.unknown import Unknown
from pulumi_batchml.core.schedulers.setup import config_texts, mentions
from pulumi_batchml.integrations.kinds.ray.read import RAY


class _KubeRay(Program):
    def command_line(self, words: list[Any], entry: Entry, inventory: Inventory) -> list[Any]:
        if any(mentions(word, "-config") and re.match("--?config(=|$)", word) for word in words):
            return _configuration(entry, inventory)
        return words


def _configuration(entry: Entry, inventory: Inventory) -> list[Any]:
    """With --config, KubeRay ignores its other flags."""
    for holder, key, text in config_texts(inventory):
        if mentions(text, "config.ray.io") and holder.shares_namespace(entry.namespace):
            config = parse_config(text, key)
            return [
                f"--batch-scheduler={dig(config, 'batchScheduler') or ''}",
                f"--enable-batch-scheduler={dig(config, 'enableBatchScheduler')}",
                f"--watch-namespace={dig(config, 'watchNamespace') or ''}",
            ]
    return [Unknown("the file that --config names", entry)]


def _objects(release: HelmRelease) -> Iterator[Manifest]:
    is_confined = release.value("singleNamespaceInstall") is True
    home = (is_confined and release.chart.namespace) or ""
    yield release.deployment(
        "kuberay-operator",
        release.flag("enable-batch-scheduler", "batchScheduler.enabled"),
        release.flag("batch-scheduler", "batchScheduler.name"),
        release.list_flag("watch-namespace", "watchNamespace", home),
    )


_OPERATOR = ChartWorkload(
    "kuberay-operator", {"resources": {}}, "replicas", ("nodeSelector",), strategy=RECREATE
)

PROVIDES = (
    _KubeRay(RAY, r"kuberay[/-]operator"),
    KnownChart("kuberay-operator", _objects),
    ReleasePods("kuberay-operator", [_OPERATOR]),
)
