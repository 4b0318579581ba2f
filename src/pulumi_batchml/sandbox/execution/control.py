"""Starting the kubelet of a running sandbox, and asking things of it."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

from pulumi_batchml.errors import BatchmlError
from pulumi_batchml.locations import SandboxHome, cache_dir
from pulumi_batchml.messages import Lines
from pulumi_batchml.sandbox import conda
from pulumi_batchml.sandbox.cache import once
from pulumi_batchml.sandbox.execution.folders import kubelet_folder
from pulumi_batchml.sandbox.execution.settings import Settings
from pulumi_batchml.sandbox.lifecycle import require_running
from pulumi_batchml.sandbox.processes import Service, log_tail
from pulumi_batchml.sandbox.progress import step
from pulumi_batchml.sandbox.waiting import becomes_true

SOCKET = "kubelet.sock"
_LOG = "kubelet.log"
_BUBBLEWRAP = "0.11.1"
_START_SECONDS = 60
# The kubelet is root of namespaces of its own. When it ends, the kernel ends all that it started.
_OWN_NAMESPACES = ("--map-root-user", "--pid", "--kill-child", "--mount-proc")


def enable(home: SandboxHome, path: str, folder: Path) -> None:
    """Lets a running sandbox execute pods. A later call holds for the containers that follow."""
    require_running(home)
    if not folder.is_dir():
        raise BatchmlError(f"jobs cannot work in {folder}\n  fix: name a folder that exists")
    settings = Settings(
        path=os.pathsep.join(str(Path(one).absolute()) for one in path.split(os.pathsep) if one),
        folder=str(folder.resolve()),
        user_home=str(Path.home()),
        ip=_system_tool("ip", "iproute2"),
        nsenter=_system_tool("nsenter", "util-linux"),
        unshare=_system_tool("unshare", "util-linux"),
        bwrap=_bubblewrap(),
    )
    _require_namespaces(settings)
    settings.write(home)
    if not becomes_true((kubelet_folder(home) / SOCKET).exists, _START_SECONDS, every=0.05):
        cause = ("the sandbox's kubelet did not start:", *log_tail(home.logs / _LOG).split("\n"))
        raise BatchmlError(Lines(*cause, f"  fix: see the logs in {home.logs}"))


def kill(home: SandboxHome, namespace: str, pod: str) -> None:
    """Ends a pod's running containers as the kernel does when memory runs out: with 137."""
    if not (kubelet_folder(home) / SOCKET).exists():
        raise BatchmlError("this sandbox executes no pod\n  fix: enable execution first")
    folder = os.open(kubelet_folder(home), os.O_PATH)
    try:
        with socket.socket(socket.AF_UNIX) as kubelet:
            kubelet.connect(f"/proc/self/fd/{folder}/{SOCKET}")  # Its path may have 107 bytes.
            kubelet.sendall(json.dumps([namespace, pod]).encode() + b"\n")
            killed = json.loads(kubelet.makefile().readline())
    finally:
        os.close(folder)
    if not killed:
        raise BatchmlError(
            f"no container of pod {namespace}/{pod} runs\n  fix: name an executed pod that runs"
        )


def kubelet_if_enabled(home: SandboxHome) -> Service | None:
    """For the supervisor to keep running."""
    if not Settings.file(home).exists():
        return None
    program = (sys.executable, "-P", "-m", f"{__package__}.kubelet", str(home.root))
    command = (Settings.read(home).unshare, *_OWN_NAMESPACES, *program)
    own = {name: os.environ[name] for name in ("HOME", "PYTHONPATH") if name in os.environ}
    return Service(command, kubelet_folder(home), home.logs / _LOG, own)


def _system_tool(name: str, package: str) -> str:
    if found := shutil.which(name) or shutil.which(name, path="/usr/sbin:/sbin"):
        return found
    raise BatchmlError(f"running jobs' commands needs {name}\n  fix: install the package {package}")


def _bubblewrap() -> str:
    if found := shutil.which("bwrap"):
        return found
    prefix = cache_dir() / f"bubblewrap-{_BUBBLEWRAP}"
    if not (prefix / "complete").exists():
        with step("First use: installing bubblewrap"):
            packages, fix = {"bubblewrap": _BUBBLEWRAP}, "install the package bubblewrap"
            once(prefix / "complete", lambda: conda.install_whole(prefix, packages, fix))
    return str(prefix / "bin/bwrap")


def _require_namespaces(settings: Settings) -> None:
    link = (settings.ip, "link", "add", "name", "trial", "type", "veth")
    command = (settings.unshare, *_OWN_NAMESPACES, "--net", *link)
    trial = subprocess.run(command, capture_output=True, text=True)
    if trial.returncode != 0:
        raise BatchmlError(
            f"this system does not let pods have namespaces of their own: {trial.stderr.strip()}\n"
            "  fix: allow user namespaces (on Ubuntu, sysctl "
            "kernel.apparmor_restrict_unprivileged_userns=0), or use a Linux VM"
        )
