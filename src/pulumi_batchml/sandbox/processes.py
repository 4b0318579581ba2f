"""Child processes that cannot outlive their parent."""

import ctypes
import os
import signal
import socket
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

LAZY_GO_GC = {"GOGC": "400"}
"""Trades memory for processor time, which is what two cores lack."""

# Less of that trade for programs that stay, so that several sandboxes fit in memory.
_LASTING_GO_GC = {"GOGC": "200"}
_PR_SET_PDEATHSIG = 1
_LIBC = ctypes.CDLL(None, use_errno=True)

_handed_out: set[int] = set()


def spawn(
    command: Sequence[str | Path], last_signal: int = signal.SIGKILL, **options: Any
) -> subprocess.Popen[Any]:
    """Popen. The kernel signals the child when the calling thread ends, however it ends."""
    parent = os.getpid()

    def tie() -> None:
        _LIBC.prctl(_PR_SET_PDEATHSIG, last_signal)
        if os.getppid() != parent:
            os._exit(1)

    options.setdefault("stdin", subprocess.DEVNULL)
    return subprocess.Popen([str(word) for word in command], preexec_fn=tie, **options)


def free_port() -> int:
    """A loopback port that nothing listens on, and that no earlier call returned."""
    while True:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port: int = probe.getsockname()[1]
        if port not in _handed_out:
            _handed_out.add(port)
            return port


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def log_tail(log: Path, lines: int = 15) -> str:
    text = log.read_text(errors="replace") if log.exists() else ""
    return "\n".join(f"    {line[:300]}" for line in text.splitlines()[-lines:])


class Service:
    """A program that is kept running, with a clean environment and a log."""

    def __init__(
        self,
        command: Sequence[str | Path],
        folder: Path,
        log: Path,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.log = log
        self.exits = 0
        self._command, self._folder = command, folder
        # Nothing of the user's reaches it: no kubeconfig, proxy or AWS credentials.
        self._env = {"HOME": str(folder), "PATH": os.defpath, **_LASTING_GO_GC, **(env or {})}
        self._process: subprocess.Popen[bytes] | None = None
        self._next_start = 0.0

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def keep_running(self) -> None:
        """Starts it, or after a pause that grows with each exit, starts it again."""
        if self._process is not None and not self.running:
            self._process = None
            self.exits += 1
            self._next_start = time.monotonic() + min(0.25 * self.exits, 5)
        if self._process is None and time.monotonic() >= self._next_start:
            with self.log.open("ab") as log:
                self._process = spawn(
                    self._command, cwd=self._folder, env=self._env, stdout=log, stderr=log
                )

    def set_variable(self, name: str, value: str) -> None:
        """If that is a change, it ends, to be started again."""
        if self._env.get(name) != value:
            self._env[name] = value
            self.stop()

    def ask_to_end(self) -> None:
        if self._process is not None:
            self._process.terminate()

    def stop(self) -> None:
        """Nothing in the sandbox has state that is worth a graceful end."""
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            self._process = None
