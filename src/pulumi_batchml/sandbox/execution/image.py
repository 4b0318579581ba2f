"""What stands for a container's image: the user's programs, and the few that operators count on."""

import os
import shlex
import site
import sys
from pathlib import Path

from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.sandbox.controllers import local_controllers
from pulumi_batchml.sandbox.execution import file_system, kubectl, names, ssh
from pulumi_batchml.sandbox.execution.environment import expand
from pulumi_batchml.sandbox.execution.process import USER, Launch, StartError
from pulumi_batchml.sandbox.execution.settings import Settings
from pulumi_batchml.sandbox.execution.volumes import Mount

_HOME = "/run/sandbox/home"
_PROGRAMS = "/run/sandbox/bin"
_KUBECTL = "/run/sandbox/kubectl"
_DEFAULTS = {
    "PYTHONUNBUFFERED": "1",  # So that logs can be followed.
    "PYTHONUSERBASE": site.getuserbase(),  # Python would look below the container's home.
}
_MPI_INTERFACES = "btl_tcp_if_"


def launch_of(
    container: Manifest,
    pod: Manifest,
    env: dict[str, str],
    mounts: list[Mount],
    root: Path,
    settings: Settings,
) -> Launch:
    words = [*(container.get("command") or _entry_point(container)), *container.get("args", ())]
    hostname, home = names.hostname_of(pod), ssh.home_with_keys(mounts) or _HOME
    files = names.resolver_files(pod) | _accounts(home) | _programs()
    path = os.pathsep.join(filter(None, (settings.path, env.get("PATH"), _PROGRAMS)))
    if home != _HOME:
        ssh_files, ssh_mounts = ssh.stand_ins(container, _DEFAULTS | {"PATH": path})
        files, mounts = files | ssh_files, mounts + ssh_mounts
        path = os.pathsep.join((ssh.PROGRAMS, path))
    layout = file_system.lay_out(root, files, mounts, settings)
    folder = container.get("workingDir")
    if not (folder and file_system.has_folder(folder, mounts)):
        folder = settings.folder
    layout += ["--dir", _HOME, "--dir", folder, "--chdir", folder, "--hostname", hostname]
    if not any(_MPI_INTERFACES in text for text in (*words, *env)):
        # Open MPI leaves out all of 127.0.0.0/8 unless it is told, and pods' addresses lie there.
        layout += ["--setenv", f"OMPI_MCA_{_MPI_INTERFACES}exclude", "lo"]
    everything = _DEFAULTS | {"HOME": home, "HOSTNAME": hostname} | env | {"PATH": path}
    return Launch([expand(word, env) for word in words], everything, layout, settings)


def explain(error: Exception, launch: Launch | None) -> str:
    """Why a container did not start, and what to do."""
    if launch is None or "execvp" not in str(error):
        return str(error)
    reason = str(error).rpartition(": ")[2]
    return (
        f'cannot run "{launch.command[0]}": {reason}. No image is pulled, so programs come from '
        "this machine. Fix: put it on PATH, or mount it"
    )


def _entry_point(container: Manifest) -> list[str]:
    for controller in local_controllers().values():
        if command := controller.entry_point(container, _KUBECTL):
            return command
    raise StartError(
        f"the container has no command, and the entry point of {container['image']} is unknown, "
        "since no image is pulled. Fix: set its command"
    )


def _accounts(home: str) -> dict[str, str]:
    return {
        "/etc/passwd": f"user:x:{USER}:{USER}::{home}:/bin/sh\n",
        "/etc/group": f"user:x:{USER}:\n",
    }


def _programs() -> dict[str, str]:
    python = shlex.quote(str(Path(sys.executable).resolve()))
    return {
        # Init containers wait with it, and many machines lack it.
        f"{_PROGRAMS}/nslookup": '#!/bin/sh\nexec getent hosts "$1"\n',
        _KUBECTL: f'#!/bin/sh\nexec {python} -I -S {_KUBECTL}.py "$@"\n',
        f"{_KUBECTL}.py": Path(kubectl.__file__).read_text(),
    }
