"""One run of a container: its command as process 1 of new namespaces, under bubblewrap."""

import json
import os
import signal
import subprocess
import threading
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pulumi_batchml.sandbox.execution.network import Network
from pulumi_batchml.sandbox.execution.settings import Settings

USER = 1000
"""The user and group that a container seems to have. With root's number and none of its powers,
programs such as sshd would fail."""

_TAIL_LINES, _TAIL_BYTES = 80, 2048  # What a kubelet takes of a log.
_LONGEST_LINE = 2**16


@dataclass(frozen=True)
class Launch:
    command: Sequence[str]
    env: Mapping[str, str]
    layout: Sequence[str]
    """Bubblewrap's arguments for its files, host name and working directory."""
    settings: Settings


class StartError(Exception):
    """The command never ran."""


class Process:
    def __init__(self, launch: Launch, network: Network, log: Path) -> None:
        """Returns once the command runs."""
        self._launch, self._network = launch, network
        self._tail: deque[bytes] = deque(maxlen=_TAIL_LINES)
        settings, (reading, writing) = launch.settings, os.pipe()
        command = [
            settings.bwrap,
            *("--unshare-user", "--uid", str(USER), "--gid", str(USER)),
            *("--cap-drop", "ALL", "--unshare-pid", "--as-pid-1", "--unshare-uts", "--unshare-ipc"),
            *("--json-status-fd", str(writing), *launch.layout, "--", *launch.command),
        ]
        with os.fdopen(reading) as reports:
            try:
                self._outer = self._spawn(command, stdout=subprocess.PIPE, pass_fds=[writing])
            except (OSError, ValueError) as error:
                raise StartError(str(error)) from None
            finally:
                os.close(writing)
            self._reports = os.dup(reading)  # It must be able to write its last one.
            self._copier = threading.Thread(target=self._copy, args=(log,), daemon=True)
            self._copier.start()
            self._pid: int = json.loads(reports.readline() or "{}").get("child-pid", 0)
            while self._outer.poll() is None and not self._has_begun():
                time.sleep(0.002)
            # Bubblewrap reports an exit only of a command that has run.
            if self._outer.returncode is not None and "exit-code" not in reports.read():
                self.exit_code()
                raise StartError(self.tail().strip())

    def exit_code(self) -> int | None:
        """None while it runs. With its first process the kernel has ended all others."""
        if (code := self._outer.poll()) is not None and self._reports >= 0:
            self._copier.join(1)
            os.close(self._reports)
            self._reports = -1
        return code

    def tail(self) -> str:
        return b"".join(self._tail.copy())[-_TAIL_BYTES:].decode(errors="replace")

    def send(self, number: signal.Signals) -> None:
        """As in any container, the first process ignores a SIGTERM that it does not handle."""
        if self._outer.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self._pid, number)

    def wait(self) -> None:
        self._outer.wait()
        self.exit_code()

    def enter(self, command: Sequence[str], **streams: Any) -> subprocess.Popen[bytes]:
        """Starts another command in it."""
        namespaces = ("--user", "--mount", "--pid", "--uts", "--ipc", "--root", "--wd")
        nsenter = (self._launch.settings.nsenter, f"--target={self._pid}", *namespaces)
        return self._spawn([*nsenter, "--preserve-credentials", "--", *command], **streams)

    def _spawn(self, command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
        quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
        chosen: dict[str, Any] = {**quiet, "stderr": subprocess.STDOUT, **options}
        return self._network.inside(
            lambda: subprocess.Popen(
                command, env=self._launch.env, start_new_session=True, **chosen
            )
        )

    def _has_begun(self) -> bool:
        try:
            return not Path(f"/proc/{self._pid}/exe").samefile(self._launch.settings.bwrap)
        except OSError:
            return False

    def _copy(self, log: Path) -> None:
        """Through a pipe, since `> /dev/stdout` would empty a file."""
        assert self._outer.stdout
        with self._outer.stdout as output, log.open("ab", buffering=0) as file:
            while line := output.readline(_LONGEST_LINE):
                self._tail.append(line)
                file.write(line if line.endswith(b"\n") else line + b"\n")
