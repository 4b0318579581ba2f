"""What executed containers print. A container's restarts and later namesakes add to its file."""

from collections.abc import Iterator
from pathlib import Path

from pulumi_batchml.locations import SandboxHome


def log_file(home: SandboxHome, namespace: str, pod: str, container: str) -> Path:
    return home.logs / f"{namespace}_{pod}_{container}.log"  # No such name has an underscore.


class Logs:
    """Follows the logs of all executed containers, from their start."""

    def __init__(self, home: SandboxHome) -> None:
        self._home = home
        self._read: dict[Path, int] = {}

    def new_lines(self) -> Iterator[tuple[str, str, str, str]]:
        """The namespace, pod, container and text of each whole line since the last call."""
        for file in sorted(self._home.logs.glob("*_*_*.log")):
            namespace, pod, container = file.stem.split("_")
            with file.open("rb") as log:
                log.seek(self._read.get(file, 0))
                while (line := log.readline()).endswith(b"\n"):
                    self._read[file] = log.tell()
                    yield namespace, pod, container, line.decode(errors="replace").rstrip("\r\n")
