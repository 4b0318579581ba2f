"""What a Helm release will install, as far as the rules care, worked out from its values."""

import functools
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pulumi_batchml.check.analysis import controllers
from pulumi_batchml.core.kube.inventory import Entry, Place
from pulumi_batchml.core.kube.objects import Manifest, dig
from pulumi_batchml.core.kube.placement import INSTANCE_TYPE
from pulumi_batchml.core.kube.shapes import REQUIRED
from pulumi_batchml.core.kube.unknown import (
    UndecidedError,
    Unknown,
    attempt,
    known,
)
from pulumi_batchml.core.model.plan import Chart
from pulumi_batchml.integrations import registry

_CHART_NAME = re.compile(r"([^/\\]+?)(?:[-:]v?\d+\.\d+[^/\\]*)?(?:\.tgz)?[/\\]*$")


@dataclass(frozen=True)
class HelmRelease:
    """Reads its values, and makes stand-ins for its objects."""

    chart: Chart

    def value(self, path: str, default: Any = None) -> Any:
        found = dig(self.chart.values, *path.split("."))
        return default if found is None else found

    def flag(self, name: str, path: str, default: Any = "") -> Any:
        return attempt(lambda: f"--{name}={self.value(path, default)}")

    def list_flag(self, name: str, path: str, default: Any = "") -> Any:
        def spell() -> str:
            listed = self.value(path, default)
            return f"--{name}={','.join(map(str, listed)) if isinstance(listed, list) else listed}"

        return attempt(spell)

    def gates(self, path: str, **defaults: bool) -> Any:
        def spell() -> str:
            if not isinstance(written := known(self.value(path, {})), dict):
                raise UndecidedError(Unknown(f"what {path}, which is no mapping, turns on"))
            gates = {**defaults, **written}
            pairs = (f"{str(name)[:1].upper()}{str(name)[1:]}={on}" for name, on in gates.items())
            return f"--feature-gates={','.join(pairs)}"

        return attempt(spell)

    def deployment(self, program: str, *args: Any) -> Manifest:
        version = self.chart.version if isinstance(self.chart.version, str) else "latest"
        pod = {"containers": [{"image": f"{program}:{version}", "args": list(args)}]}
        return self.object("apps/v1", "Deployment", program, spec={"template": {"spec": pod}})

    def daemon_set(self, name: str, tolerations: Any, affinity: Any, under: str = "") -> Manifest:
        """`under` comes before each of its values' keys."""
        pod = {
            "containers": [{"image": name, "resources": self.value(f"{under}resources")}],
            "nodeSelector": self.value(f"{under}nodeSelector"),
            "tolerations": self.value(f"{under}tolerations", tolerations),
            "affinity": affinity,
        }
        return self.object("apps/v1", "DaemonSet", name, spec={"template": {"spec": pod}})

    def object(self, api_version: str, kind: str, name: str, **fields: Any) -> Manifest:
        metadata = {"name": name, "namespace": self.chart.namespace}
        return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


StandIns = Callable[[HelmRelease], Iterator[Manifest]]


@dataclass(frozen=True)
class KnownChart:
    """A folder's `detect` provides one for each chart that installs it."""

    name: str
    objects: StandIns


def installed_by(chart: Chart, place: Place | None = None, runs_hooks: bool = True) -> list[Entry]:
    """Stand-ins for its objects, which findings name as the release. None for other charts."""
    match = _CHART_NAME.search(chart.chart)
    stand_ins = _charts().get(match[1]) if match else None
    objects = stand_ins(HelmRelease(chart)) if stand_ins else ()
    reference = f"Release/{chart.release}"
    return [Entry(obj, place, reference=reference, runs_hooks=runs_hooks) for obj in objects]


def _efa(release: HelmRelease) -> Iterator[Manifest]:
    affinity = None
    if (types := release.value("supportedInstanceLabels.values")) is not None:
        term = {"matchExpressions": [{"key": INSTANCE_TYPE, "operator": "In", "values": types}]}
        affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}
    yield release.daemon_set("aws-efa-k8s-device-plugin", None, affinity)


def one_deployment(image: str, gates: str | None = None) -> StandIns:
    """For a chart of which only that, and the feature gates under the value `gates`, matter."""

    def objects(release: HelmRelease) -> Iterator[Manifest]:
        yield release.deployment(image, *([release.gates(gates)] if gates else []))

    return objects


@functools.cache
def _charts() -> Mapping[str, StandIns]:
    return {
        "aws-efa-k8s-device-plugin": _efa,
        "karpenter": one_deployment(controllers.KARPENTER, "settings.featureGates"),
        "cluster-autoscaler": one_deployment(controllers.CLUSTER_AUTOSCALER),
        **{one.name: one.objects for one in registry.provided("detect", KnownChart)},
    }
