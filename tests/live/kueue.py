"""The real Kueue and its webhooks on an API server, with no node, scheduler or operator."""

import base64
import json
from contextlib import ExitStack, contextmanager, suppress

import yaml

from pulumi_batchml.core.kube.api import ApiError, KubeApi
from pulumi_batchml.core.kube.objects import manifest
from pulumi_batchml.integrations.kinds.jobset.release import JOBSET_RELEASE
from pulumi_batchml.integrations.kinds.kubeflow.release import TRAINING_RELEASE
from pulumi_batchml.integrations.kinds.mpi.release import MPI_RELEASE
from pulumi_batchml.integrations.kinds.ray.release import RAY_RELEASE
from pulumi_batchml.integrations.kinds.ray.sandbox import LocalKubeRay
from pulumi_batchml.integrations.kinds.spark.release import SPARK_RELEASE
from pulumi_batchml.integrations.kueue.release import KUEUE_RELEASE
from pulumi_batchml.sandbox import go_build
from pulumi_batchml.sandbox.control_plane import ControlPlane
from pulumi_batchml.sandbox.extras import Extra
from pulumi_batchml.sandbox.processes import Service, free_port, is_listening, log_tail
from pulumi_batchml.sandbox.programs import control_plane_programs
from pulumi_batchml.sandbox.waiting import becomes_true

MODULE = KUEUE_RELEASE.go_module
SOURCE = LocalKubeRay.extras[0].source
PROGRAM = Extra(
    "kueue", None, SOURCE, lambda path: go_build.build_one(SOURCE, f"{MODULE}/cmd/kueue", path)
)
NAMESPACE, SERVICE, SECRET = "kueue-system", "kueue-webhook-service", "kueue-webhook-server-cert"
CRDS = (
    (MODULE, KUEUE_RELEASE, "config/components/crd/bases/*"),
    ("sigs.k8s.io/jobset", JOBSET_RELEASE, "config/components/crd/bases/*"),
    ("github.com/kubeflow/training-operator", TRAINING_RELEASE, "manifests/base/crds/*_[pt][yf]*"),
    ("github.com/kubeflow/mpi-operator", MPI_RELEASE, "manifests/base/*_mpijobs.yaml"),
    ("github.com/kubeflow/spark-operator/v2", SPARK_RELEASE, "config/crd/bases/*_sparkapp*"),
    ("github.com/ray-project/kuberay/ray-operator", RAY_RELEASE, "config/crd/bases/*_ray[cj][lo]*"),
)
CONVERTED = ("LocalQueue", "ClusterQueue", "Workload", "Cohort", "MultiKueueCluster")


def documents(module, release, pattern):
    files = sorted(go_build.download(f"{module}@v{release.version}").glob(pattern))
    assert files, f"{module} has no {pattern}"
    return [one for file in files for one in yaml.load_all(file.read_text(), yaml.CSafeLoader)]


def wait(what, condition, *services):
    def holds():
        for service in services:
            service.keep_running()
        with suppress(ApiError):
            return condition()

    assert becomes_true(holds, 180), f"waited for {what}\n{log_tail(services[-1].log)}"


class KueueCluster:
    """Everything listens on loopback."""

    def __init__(self, home, running):
        self.home, self._webhook_port = home, free_port()
        home.logs.mkdir(parents=True)
        plane = ControlPlane(home, control_plane_programs(), free_port())
        etcd, server = plane.storage_and_api(flags=())
        for service in (etcd, server):
            running.callback(service.stop)
        wait("etcd", lambda: is_listening(plane.etcd_port), etcd)
        self.api = api = KubeApi(home.kubeconfig)
        wait("the API server", lambda: api.get("v1", "Namespace", "kube-system"), server)
        self._install()

    def _install(self):
        loopback = {"type": "ExternalName", "externalName": "127.0.0.1"}
        service = {"name": SERVICE, "namespace": NAMESPACE, "port": self._webhook_port}
        crds = [crd for source in CRDS for crd in documents(*source)]
        for crd in crds:
            if crd["spec"]["names"]["kind"] in CONVERTED:
                client = {"service": service | {"path": "/convert"}}
                webhook = {"clientConfig": client, "conversionReviewVersions": ["v1"]}
                crd["spec"]["conversion"] = {"strategy": "Webhook", "webhook": webhook}
        hooks = documents(MODULE, KUEUE_RELEASE, "config/components/webhook/manifests.yaml")
        for one in hooks:
            one["metadata"]["name"] = f"kueue-{one['metadata']['name']}"
            for hook in one["webhooks"]:
                hook["clientConfig"]["service"] |= service
        for one in (
            manifest("v1", "Namespace", NAMESPACE),
            manifest("v1", "Secret", SECRET, namespace=NAMESPACE),
            manifest("v1", "Service", SERVICE, namespace=NAMESPACE, spec=loopback),
            *crds,
            *hooks,
        ):
            self.api.create(one)

    @contextmanager
    def kueue(self, config):
        folder = self.home.run
        local = {
            "namespace": NAMESPACE,
            "health": {"healthProbeBindAddress": f"127.0.0.1:{free_port()}"},
            "metrics": {"bindAddress": "0"},
            "webhook": {"host": "127.0.0.1", "port": self._webhook_port, "certDir": str(folder)},
            "leaderElection": {"leaderElect": False},
            "featureGates": {"VisibilityOnDemand": False, "SparkApplicationIntegration": True},
        }
        (file := folder / "kueue.json").write_text(json.dumps(config | local))
        login = {"KUBECONFIG": str(self.home.kubeconfig)}
        service = Service(
            [PROGRAM.path, f"--config={file}"], folder, self.home.logs / "kueue.log", login
        )
        try:
            wait("Kueue's certificate", self._mount_certificate, service)
            probe = manifest("kueue.x-k8s.io/v1beta1", "ClusterQueue", "probe", spec={})
            wait("Kueue's webhooks", lambda: self.api.create(probe, dry_run=True), service)
            yield
        finally:
            service.stop()

    def _mount_certificate(self):
        data = self.api.get("v1", "Secret", SECRET, NAMESPACE).get("data") or {}
        for name, content in data.items():
            (self.home.run / name).write_bytes(base64.b64decode(content))
        return data


@contextmanager
def kueue_cluster(home):
    PROGRAM.provide()
    with ExitStack() as running:
        yield KueueCluster(home, running)
