"""What the containers of one pod share: its address, its names and its volumes."""

import shutil
import socket
import struct
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.sandbox import tunnels
from pulumi_batchml.sandbox.execution import image, kubectl, names
from pulumi_batchml.sandbox.execution.cluster import Cluster
from pulumi_batchml.sandbox.execution.environment import variables_of
from pulumi_batchml.sandbox.execution.folders import kubelet_folder
from pulumi_batchml.sandbox.execution.logs import log_file
from pulumi_batchml.sandbox.execution.network import Bridge
from pulumi_batchml.sandbox.execution.process import Process, StartError
from pulumi_batchml.sandbox.execution.settings import Settings
from pulumi_batchml.sandbox.execution.volumes import Mount, Volumes

ServeExec = Callable[[socket.socket, Manifest], None]
"""Answers a pod's `kubectl exec` on a connection."""


class Runtime:
    def __init__(
        self, pod: Manifest, home: SandboxHome, cluster: Cluster, bridge: Bridge, on_exec: ServeExec
    ) -> None:
        self._home, self._cluster = home, cluster
        self._folder: Path = kubelet_folder(home) / "pods" / pod["metadata"]["uid"]
        self._folder.mkdir(parents=True, exist_ok=True)
        self._complaints: set[str] = set()
        self.grace_seconds: int = pod["spec"]["terminationGracePeriodSeconds"]
        self.volumes = Volumes(home, self._folder, cluster)
        self.network, self.address = bridge.attach()
        self.addresses = {
            "podIP": self.address,
            "podIPs": [{"ip": self.address}],
            "hostIP": "127.0.0.1",
            "hostIPs": [{"ip": "127.0.0.1"}],
        }
        self.follow(pod)
        self._dns = self.network.inside(lambda: socket.socket(type=socket.SOCK_DGRAM))
        self._dns.bind(names.SERVER)
        threading.Thread(target=self._serve_names, daemon=True).start()
        self._execs = self.network.inside(lambda: socket.socket(socket.AF_UNIX))
        self._execs.bind(kubectl.ADDRESS)
        self._execs.listen()
        tunnels.serve(self._execs, lambda client: on_exec(client, self.pod))

    def follow(self, pod: Manifest) -> None:
        self.pod = pod | {"status": pod["status"] | self.addresses}

    def run(self, container: Manifest) -> Process:
        env = variables_of(container, self.pod, self._cluster)
        mounts = self.volumes.mounts(container, self.pod, env)
        self.message_file(container).write_bytes(b"")
        mounts.append(Mount(self.message_file(container), container["terminationMessagePath"]))
        root, launch = self._folder / f"{container['name']}.root", None
        shutil.rmtree(root, ignore_errors=True)
        try:
            settings = Settings.read(self._home)
            launch = image.launch_of(container, self.pod, env, mounts, root, settings)
            return Process(launch, self.network, self._log(container))
        except (StartError, OSError) as error:
            raise StartError(image.explain(error, launch)) from None

    def message_file(self, container: Manifest) -> Path:
        return self._folder / f"{container['name']}.message"

    def complain(self, container: Manifest, reason: str, message: str) -> None:
        """Once, as an Event and in the container's log."""
        if message not in self._complaints:
            self._complaints.add(message)
            with self._log(container).open("a") as log:
                print(f"kubelet: {message}", file=log)
            self._cluster.warn(self.pod, reason, message)

    def unplug(self) -> None:
        """As with a dead machine, its peers get no word that their connections have ended."""
        self.network.configure("link delete dev eth0")

    def close(self) -> None:
        for server in (self._dns, self._execs):
            with suppress(OSError):  # Only this wakes the thread that waits on it.
                server.shutdown(socket.SHUT_RDWR)
            server.close()
        self.network.close()
        self.volumes.remove()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _log(self, container: Manifest) -> Path:
        about = self.pod["metadata"]
        return log_file(self._home, about["namespace"], about["name"], container["name"])

    def _serve_names(self) -> None:
        def find(name: str) -> list[str]:
            pods, services = self._cluster.executed_pods(), self._cluster.services.all()
            return names.addresses(name, self.pod, pods, services)

        while self._dns.fileno() >= 0:
            with suppress(OSError, IndexError, struct.error):
                query, asker = self._dns.recvfrom(512)
                self._dns.sendto(names.answer(query, find), asker)
