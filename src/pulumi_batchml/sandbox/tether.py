"""Runs a command, and then ends all that it started. SIGTERM ends them at once.

Pulumi puts its plugins in process groups of their own, where they would outlive it for minutes.
With NETWORK_OF set to a supervisor's process id, the command runs in that sandbox's network.
"""

import os
import signal
import subprocess
import sys
from collections.abc import MutableMapping
from contextlib import suppress
from pathlib import Path

from pulumi_batchml.sandbox.isolation import join_private_network

NETWORK_OF = "BATCHML_NETWORK_OF"


def enter_chosen_network(environment: MutableMapping[str, str]) -> None:
    if supervisor := environment.pop(NETWORK_OF, None):
        join_private_network(int(supervisor))


def end_session() -> None:
    for pid in (int(entry.name) for entry in Path("/proc").glob("[0-9]*")):
        with suppress(OSError):
            if pid != os.getpid() and os.getsid(pid) == os.getpid():
                os.kill(pid, signal.SIGKILL)


if __name__ == "__main__":
    os.setsid()
    enter_chosen_network(os.environ)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        sys.exit(subprocess.call(sys.argv[1:]))
    finally:
        end_session()
