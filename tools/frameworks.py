"""Training frameworks for the tests and the demo, installed into the cache at first use."""

import os
import subprocess
from pathlib import Path

from pulumi_batchml.locations import cache_dir
from pulumi_batchml.sandbox import conda
from pulumi_batchml.sandbox.cache import digest, once
from pulumi_batchml.sandbox.progress import step

_PACKAGES = {
    "torch": {"python": "3.13.16", "pytorch-cpu": "2.14.1", "numpy": "2.5.4"},
    "tensorflow": {"python": "3.12.15", "tensorflow-cpu": "2.19.1"},
    "mpi": {"python": "3.13.16", "openmpi": "5.0.11", "mpi4py": "4.1.2", "openssh": "10.5p1"},
}


def path_with(framework: str) -> str:
    """A PATH whose `python` has that framework."""
    packages = _PACKAGES[framework]
    prefix = cache_dir() / f"{framework}-{digest(repr(packages).encode())}"
    if not (prefix / "complete").exists():
        with step(f"First use: installing {framework}, for a minute or two"):
            once(prefix / "complete", lambda: _install(prefix, packages))
    return os.pathsep.join([str(prefix / "bin"), os.defpath])


def _install(prefix: Path, packages: dict[str, str]) -> None:
    conda.install_whole(prefix, packages, "try again later")
    # Pods cannot write bytecode there, so each would compile all that it imports. Some packages
    # hold files that are not meant to compile, hence no check.
    compile_all = [f"{prefix}/bin/python", "-m", "compileall", "-qq", "-j0", "-x", "/tests?/"]
    subprocess.run([*compile_all, f"{prefix}/lib"], capture_output=True, check=False)
