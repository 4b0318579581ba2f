"""Filling a folder of the cache once, whichever process comes first."""

import fcntl
import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path


def once(marker: Path, make: Callable[[], None]) -> None:
    if not marker.exists():
        with locked(marker.parent):
            if not marker.exists():
                make()
                marker.touch()


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def digest_of(folder: Path) -> str:
    return digest(b"".join(map(Path.read_bytes, sorted(filter(Path.is_file, folder.rglob("*"))))))
