"""How a controller's container becomes a local process.

The container's own arguments are kept. Those added here come last, and only move its ports and
files, or spare it an election or a wait.
"""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.integrations.kinds.kubeflow import operator as training_operator
from pulumi_batchml.plan.guard import deployment as guard
from pulumi_batchml.plan.guard import reconciler
from pulumi_batchml.plan.render import karpenter
from pulumi_batchml.sandbox.aws import account
from pulumi_batchml.sandbox.processes import free_port
from pulumi_batchml.sandbox.programs import Programs

RECONCILER_SECONDS = 2

_NO_EXTRA_PORTS = ("--enable-healthz=false", "--enable-metrics=false")


@dataclass(frozen=True)
class Recipe:
    """`head` stands for the image's entry point, and `tail` follows the container's arguments."""

    head: tuple[str | Path, ...]
    tail: tuple[str, ...] = ()
    ports: Mapping[int, int] = field(default_factory=dict)
    """Local ports by the container's."""
    env: Mapping[str, str] = field(default_factory=dict)
    config: Manifest = field(default_factory=dict)
    """A merge patch for the YAML file that it mounts, where it has no flags for these."""
    drains: bool = False
    """Whether it finishes its requests when its pod is deleted. The others are killed."""


@dataclass(frozen=True)
class Surroundings:
    """What the sandbox has for its controllers."""

    programs: Programs
    ray_dashboard: str
    """The address of a proxy that answers for every Ray head."""
    spark_home: Path
    api_port: str
    aws_endpoint: str = ""


def recipe_for(container: Manifest, around: Surroundings, folder: Path) -> Recipe | None:
    """None for a container that the sandbox has no program for. Volumes are below `folder`."""
    command, programs = container.get("command") or [], around.programs
    if guard.SCRIPT in command:
        port = free_port()
        ports = {_flag(container, "--port"): port}
        listening = ("--address=127.0.0.1", f"--port={port}")
        return Recipe((sys.executable, *command[1:]), listening, ports, drains=True)
    if reconciler.PROGRAM in command:
        flags: tuple[str, ...] = (f"--account={folder}", f"--interval={RECONCILER_SECONDS}")
        server = {
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT": around.api_port,
        }
        return Recipe((sys.executable, *command[1:]), flags, env=server)

    *_, owner, name = f"/{container['image']}".partition("@")[0].split("/")
    name = name.partition(":")[0]
    kubeconfig = f"--kubeconfig={folder / 'kubeconfig'}"
    login = {"KUBECONFIG": str(folder / "kubeconfig")}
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
        case "yunikorn":  # It has no flags, and always listens on this port.
            return Recipe((programs.paths["yunikorn-scheduler"],), (), {9080: 9080}, login)
        case "operator" if owner == "kuberay":
            health = free_port()
            flags = (
                "--enable-leader-election=false",
                "--metrics-addr=0",
                f"--health-probe-bind-address=127.0.0.1:{health}",
            )
            env = login | {"HTTP_PROXY": around.ray_dashboard}
            return Recipe((programs.paths["kuberay-operator"],), flags, {8082: health}, env)
        case "controller" if owner == "spark-operator":
            return _spark_operator(container, around, login, folder)
        case "controller" if owner == "karpenter" and around.aws_endpoint:
            return _karpenter(programs.paths["karpenter"], login, around.aws_endpoint)
        case "kube-scheduler" if owner == "scheduler-plugins":
            port = free_port()
            # With a file of settings it ignores --kubeconfig.
            config = {"clientConnection": {"kubeconfig": login["KUBECONFIG"]}}
            flags = ("--bind-address=127.0.0.1", f"--secure-port={port}")
            program = programs.paths["scheduler-plugins-scheduler"]
            return Recipe((program,), flags, {10259: port}, config=config)
        case "controller" if owner == "scheduler-plugins":
            flags = ("--metricsAddr=0", "--probeAddr=0")
            return Recipe((programs.paths["scheduler-plugins-controller"],), flags, env=login)
        case "trainer-controller-manager" | "jobset":
            return _from_config_file(programs.paths[name], login, folder)
    return None


def _karpenter(program: Path, login: Mapping[str, str], endpoint: str) -> Recipe:
    health = free_port()
    env = {
        **login,
        **account.client_settings(endpoint, account.CONTROLLER_KEY),
        "METRICS_PORT": str(free_port()),
        "HEALTH_PROBE_PORT": str(health),
        "LEADER_ELECTION_NAMESPACE": karpenter.NAMESPACE,
        # So that it chooses images for the stack's Kubernetes, and not for the sandbox's.
        "EKS_CONTROL_PLANE": "true",
    }
    return Recipe((program,), (), {8081: health}, env, drains=True)


def _from_config_file(program: Path, login: Mapping[str, str], folder: Path) -> Recipe:
    webhook, health = free_port(), free_port()
    config = {
        "health": {"healthProbeBindAddress": f"127.0.0.1:{health}"},
        "metrics": {"bindAddress": "0"},
        "webhook": {"host": "127.0.0.1", "port": webhook},
        "leaderElection": {"leaderElect": False},
    }
    env = {**login, **_own_certificates(folder)}
    return Recipe((program,), (), {9443: webhook, 8081: health}, env, config)


def _own_certificates(folder: Path) -> dict[str, str]:
    # Some wait for this fixed path to exist, and then serve the pair below TMPDIR. An empty file
    # there lets each sandbox keep its own key.
    marker = Path(training_operator.CERTIFICATE_FOLDER, "tls.crt")
    if not marker.exists():
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()
    return {"TMPDIR": str(folder / "tmp")}


def _spark_operator(
    container: Manifest, around: Surroundings, login: Mapping[str, str], folder: Path
) -> Recipe:
    ports = {8081: free_port()}
    tail = ["--metrics-bind-address=0", f"--health-probe-bind-address=127.0.0.1:{ports[8081]}"]
    if "webhook" in container["args"]:
        ports[_flag(container, "--webhook-port")] = port = free_port()
        tail += [f"--webhook-port={port}", f"--webhook-cert-dir={folder}"]
    # It only passes this address on to spark-submit.
    master = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": "443"}
    env = {**login, **master, "SPARK_HOME": str(around.spark_home)}
    return Recipe((around.programs.paths["spark-operator"],), tuple(tail), ports, env)


def _training_operator(program: Path, kubeconfig: str, folder: Path) -> Recipe:
    webhook, health = free_port(), free_port()
    tail = (
        kubeconfig,
        "--metrics-bind-address=0",
        f"--health-probe-bind-address=127.0.0.1:{health}",
        f"--webhook-server-port={webhook}",
    )
    ports = {training_operator.WEBHOOK_PORT: webhook, training_operator.HEALTH_PORT: health}
    return Recipe((program,), tail, ports, _own_certificates(folder))


def _flag(container: Manifest, flag: str) -> int:
    values = (word.removeprefix(f"{flag}=") for word in container["args"] if word.startswith(flag))
    return int(next(values))
