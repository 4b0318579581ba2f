"""Programs that conda-forge builds, installed with no conda present."""

import asyncio
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

from pulumi_batchml.errors import BatchmlError
from pulumi_batchml.locations import cache_dir

PACKAGES = {
    "etcd": "3.4.16",
    "kubernetes-client": "1.34.3",
    "kubernetes-server": "1.34.3",
    "pulumi-core": "3.125.0",
    "pulumi-sdk-python": "3.125.0",
}
PROGRAMS = (
    "etcd",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kubectl",
    "pulumi",
)


def require_installer() -> None:
    if find_spec("rattler") is None:
        raise BatchmlError(
            "the sandbox needs py-rattler to install its programs\n"
            "  fix: install pulumi-batchml again with its extra, as in pip install '.[sandbox]'"
        )


def install(prefix: Path, packages: Mapping[str, str] = PACKAGES) -> None:
    """Go programs, whose dependencies would be a second Python and a kubelet."""
    _install(prefix, packages, f"put these on PATH: {', '.join(PROGRAMS)}", whole=False)


def install_whole(prefix: Path, packages: Mapping[str, str], other_fix: str) -> None:
    """With all that they depend on."""
    _install(prefix, packages, other_fix, whole=True)


def _install(prefix: Path, packages: Mapping[str, str], other_fix: str, *, whole: bool) -> None:
    require_installer()
    import rattler

    async def solve_and_install() -> None:
        records = await rattler.solve(
            ["conda-forge"],
            [f"{name}=={version}" for name, version in packages.items()],
            gateway=rattler.Gateway(cache_dir=cache_dir() / "conda-downloads"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        wanted = [record for record in records if whole or record.name.normalized in packages]
        await rattler.install(
            wanted, prefix, cache_dir=cache_dir() / "conda-downloads", show_progress=False
        )

    try:
        asyncio.run(solve_and_install())
    except Exception as error:  # Its errors share no base class.
        raise BatchmlError(
            f"could not install programs from conda-forge: {error}\n"
            f"  fix: check the network, or {other_fix}"
        ) from None
