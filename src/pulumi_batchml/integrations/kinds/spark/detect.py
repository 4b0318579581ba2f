"""How the Spark operator shows among a cluster's objects and Helm releases."""

from collections.abc import Iterator
from typing import Any

from pulumi_batchml.check.analysis.controllers import Program
from pulumi_batchml.check.analysis.releases import HelmRelease, KnownChart
from pulumi_batchml.check.analysis.system_pods import ReleasePods, in_section
from pulumi_batchml.core.kube.inventory import Entry, Inventory
from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.integrations.kinds.spark.read import SPARK


class _Controller(Program):
    def command_line(
        self, words: list[Any], entry: Entry, inventory: Inventory
    ) -> list[Any] | None:
        is_webhook = any(isinstance(word, str) and word == "webhook" for word in words)
        return None if is_webhook else words


def _objects(release: HelmRelease) -> Iterator[Manifest]:
    before_version_2 = release.value("batchScheduler.enable", False)
    version = release.chart.version
    is_version_2 = isinstance(version, str) and version.startswith("2.")
    yield release.deployment(
        "spark-operator",
        release.flag(
            "enable-batch-scheduler", "controller.batchScheduler.enable", before_version_2
        ),
        release.flag("default-batch-scheduler", "controller.batchScheduler.default"),
        release.list_flag("namespaces", "spark.jobNamespaces", "default" * is_version_2),
        release.flag("namespace-selector", "spark.jobNamespaceSelector"),
    )


_WORKLOADS = [in_section(f"spark-operator-{part}", part) for part in ("controller", "webhook")]

PROVIDES = (
    _Controller(SPARK, r"spark-operator(?:[/-]controller)?"),
    KnownChart("spark-operator", _objects),
    ReleasePods("spark-operator", _WORKLOADS),
)
