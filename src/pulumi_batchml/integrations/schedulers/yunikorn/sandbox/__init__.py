"""YuniKorn in the sandbox."""

from pathlib import Path

from pulumi_batchml.core.kube.objects import Manifest, annotation
from pulumi_batchml.integrations.schedulers.yunikorn.keys import (
    YUNIKORN_PLACEHOLDER,
    YUNIKORN_TASK_GROUPS,
)
from pulumi_batchml.integrations.schedulers.yunikorn.release import YUNIKORN_RELEASE
from pulumi_batchml.plan.render.releases import download_go_module
from pulumi_batchml.sandbox import go_build
from pulumi_batchml.sandbox.controllers import Container, LocalController, Recipe
from pulumi_batchml.sandbox.extras import Extra, UnavailableError
from pulumi_batchml.sandbox.traits import SchedulerTraits

_PROGRAM = "yunikorn-scheduler"
_PORT = 9080  # It has no flags, and always listens here.


def _build(target: Path) -> None:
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
            f"  fix: put a build of {YUNIKORN_RELEASE} on PATH, as {_PROGRAM}"
        ) from None
    go_build.build_one(shim, "./pkg/cmd/shim", target)


class LocalYuniKorn(LocalController):
    release = YUNIKORN_RELEASE
    extras = (Extra(_PROGRAM, "yunikorn", Path(__file__).with_name("yunikorn"), _build),)
    listens_everywhere = True

    def recipe(self, container: Container) -> Recipe | None:
        if container.image[1] != "yunikorn":
            return None
        login = {"KUBECONFIG": container.kubeconfig}
        return Recipe((container.programs[_PROGRAM],), (), {_PORT: _PORT}, login)


class YuniKornTraits(SchedulerTraits):
    pod_copies = (YUNIKORN_TASK_GROUPS,)

    def is_placeholder(self, pod: Manifest) -> bool:
        return annotation(pod, YUNIKORN_PLACEHOLDER) is not None


PROVIDES = (LocalYuniKorn(), YuniKornTraits())
