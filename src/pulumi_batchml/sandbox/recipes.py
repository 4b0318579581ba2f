"""How a controller's container becomes a local process.

The container's own arguments are kept. Those added here come last, and only move its ports.
"""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pulumi_batchml.guard import deployment as guard
from pulumi_batchml.kube.objects import Manifest
from pulumi_batchml.render import training_operator
from pulumi_batchml.sandbox.processes import free_port
from pulumi_batchml.sandbox.programs import Programs

_NO_EXTRA_PORTS = ("--enable-healthz=false", "--enable-metrics=false")


@dataclass(frozen=True)
class Recipe:
    """`head` stands for the image's entry point, and `tail` follows the container's arguments."""

    head: tuple[str | Path, ...]
    tail: tuple[str, ...] = ()
    ports: Mapping[int, int] = field(default_factory=dict)
    """Local ports by the container's."""
    env: Mapping[str, str] = field(default_factory=dict)


def recipe_for(container: Manifest, programs: Programs, folder: Path) -> Recipe | None:
    """None for a container that the sandbox has no program for. Volumes are below `folder`."""
    command = container.get("command") or []
    if guard.SCRIPT in command:
        port = free_port()
        ports = {_flag(container, "--port"): port}
        return Recipe(
            (sys.executable, *command[1:]), ("--address=127.0.0.1", f"--port={port}"), ports
        )

    name = container["image"].partition("@")[0].rpartition("/")[2].partition(":")[0]
    kubeconfig = f"--kubeconfig={folder / 'kubeconfig'}"
    match name:
        case "vc-scheduler":
            tail = (kubeconfig, *_NO_EXTRA_PORTS, "--cache-dumper=false")
            return Recipe((programs.paths[name],), tail, env={"DEBUG_SOCKET_DIR": "."})
        case "vc-controller-manager":
            return Recipe((programs.paths[name],), (kubeconfig, *_NO_EXTRA_PORTS))
        case "vc-webhook-manager":
            port = free_port()
            tail = (kubeconfig, _NO_EXTRA_PORTS[0], "--listen-address=127.0.0.1", f"--port={port}")
            return Recipe((programs.paths[name],), tail, {_flag(container, "--port"): port})
        case "training-operator":
            return _training_operator(programs.paths[name], kubeconfig, folder)
    return None


def _training_operator(program: Path, kubeconfig: str, folder: Path) -> Recipe:
    # It waits for this fixed path to exist, and then serves the pair below TMPDIR. An empty file
    # there lets each sandbox keep its own key.
    marker = Path(training_operator.CERTIFICATE_FOLDER, "tls.crt")
    if not marker.exists():
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()
    webhook, health = free_port(), free_port()
    tail = (
        kubeconfig,
        "--metrics-bind-address=0",
        f"--health-probe-bind-address=127.0.0.1:{health}",
        f"--webhook-server-port={webhook}",
    )
    ports = {training_operator.WEBHOOK_PORT: webhook, training_operator.HEALTH_PORT: health}
    return Recipe((program,), tail, ports, {"TMPDIR": str(folder / "tmp")})


def _flag(container: Manifest, flag: str) -> int:
    values = (word.removeprefix(f"{flag}=") for word in container["args"] if word.startswith(flag))
    return int(next(values))
