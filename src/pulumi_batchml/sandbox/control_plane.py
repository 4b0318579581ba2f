"""etcd and Kubernetes' own three programs, with default APIs and gates, as EKS has them."""

import base64
import json
import secrets
from collections.abc import Sequence
from pathlib import Path

from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.plan.guard.certificate import self_signed
from pulumi_batchml.sandbox.processes import Service, free_port
from pulumi_batchml.sandbox.programs import Programs

SERVICE_RANGE = "127.2.0.0/16"
SERVICES_SOCKET = "services.sock"
"""Relative to the run folder, since a socket's path is limited to 107 bytes."""

# Left out: all that needs real nodes, and the endpoints, which cannot hold loopback addresses.
_CONTROLLERS = (
    "clusterrole-aggregation",
    "cronjob",
    "daemonset",
    "deployment",
    "disruption",
    "garbage-collector",
    "job",
    "namespace",
    "persistentvolume-binder",
    "persistentvolume-protection",
    "persistentvolumeclaim-protection",
    "pod-garbage-collector",
    "replicaset",
    "resourcequota",
    "serviceaccount",
    "serviceaccount-token",
    "statefulset",
)


class ControlPlane:
    """Writes their keys and config, and describes each as a Service."""

    def __init__(self, home: SandboxHome, programs: Programs, port: int) -> None:
        self._home, self._programs, self._port = home, programs, port
        self.etcd_port = free_port()
        self.etcd = f"http://127.0.0.1:{self.etcd_port}"
        self._serving = self_signed("127.0.0.1")
        token = secrets.token_urlsafe()
        egress = {
            "proxyProtocol": "HTTPConnect",
            "transport": {"uds": {"udsName": SERVICES_SOCKET}},
        }
        files = {
            "serving.crt": self._serving.certificate,
            "serving.key": self._serving.key,
            "accounts.key": self_signed("service-accounts").key,
            "tokens.csv": f"{token},admin,admin,system:masters\n",
            "egress.json": json.dumps(
                {
                    "apiVersion": "apiserver.k8s.io/v1beta1",
                    "kind": "EgressSelectorConfiguration",
                    "egressSelections": [{"name": "cluster", "connection": egress}],
                }
            ),
        }
        for name, text in files.items():
            (home.run / name).write_text(text)
        self.write_kubeconfig(home.kubeconfig, token)

    def write_account(self, folder: Path, token: str) -> None:
        """A pod's login: as a kubelet mounts it, and as a kubeconfig."""
        (folder / "token").write_text(token)
        (folder / "ca.crt").write_text(self._serving.certificate)
        self.write_kubeconfig(folder / "kubeconfig", token)

    def write_kubeconfig(self, path: Path, token: str) -> None:
        name = "batchml-sandbox"
        cluster = {
            "server": f"https://127.0.0.1:{self._port}",
            "certificate-authority-data": base64.b64encode(
                self._serving.certificate.encode()
            ).decode(),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "current-context": name,
        }
        path.touch(mode=0o600)
        path.write_text(json.dumps(config))

    def service(self, program: str, *arguments: str, env: dict[str, str] | None = None) -> Service:
        log = self._home.logs / f"{program}.log"
        return Service([self._programs.paths[program], *arguments], self._home.run, log, env)

    def storage_and_api(
        self, flags: Sequence[str] = ("--egress-selector-config-file=egress.json",)
    ) -> list[Service]:
        peer = f"http://127.0.0.1:{free_port()}"
        etcd = self.service(
            "etcd",
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            f"--listen-client-urls={self.etcd}",
            f"--advertise-client-urls={self.etcd}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--heartbeat-interval=20",
            "--election-timeout=100",
        )
        api_server = self.service(
            "kube-apiserver",
            f"--etcd-servers={self.etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={self._port}",
            "--tls-cert-file=serving.crt",
            "--tls-private-key-file=serving.key",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            f"--service-cluster-ip-range={SERVICE_RANGE}",
            *flags,
            "--allow-privileged",
            "--request-timeout=3m",
            # No node lifecycle controller runs to lift the taint.
            "--disable-admission-plugins=TaintNodesByCondition",
            # etcd 3.4.16 cannot serve it, and kwok's watches would fail.
            "--feature-gates=WatchList=false",
        )
        return [etcd, api_server]

    def controllers(self, names: Sequence[str] = _CONTROLLERS) -> list[Service]:
        """The controller manager, then the scheduler."""
        common = (
            f"--kubeconfig={self._home.kubeconfig}",
            "--leader-elect=false",
            "--secure-port=0",
        )
        manager = self.service(
            "kube-controller-manager",
            *common,
            "--use-service-account-credentials",
            "--service-account-private-key-file=accounts.key",
            "--root-ca-file=serving.crt",
            "--kube-api-qps=200",
            "--resource-quota-sync-period=5s",
            "--kube-api-burst=400",
            f"--controllers={','.join(f'{name}-controller' for name in names)}",
        )
        return [manager, self.service("kube-scheduler", *common)]
