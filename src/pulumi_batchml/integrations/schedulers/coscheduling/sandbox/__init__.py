"""Coscheduling in the sandbox."""

from pathlib import Path

from pulumi_batchml.integrations.schedulers.coscheduling.release import COSCHEDULING_RELEASE
from pulumi_batchml.sandbox import go_build
from pulumi_batchml.sandbox.controllers import Container, LocalController, Recipe
from pulumi_batchml.sandbox.extras import Extra
from pulumi_batchml.sandbox.processes import free_port
from pulumi_batchml.sandbox.traits import SchedulerTraits

_MODULE = "sigs.k8s.io/scheduler-plugins"
_SOURCE = Path(__file__).with_name("coscheduling")


def _chart_files() -> dict[str, Path]:
    module = go_build.download(f"{_MODULE}@v{COSCHEDULING_RELEASE.version}")
    chart = module / "manifests/install/charts/as-a-second-scheduler"
    return {".": chart, "crds": module / "config/crd/bases"}


def _extra(program: str) -> Extra:
    def build(target: Path) -> None:
        go_build.build_one(_SOURCE, f"{_MODULE}/cmd/{program}", target)

    return Extra(f"scheduler-plugins-{program}", "scheduler-plugins", _SOURCE, build, _chart_files)


class LocalCoscheduling(LocalController):
    release = COSCHEDULING_RELEASE
    extras = (_extra("scheduler"), _extra("controller"))

    def recipe(self, container: Container) -> Recipe | None:
        scheduler, controller = (container.programs[one.program] for one in self.extras)
        if container.image == ("scheduler-plugins", "kube-scheduler"):
            port = free_port()
            # With a file of settings it ignores --kubeconfig.
            config = {"clientConnection": {"kubeconfig": container.kubeconfig}}
            flags = ("--bind-address=127.0.0.1", f"--secure-port={port}")
            return Recipe((scheduler,), flags, {10259: port}, config=config)
        if container.image == ("scheduler-plugins", "controller"):
            flags = ("--metricsAddr=0", "--probeAddr=0")
            return Recipe((controller,), flags, env={"KUBECONFIG": container.kubeconfig})
        return None


class CoschedulingTraits(SchedulerTraits):
    pod_group = ("scheduling.x-k8s.io/v1alpha1", "PodGroup")


PROVIDES = (LocalCoscheduling(), CoschedulingTraits())
