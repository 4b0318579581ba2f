"""What an image has for ranks that start by ssh, around the user's own OpenSSH."""

import shlex
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from pulumi_batchml.core.kube.objects import Manifest, dig
from pulumi_batchml.sandbox.execution.volumes import SSH_KEYS, Mount

PROGRAMS = "/run/sandbox/ssh"
"""It goes first on PATH."""

_USUAL_SERVER = "/usr/sbin/sshd"
# Of two -f, the last counts. So a file that only the image has gives way to ours.
_SERVER = """#!/bin/sh
config={folder}/sshd_config
for word; do [ "$flag" = -f ] && [ -r "$word" ] && config=$word; flag=$word; done
[ -e {folder}/host_key ] || ssh-keygen -q -t ed25519 -N '' -f {folder}/host_key
exec {sshd} "$@" -f "$config" -h {folder}/host_key -o StrictModes=no -o PidFile=none -o {env}
"""
_CLIENT = """#!/bin/sh
exec {ssh} -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o LogLevel=ERROR "$@"
"""


def home_with_keys(mounts: Iterable[Mount]) -> str | None:
    """A pod that mounts keys tells where its image has the home folder."""
    paths = (Path(mount.target, "any") for mount in mounts)
    return next((str(p.parent) for path in paths for p in path.parents if p.name == SSH_KEYS), None)


def stand_ins(container: Manifest, env: Mapping[str, str]) -> tuple[dict[str, str], list[Mount]]:
    """Files and mounts. `env` is what a login gets, which an image would have as its defaults."""
    files, mounts = {}, []
    if ssh := shutil.which("ssh", path=env["PATH"]):
        files[f"{PROGRAMS}/ssh"] = _CLIENT.format(ssh=shlex.quote(ssh))
    if sshd := shutil.which("sshd", path=env["PATH"]) or shutil.which(_USUAL_SERVER):
        if Path(sshd).resolve() == Path(_USUAL_SERVER).resolve():  # The script takes its place.
            sshd = f"{PROGRAMS}/real-sshd"
            mounts.append(Mount(Path(_USUAL_SERVER), sshd, read_only=True))
        assignments = shlex.join(f"{name}={value}" for name, value in env.items())
        words = {"sshd": shlex.quote(sshd), "env": shlex.quote(f"SetEnv {assignments}")}
        script = _SERVER.format(folder=PROGRAMS, **words)
        probed = dig(container, "readinessProbe", "tcpSocket", "port")
        ports = {22, probed} if isinstance(probed, int) else {22}
        files[f"{PROGRAMS}/sshd_config"] = "".join(f"Port {port}\n" for port in ports)
        files[f"{PROGRAMS}/sshd"] = files[str(Path(_USUAL_SERVER).parent.resolve() / "sshd")] = (
            script
        )
    return files, mounts
