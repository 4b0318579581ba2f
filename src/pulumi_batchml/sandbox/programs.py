"""Finding the sandbox's programs: on PATH, else from conda-forge, else built with Go."""

import os
import platform
import shutil
import subprocess
import urllib.request
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from pulumi_batchml.core.model import versions
from pulumi_batchml.errors import BatchmlError
from pulumi_batchml.locations import cache_dir, is_offline
from pulumi_batchml.sandbox import conda, go_build
from pulumi_batchml.sandbox.cache import digest, locked, once
from pulumi_batchml.sandbox.controllers import local_controllers
from pulumi_batchml.sandbox.progress import say, step

_PLUGIN_HOST = "https://get.pulumi.com"


@dataclass(frozen=True)
class Programs:
    """Where each program is, or will be once a stack needs it."""

    paths: Mapping[str, Path]
    data: Path | None = None
    """CRDs and charts. None when there are no controllers."""
    hub: Path | None = None
    """Its manifests, for a sandbox that is a federation's control plane."""
    aws: Path | None = None
    """More charts, for a sandbox that is a local AWS."""


def control_plane_programs() -> Programs:
    """Kubernetes and Pulumi, which need no build."""
    if platform.system() != "Linux":
        raise BatchmlError("the sandbox runs only on Linux\n  fix: use a Linux VM or container")
    found = {name: Path(path) for name in conda.PROGRAMS if (path := shutil.which(name))}
    prefix = _conda_prefix()
    if len(found) < len(conda.PROGRAMS):
        once(prefix / "complete", lambda: conda.install(prefix))
    return Programs({name: prefix / "bin" / name for name in conda.PROGRAMS} | found)


def all_programs() -> Programs:
    folder, controllers = go_build.build_folder(), local_controllers().values()
    packages = {name: package for one in controllers for name, package in one.packages.items()}
    packages |= go_build.PACKAGES
    built = {name: folder / "bin" / name for name in packages}
    found = {name: Path(path) for name in built if (path := shutil.which(name))}
    if (downloaded := _downloaded_provider()).exists():
        found.setdefault(go_build.PROVIDER, downloaded)

    def missing() -> list[str]:
        return [name for name, path in (built | found).items() if not path.exists()]

    if missing():
        if (
            not all(map(shutil.which, conda.PROGRAMS))
            and not (_conda_prefix() / "complete").exists()
        ):
            conda.require_installer()  # Before minutes of building.
        say("First run: building the controllers. This takes about 5 minutes on two cores.")
        with locked(folder), step("Programs") as progress, ThreadPoolExecutor() as background:
            installed = background.submit(control_plane_programs)
            if go_build.PROVIDER in missing() and _plugin_host_answers():
                progress.detail = "downloading Pulumi and its provider"
                if _download_provider(installed.result().paths["pulumi"]):
                    found[go_build.PROVIDER] = downloaded
            if missing():
                go_build.build(folder, {n: packages[n] for n in missing()}, progress)
    once(folder / "data-complete", lambda: _copy_data(folder / "data"))
    later = {extra.program: extra.path for one in controllers for extra in one.extras}
    return Programs({**control_plane_programs().paths, **later, **built, **found}, folder / "data")


def built_on_demand(what: str, packages: Mapping[str, str]) -> dict[str, Path]:
    """Programs of the sandbox's own Go module that only some sandboxes need."""
    folder = go_build.build_folder()
    paths = {name: Path(shutil.which(name) or folder / "bin" / name) for name in packages}

    def missing() -> dict[str, str]:
        return {name: packages[name] for name, path in paths.items() if not path.exists()}

    if missing():
        with locked(folder), step(f"First use: building {what}, for about 2 minutes") as progress:
            if missing():
                go_build.build(folder, missing(), progress)
    return paths


def _copy_data(data: Path) -> None:
    """Takes from each controller's module what installs it."""
    karpenter = go_build.download(f"sigs.k8s.io/karpenter@v{versions.KARPENTER}")
    for crds in ("kwok/charts/crds", "kwok/apis/crds"):
        go_build.copy_tree(karpenter / crds, data / "karpenter-crds")
    for controller in local_controllers().values():
        controller.copy_data(data / "charts")


def _conda_prefix() -> Path:
    return cache_dir() / f"conda-{digest(repr(conda.PACKAGES).encode())}"


def _downloaded_provider() -> Path:
    version = metadata.version("pulumi-kubernetes")
    return cache_dir() / f"pulumi/plugins/resource-kubernetes-v{version}" / go_build.PROVIDER


def _plugin_host_answers() -> bool:
    """Asked first, because offline Pulumi retries its download for long."""
    if is_offline():
        return False
    try:
        with urllib.request.urlopen(urllib.request.Request(_PLUGIN_HOST, method="HEAD"), timeout=3):
            return True
    except OSError:
        return False


def _download_provider(pulumi: Path) -> bool:
    version = metadata.version("pulumi-kubernetes")
    try:
        subprocess.run(
            [pulumi, "plugin", "install", "resource", "kubernetes", version],
            env=os.environ
            | {"PULUMI_HOME": str(cache_dir() / "pulumi"), "PULUMI_SKIP_UPDATE_CHECK": "true"},
            capture_output=True,
            timeout=120,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return False
    return _downloaded_provider().exists()
