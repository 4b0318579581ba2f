"""A container's probes and hooks. They run in threads of the pod's network."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterator

import urllib3

from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.sandbox.execution.process import Process


class Prober:
    """For one run of a container."""

    def __init__(self, container: Manifest, address: str, process: Process) -> None:
        self._container, self._address, self._process = container, address, process
        self._since = time.monotonic()
        self.is_over = False

    def verdicts(self, probe: Manifest) -> Iterator[bool]:
        """Each result that has reached its threshold, for as long as the container runs."""
        time.sleep(max(0, self._since + probe.get("initialDelaySeconds", 0) - time.monotonic()))
        last, in_a_row = None, 0
        while not self.is_over:
            passed = self.passes(probe, probe["timeoutSeconds"])
            last, in_a_row = passed, in_a_row + 1 if passed == last else 1
            needed = probe["successThreshold" if passed else "failureThreshold"]
            if in_a_row >= needed and not self.is_over:
                yield passed
            time.sleep(probe["periodSeconds"])

    def passes(self, action: Manifest, timeout: float | None = None) -> bool:
        try:
            if "exec" in action:
                return self._exits_well(action["exec"]["command"], timeout)
            if "sleep" in action:
                time.sleep(action["sleep"]["seconds"])
                return True
            if "httpGet" in action:
                return self._answers(action["httpGet"], timeout)
            port = self._port(action.get("tcpSocket") or action["grpc"])
            socket.create_connection((self._address, port), timeout).close()
        except (OSError, RuntimeError, urllib3.exceptions.HTTPError):  # Or its network has gone.
            return False
        return True

    def _exits_well(self, command: list[str], timeout: float | None) -> bool:
        with self._process.enter(command) as child:
            try:
                return child.wait(timeout) == 0
            except subprocess.TimeoutExpired:
                os.killpg(child.pid, signal.SIGKILL)
                return False

    def _answers(self, get: Manifest, timeout: float | None) -> bool:
        origin = f"{get['scheme'].lower()}://{self._address}:{self._port(get)}"
        headers = {one["name"]: one["value"] for one in get.get("httpHeaders") or ()}
        with urllib3.PoolManager(cert_reqs="CERT_NONE", retries=False, timeout=timeout) as pool:
            reply = pool.request("GET", f"{origin}/{get['path'].lstrip('/')}", headers=headers)
        return 200 <= reply.status < 400

    def _port(self, target: Manifest) -> int:
        named = {one.get("name"): one["containerPort"] for one in self._container.get("ports", ())}
        return int(
            target["port"] if isinstance(target["port"], int) else named.get(target["port"], 0)
        )
