"""The system calls that Python 3.11 lacks."""

import ctypes
import os
from pathlib import Path

_LIBC = ctypes.CDLL(None, use_errno=True)
_CLONE_NEWNET = 0x40000000
_MNT_DETACH = 2


def leave_network() -> None:
    """Gives this thread, and all that it starts, an empty network."""
    _check(_LIBC.unshare(_CLONE_NEWNET))


def mount_memory(folder: Path, size: int) -> None:
    options = f"size={size},mode=1777".encode()
    _check(_LIBC.mount(b"tmpfs", bytes(folder), b"tmpfs", ctypes.c_ulong(0), options))


def unmount(folder: Path) -> None:
    _check(_LIBC.umount2(bytes(folder), _MNT_DETACH))


def _check(result: int) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
