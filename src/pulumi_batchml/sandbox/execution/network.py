"""A network for each pod, joined by a bridge that leads nowhere else."""

import itertools
import subprocess
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from ipaddress import IPv4Network
from pathlib import Path
from typing import TypeVar

from pulumi_batchml.sandbox.execution import kernel

POD_RANGE = IPv4Network("127.3.0.0/16")
# The kernel keeps 127.0.0.0/8 off a link unless it is told. Containers may bind any port.
_SETTINGS = {"conf/all/route_localnet": "1", "ip_unprivileged_port_start": "0"}

T = TypeVar("T")


class Network:
    """A namespace that one thread lives in. Sockets and processes that it makes are in it too."""

    def __init__(self, ip: str) -> None:
        self._ip = ip
        self._thread = ThreadPoolExecutor(1)
        self.inside(kernel.leave_network)
        self.id = self.inside(threading.get_native_id)

    def inside(self, work: Callable[[], T]) -> T:
        return self._thread.submit(work).result()

    def start_thread(self, work: Callable[[], object]) -> None:
        self.inside(lambda: threading.Thread(target=work, daemon=True).start())

    def configure(self, *commands: str) -> None:
        batch, text = [self._ip, "-batch", "-"], "\n".join(commands) + "\n"
        result = self.inside(
            lambda: subprocess.run(batch, input=text, text=True, capture_output=True)
        )
        if result.returncode != 0:
            raise OSError(f"ip failed: {result.stderr.strip()}")

    def close(self) -> None:
        self._thread.shutdown()


class Bridge:
    def __init__(self, ip: str) -> None:
        self._ip, self._network = ip, Network(ip)
        self._network.configure("link add name pods type bridge", "link set dev pods up")
        self._numbers = itertools.cycle(range(1, POD_RANGE.num_addresses - 1))

    def attach(self) -> tuple[Network, str]:
        """A new network, and its address."""
        number, network = next(self._numbers), Network(self._ip)
        self._network.configure(
            f"link add name pod{number} type veth peer name eth0 netns {network.id}",
            f"link set dev pod{number} master pods up",
        )
        for name, value in _SETTINGS.items():
            network.inside(partial(Path("/proc/sys/net/ipv4", name).write_text, value))
        network.configure(
            "link set dev lo up",
            "address delete 127.0.0.1/8 dev lo",
            f"address add 127.0.0.1/{POD_RANGE.prefixlen} dev lo",
            f"address add {POD_RANGE[number]}/{POD_RANGE.prefixlen} dev eth0 scope global",
            "link set dev eth0 up",
        )
        return network, str(POD_RANGE[number])
