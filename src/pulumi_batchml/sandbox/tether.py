"""Runs a command, and then ends all that it started. SIGTERM ends them at once.

Pulumi puts its plugins in process groups of their own, where they would outlive it for minutes.
"""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path


def end_session() -> None:
    for pid in (int(entry.name) for entry in Path("/proc").glob("[0-9]*")):
        with suppress(OSError):
            if pid != os.getpid() and os.getsid(pid) == os.getpid():
                os.kill(pid, signal.SIGKILL)


if __name__ == "__main__":
    os.setsid()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        sys.exit(subprocess.call(sys.argv[1:]))
    finally:
        end_session()
