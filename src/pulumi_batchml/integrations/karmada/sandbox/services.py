"""Karmada's programs around an API server, with the gates that its chart would be given."""

import base64
from pathlib import Path

from pulumi_batchml.core.kube.api import KubeApi
from pulumi_batchml.core.kube.documents import parse_trusted
from pulumi_batchml.core.kube.objects import manifest
from pulumi_batchml.integrations.karmada.chart import NAMESPACE, gate_flag
from pulumi_batchml.integrations.karmada.sandbox import programs
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.plan.guard.certificate import self_signed
from pulumi_batchml.sandbox.control_plane import ControlPlane
from pulumi_batchml.sandbox.processes import Service, free_port

CLUSTER = ("cluster.karmada.io/v1alpha1", "Cluster")
CONTROLLERS = ("garbage-collector", "namespace")
"""Of Kubernetes' own. With those for workloads, jobs would run here."""
API_FLAGS = (
    "--proxy-client-cert-file=proxy/tls.crt",
    "--proxy-client-key-file=proxy/tls.key",
    "--requestheader-client-ca-file=proxy/tls.crt",
    "--requestheader-username-headers=X-Remote-User",
    "--requestheader-group-headers=X-Remote-Group",
    "--requestheader-extra-headers-prefix=X-Remote-Extra-",
)

_WEBHOOK_URL = f"https://karmada-webhook.{NAMESPACE}.svc:443"
_NO_EXTRA_PORTS = ("--metrics-bind-address=0", "--health-probe-bind-address=0")


class Karmada:
    """Writes their keys, registers them with the API server, and describes each as a Service."""

    def __init__(self, home: SandboxHome, control_plane: ControlPlane, data: Path) -> None:
        self._home, self._control_plane, self._data = home, control_plane, data
        self._login = f"--kubeconfig={home.kubeconfig}"
        self._pair("proxy", "front-proxy")

    def servers(self, api: KubeApi) -> list[Service]:
        """Those that the API server calls."""
        api.create(manifest("v1", "Namespace", NAMESPACE))
        for file in sorted((self._data / "crds").rglob("*.yaml")):
            for crd in parse_trusted(file.read_bytes()):
                api.create(crd)
        return [self._aggregated_api(api), self._webhook(api)]

    def controllers(self) -> list[Service]:
        common = (self._login, "--leader-elect=false", *_NO_EXTRA_PORTS)
        return [
            self._control_plane.service(programs.MANAGER, *common, gate_flag("controllerManager")),
            self._control_plane.service(programs.SCHEDULER, *common, gate_flag("scheduler")),
        ]

    def _aggregated_api(self, api: KubeApi) -> Service:
        name, port = programs.AGGREGATED_API, free_port()
        authority = self._pair(name, f"{name}.{NAMESPACE}.svc")
        local = {"type": "ExternalName", "externalName": "localhost"}
        api.create(manifest("v1", "Service", name, namespace=NAMESPACE, spec=local))
        group, _, version = CLUSTER[0].partition("/")
        spec = {
            "group": group,
            "version": version,
            "groupPriorityMinimum": 2000,
            "versionPriority": 10,
            "caBundle": authority,
            "service": {"namespace": NAMESPACE, "name": name, "port": port},
        }
        api.create(
            manifest("apiregistration.k8s.io/v1", "APIService", f"{version}.{group}", spec=spec)
        )
        return self._control_plane.service(
            name,
            self._login,
            f"--authentication-kubeconfig={self._home.kubeconfig}",
            f"--authorization-kubeconfig={self._home.kubeconfig}",
            f"--etcd-servers={self._control_plane.etcd}",
            "--bind-address=127.0.0.1",
            f"--secure-port={port}",
            f"--tls-cert-file={name}/tls.crt",
            f"--tls-private-key-file={name}/tls.key",
        )

    def _webhook(self, api: KubeApi) -> Service:
        name, port = programs.WEBHOOK, free_port()
        (file,) = (self._data / "webhooks").iterdir()
        text = file.read_text().replace(_WEBHOOK_URL, f"https://127.0.0.1:{port}")
        text = text.replace("{{caBundle}}", self._pair(name, "127.0.0.1"))
        for configuration in parse_trusted(text.encode()):
            for webhook in configuration["webhooks"]:
                webhook["timeoutSeconds"] = 30  # Here it shares its processor with three clusters.
            api.create(configuration)
        return self._control_plane.service(
            name,
            self._login,
            "--bind-address=127.0.0.1",
            f"--secure-port={port}",
            f"--cert-dir={name}",
            *_NO_EXTRA_PORTS,
            gate_flag("webhook"),
        )

    def _pair(self, folder: str, host: str) -> str:
        """Writes a new one, and returns its certificate as a caBundle."""
        pair = self_signed(host)
        (target := self._home.run / folder).mkdir()
        (target / "tls.crt").write_text(pair.certificate)
        (target / "tls.key").write_text(pair.key)
        return base64.b64encode(pair.certificate.encode()).decode()


def is_serving(api: KubeApi) -> bool:
    """Raises ApiError until both of the servers answer."""
    api.list(*CLUSTER)
    spec = {"resourceSelectors": [{"apiVersion": "v1", "kind": "ConfigMap"}]}
    probe = manifest(
        "policy.karmada.io/v1alpha1", "PropagationPolicy", "probe", namespace="default", spec=spec
    )
    return bool(api.create(probe, dry_run=True))
