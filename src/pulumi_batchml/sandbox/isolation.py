"""A network of the sandbox's own, with nothing but loopback.

Karpenter and some operators listen on every interface, with no flag for the address.
"""

import ctypes
import fcntl
import os
import socket
import struct
from pathlib import Path

_CLONE_NEWUSER = 0x10000000
_CLONE_NEWNET = 0x40000000
_SIOCSIFFLAGS = 0x8914
_IFF_UP = 0x1


def enter_private_network() -> bool:
    """Moves this process, which must have one thread, if the system allows. Needs no root."""
    if os.environ.get("BATCHML_SANDBOX_NETWORK") == "host":
        return False
    # Some systems allow the namespace but nothing in it, and there is no way back. So try first.
    if (child := os.fork()) == 0:
        try:
            _unshare()
        except OSError:
            os._exit(1)
        os._exit(0)
    if os.waitpid(child, 0)[1] != 0:
        return False
    _unshare()
    return True


def join_private_network(pid: int) -> None:
    """Moves this process, which must have one thread, into that of a sandbox's supervisor."""
    libc = ctypes.CDLL(None, use_errno=True)
    for name, kind in (("user", _CLONE_NEWUSER), ("net", _CLONE_NEWNET)):
        with Path(f"/proc/{pid}/ns/{name}").open() as namespace:
            if libc.setns(namespace.fileno(), kind) != 0:
                raise OSError(ctypes.get_errno(), "setns")


def _unshare() -> None:
    user, group = os.getuid(), os.getgid()
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWUSER | _CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "unshare")
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    with socket.socket() as control:
        fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
