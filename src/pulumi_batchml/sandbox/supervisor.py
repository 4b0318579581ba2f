"""The process that owns all others of a sandbox. If it dies, the kernel ends them.

Its starter sends the programs on standard input, and reads one line of JSON when it is ready.
It stops when that input closes, unless the starter has sent `detach`.
"""

import contextlib
import fcntl
import json
import os
import shutil
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

from pulumi_batchml.core.kube.api import ApiError, KubeApi
from pulumi_batchml.errors import BatchmlError
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.sandbox import machines, tunnels
from pulumi_batchml.sandbox.control_plane import SERVICES_SOCKET, ControlPlane
from pulumi_batchml.sandbox.controllers import Fake, local_controllers
from pulumi_batchml.sandbox.execution.control import kubelet_if_enabled
from pulumi_batchml.sandbox.fake_pods import FakePods
from pulumi_batchml.sandbox.hub import hub
from pulumi_batchml.sandbox.isolation import enter_private_network
from pulumi_batchml.sandbox.local_pods import LocalPods
from pulumi_batchml.sandbox.mirror import Mirror
from pulumi_batchml.sandbox.processes import Service, is_listening, log_tail
from pulumi_batchml.sandbox.programs import Programs
from pulumi_batchml.sandbox.recipes import Surroundings

_START_SECONDS = 120
_TICK_SECONDS = 0.1
_FRONT = f"{__package__}.aws.front"
_MOTO_SETTINGS = {"MOTO_IAM_LOAD_MANAGED_POLICIES": "true", "MOTO_EC2_LOAD_DEFAULT_AMIS": "false"}


class Supervisor:
    """Starts the cluster, then keeps its processes running."""

    def __init__(self, home: SandboxHome, programs: Programs) -> None:
        self._home, self._programs = home, programs
        self._stopping = threading.Event()
        self._services: list[Service] = []
        self._machines: machines.Machines | None = None
        self._pods: LocalPods | None = None
        self._fake_pods: FakePods | None = None
        self._kubelet: Service | None = None
        self._fakes: dict[str, Fake] = {}

    def request_stop(self) -> None:
        self._stopping.set()

    def start(self, port: int, aws_port: int | None) -> None:
        control_plane = ControlPlane(self._home, self._programs, port)
        if self._programs.hub:
            hub().start(self, self._home, control_plane, self._programs.hub)
            return
        api = self.start_api(control_plane.storage_and_api(), control_plane.etcd_port)
        self.run(control_plane.controllers())

        if data := self._programs.data:
            shutil.copytree(data / "charts", self._home.charts)
            if self._programs.aws:
                shutil.copytree(self._programs.aws, self._home.charts, dirs_exist_ok=True)
                self._start_aws(control_plane, str(aws_port))
            else:
                machines.install(api, data)
                self.until("Karpenter's CRDs", lambda: api.path(*machines.NODE_CLASS))
                self._machines = machines.Machines(api, self._home, control_plane)
                self._services += self._machines.services
            pods = Mirror(api, "v1", "Pod")
            self._fake_pods = FakePods(api, pods)
            for name, controller in local_controllers().items():
                if fake := controller.start_fake(api, pods, self._home):
                    self._fakes[name] = fake
            around = Surroundings(self._programs, self._fakes, str(port), _endpoint(aws_port) or "")
            self._pods = LocalPods(api, pods, self._home, around, control_plane)
            listener = socket.socket(socket.AF_UNIX)
            listener.bind(SERVICES_SOCKET)
            listener.listen()
            tunnels.route_services(listener, self._pods.find_port)
        self.until("the controllers", lambda: api.get("v1", "ServiceAccount", "default", "default"))

    def start_api(self, services: list[Service], etcd_port: int) -> KubeApi:
        self.run(services)
        # Without it the API server takes a request, and does not answer for 20 s.
        self.until("etcd", lambda: is_listening(etcd_port))
        api = KubeApi(self._home.kubeconfig)
        self.until("the API server", lambda: api.get("v1", "Namespace", "kube-system"))
        return api

    def run(self, services: list[Service]) -> None:
        self._services += services
        self._keep_running()

    def _start_aws(self, control_plane: ControlPlane, port: str) -> None:
        command = [sys.executable, "-P", "-m", _FRONT, str(self._home.root), port]
        front = Service(command, self._home.run, self._home.logs / "aws.log", _MOTO_SETTINGS)
        self._services += [front, machines.kwok(self._home, control_plane)]
        self.until("the local AWS", lambda: is_listening(int(port)))

    def serve(self) -> None:
        while not self._stopping.wait(_TICK_SECONDS):
            if self._kubelet is None and (kubelet := kubelet_if_enabled(self._home)):
                self._kubelet = kubelet
                self._services.insert(0, kubelet)  # Jobs stop first.
            self._keep_running()
            if self._machines:
                self._machines.sync()
            if self._pods:
                self._pods.sync()
            if self._fake_pods:
                self._fake_pods.sync()
            for fake in self._fakes.values():
                fake.sync()

    def stop(self) -> None:
        if self._pods:
            self._pods.stop()
        for service in self._services:
            service.stop()
        self._home.kubeconfig.unlink(missing_ok=True)

    def _keep_running(self) -> None:
        for service in self._services:
            service.keep_running()

    def until(self, what: str, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not self._stopping.wait(_TICK_SECONDS):
            self._keep_running()
            with contextlib.suppress(ApiError):
                if condition():
                    return
            for service in self._services:
                if service.exits > 2:
                    raise BatchmlError(
                        f"{service.log.stem} keeps exiting:\n{log_tail(service.log)}"
                    )
            if time.monotonic() > deadline:
                raise BatchmlError(f"{what} did not start in {_START_SECONDS} s")
        raise BatchmlError("it was stopped while it started")


def _endpoint(port: int | None) -> str | None:
    return f"http://127.0.0.1:{port}" if port else None


def main(home: SandboxHome) -> None:
    request = json.loads(sys.stdin.readline())
    paths = {name: Path(path) for name, path in request["paths"].items()}
    folders = (request[key] and Path(request[key]) for key in ("data", "hub", "aws"))
    supervisor = Supervisor(home, programs := Programs(paths, *folders))

    # The kernel frees the lock however this process ends, so it tells whether the sandbox runs.
    lock = os.open(home.lock, os.O_WRONLY | os.O_CREAT, 0o600)
    fcntl.flock(lock, fcntl.LOCK_EX)
    os.ftruncate(lock, 0)
    os.write(lock, str(os.getpid()).encode())
    shutil.rmtree(home.run, ignore_errors=True)
    home.run.mkdir(mode=0o700)
    home.logs.mkdir()
    os.chdir(home.run)
    starter = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    with (home.logs / "supervisor.log").open("a") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())

    # Bound before the move, these sockets stay in the user's network.
    entrances = [socket.create_server(("127.0.0.1", 0)) for _ in range(2 if programs.aws else 1)]
    port, *others = (entrance.getsockname()[1] for entrance in entrances)
    aws_port = next(iter(others), None)
    # A hub must reach its members' entrances, and each of its programs keeps to loopback.
    private = not programs.hub and enter_private_network()
    for entrance in entrances:
        if private:
            tunnels.forward(entrance, entrance.getsockname()[1])
        else:
            entrance.close()

    def follow_starter() -> None:
        if os.read(sys.stdin.fileno(), 16) != b"detach\n":
            supervisor.request_stop()

    threading.Thread(target=follow_starter, daemon=True).start()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: supervisor.request_stop())
    try:
        supervisor.start(port, aws_port)
        about = {"privateNetwork": private, "isKarmada": bool(programs.hub)}
        home.ready.write_text(json.dumps(about | {"aws": _endpoint(aws_port)}))
        print(json.dumps({}), file=starter, flush=True)
        supervisor.serve()
    except BatchmlError as error:
        print(json.dumps({"error": str(error)}), file=starter, flush=True)
    finally:
        supervisor.stop()


if __name__ == "__main__":
    main(SandboxHome(Path(sys.argv[1])))
