"""The controllers that the sandbox builds only for a stack that has them."""

import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import yaml

from pulumi_batchml.errors import BatchmlError
from pulumi_batchml.integrations.kinds.jobset.release import JOBSET_RELEASE
from pulumi_batchml.integrations.kinds.kubeflow.operator import CERTIFICATE_FOLDER
from pulumi_batchml.integrations.kinds.ray.release import RAY_RELEASE
from pulumi_batchml.integrations.kinds.spark.release import SPARK_RELEASE
from pulumi_batchml.integrations.kinds.trainer.release import TRAINER_RELEASE
from pulumi_batchml.integrations.schedulers.coscheduling.release import COSCHEDULING_RELEASE
from pulumi_batchml.integrations.schedulers.yunikorn.release import YUNIKORN_RELEASE
from pulumi_batchml.locations import cache_dir
from pulumi_batchml.plan.render.releases import download_go_module
from pulumi_batchml.sandbox import go_build
from pulumi_batchml.sandbox.cache import digest_of, once
from pulumi_batchml.sandbox.progress import step
from pulumi_batchml.spec.platform import PlatformSpec

_SOURCES = Path(__file__).with_name("on_demand")
_KUBERAY = "github.com/ray-project/kuberay/ray-operator"
_PLUGINS = "sigs.k8s.io/scheduler-plugins"
_TRAINER = "github.com/kubeflow/trainer/v2"
_JOBSET = "sigs.k8s.io/jobset"
_SPARK = "github.com/kubeflow/spark-operator/v2"


class UnavailableError(BatchmlError):
    """A controller's source cannot be had here."""


@dataclass(frozen=True)
class Extra:
    """A program, and the chart that installs it."""

    program: str
    release: str
    source: str
    """Its folder in `on_demand`."""
    build: Callable[[Path], None]
    """Makes the program at that path."""
    chart_files: Callable[[], Mapping[str, Path]] = dict
    """What its module adds to the chart, by the path in that."""

    @property
    def path(self) -> Path:
        found = shutil.which(self.program)
        return Path(found) if found else self._folder / self.program

    def provide(self) -> Path:
        """Builds what is missing, and returns the chart."""
        if not self.path.exists():
            with step(f"First use: building {self.program}, for about 2 minutes on two cores"):
                once(self.path, lambda: self.build(self.path))
        once(self._folder / f"{self.release}.complete", self._assemble_chart)
        return self._chart

    @property
    def _chart(self) -> Path:
        return self._folder / "charts" / self.release

    @property
    def _folder(self) -> Path:
        return cache_dir() / f"{self.source}-{digest_of(_SOURCES / self.source)}"

    def _assemble_chart(self) -> None:
        for name, source in {"": _SOURCES / self.source / "chart", **self.chart_files()}.items():
            go_build.copy_tree(source, self._chart / name)
        # The platform turns subcharts off, and Helm would still look for them.
        about = yaml.safe_load((file := self._chart / "Chart.yaml").read_text())
        file.write_text(yaml.safe_dump({k: v for k, v in about.items() if k != "dependencies"}))


def _build_yunikorn(target: Path) -> None:
    """In its own module, whose go.sum pins the rest: ours could name no module that is refused."""
    try:
        shim = download_go_module(f"github.com/apache/yunikorn-k8shim@v{YUNIKORN_RELEASE.version}")
        (core,) = (
            "@".join(line.split())
            for line in (shim / "go.mod").read_text().splitlines()
            if "yunikorn-core " in line
        )
        download_go_module(core)
    except OSError as error:
        raise UnavailableError(
            f"YuniKorn cannot be built here, since Go cannot download it: {error}\n"
            f"  fix: put a build of {YUNIKORN_RELEASE} on PATH, as yunikorn-scheduler"
        ) from None
    go_build.build_one(shim, "./pkg/cmd/shim", target)


def _kuberay_files() -> dict[str, Path]:
    config = go_build.download(f"{_KUBERAY}@v{RAY_RELEASE.version}") / "config"
    return {"crds": config / "crd/bases", "templates": config / "rbac/role.yaml"}


def _coscheduling(program: str) -> Extra:
    def files() -> dict[str, Path]:
        module = go_build.download(f"{_PLUGINS}@v{COSCHEDULING_RELEASE.version}")
        chart = module / "manifests/install/charts/as-a-second-scheduler"
        return {".": chart, "crds": module / "config/crd/bases"}

    def build(target: Path) -> None:
        go_build.build_one(_SOURCES / "coscheduling", f"{_PLUGINS}/cmd/{program}", target)

    return Extra(f"scheduler-plugins-{program}", "scheduler-plugins", "coscheduling", build, files)


def _build_trainer(target: Path) -> None:
    # It has no setting for this folder. A relative one lets each sandbox keep its own key.
    folder = f"{_TRAINER}/pkg/util/cert.certDir={CERTIFICATE_FOLDER.lstrip('/')}"
    package = f"{_TRAINER}/cmd/trainer-controller-manager"
    go_build.build_one(_SOURCES / "trainer", package, target, folder)


def _chart_in(module: str, chart: str) -> Callable[[], dict[str, Path]]:
    return lambda: {".": go_build.download(module) / "charts" / chart}


EXTRAS = {
    "yunikorn": Extra("yunikorn-scheduler", "yunikorn", "yunikorn", _build_yunikorn),
    "ray": Extra(
        "kuberay-operator",
        "kuberay-operator",
        "kuberay",
        lambda target: go_build.build_one(_SOURCES / "kuberay", _KUBERAY, target),
        _kuberay_files,
    ),
    "spark": Extra(
        "spark-operator",
        "spark-operator",
        "spark",
        lambda target: go_build.build_one(_SOURCES / "spark", f"{_SPARK}/cmd/operator", target),
        _chart_in(f"{_SPARK}@v{SPARK_RELEASE.version}", "spark-operator-chart"),
    ),
    "coscheduling": _coscheduling("scheduler"),
    "pod-groups": _coscheduling("controller"),
    "trainer": Extra(
        "trainer-controller-manager",
        "kubeflow-trainer",
        "trainer",
        _build_trainer,
        _chart_in(f"{_TRAINER}@v{TRAINER_RELEASE.version}", "kubeflow-trainer"),
    ),
    "jobset": Extra(
        "jobset",
        "jobset",
        "trainer",
        lambda target: go_build.build_one(_SOURCES / "trainer", _JOBSET, target),
        _chart_in(f"{_JOBSET}@v{JOBSET_RELEASE.version}", "jobset"),
    ),
}
"""By their names in a stack file, and the companions of those."""

_COMPANIONS = {"coscheduling": "pod-groups", "trainer": "jobset"}


def extras_of(spec: PlatformSpec, with_existing: bool = False) -> list[Extra]:
    modes = {one.name: one.mode for one in spec.operators} | {
        spec.scheduler.name: spec.scheduler.mode
    }
    names = [name for name, mode in modes.items() if with_existing or mode == "install"]
    if "kai" in names:
        raise UnavailableError(
            "the sandbox cannot run KAI, whose Go module it cannot build\n"
            "  fix: try the stack with scheduler: coscheduling, which has the same quota gate"
        )
    return [EXTRAS[key] for name in names for key in (name, _COMPANIONS.get(name)) if key in EXTRAS]
