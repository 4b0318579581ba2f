"""Volcano in the sandbox."""

from pathlib import Path

from pulumi_batchml.core.kube.api import KubeApi
from pulumi_batchml.core.kube.objects import Manifest, dig, manifest
from pulumi_batchml.integrations.schedulers.volcano.keys import VOLCANO_API
from pulumi_batchml.integrations.schedulers.volcano.release import VOLCANO_RELEASE
from pulumi_batchml.plan.guard.certificate import self_signed
from pulumi_batchml.sandbox import go_build
from pulumi_batchml.sandbox.controllers import Container, LocalController, Recipe
from pulumi_batchml.sandbox.processes import free_port
from pulumi_batchml.sandbox.traits import SchedulerTraits

_MODULE = "volcano.sh/volcano"
_PROGRAMS = ("scheduler", "controller-manager", "webhook-manager")
_NO_METRICS = "--enable-metrics=false"


class LocalVolcano(LocalController):
    release = VOLCANO_RELEASE
    packages = {f"vc-{name}": f"{_MODULE}/cmd/{name}" for name in _PROGRAMS}  # noqa: RUF012

    def recipe(self, container: Container) -> Recipe | None:
        if (name := container.image[1]) not in self.packages:
            return None
        head = (container.programs[name],)
        common = (f"--kubeconfig={container.kubeconfig}", "--enable-healthz=false")
        if name == "vc-scheduler":
            tail = (*common, _NO_METRICS, "--cache-dumper=false")
            return Recipe(head, tail, env={"DEBUG_SOCKET_DIR": "."})
        if name == "vc-controller-manager":
            return Recipe(head, (*common, _NO_METRICS))
        port = free_port()
        tail = (*common, "--listen-address=127.0.0.1", f"--port={port}")
        return Recipe(head, tail, {container.port("--port"): port})

    def copy_data(self, charts: Path) -> None:
        module = go_build.download(f"{_MODULE}@v{self.release.version}")
        go_build.copy_tree(module / "installer/helm/chart/volcano", charts / "volcano")

    def run_hook(self, api: KubeApi, pod: Manifest) -> bool:
        """Makes the webhook's Secret, which the hook would with openssl and kubectl."""
        script, *words = pod["spec"]["containers"][0].get("command") or [""]
        if not script.endswith("gen-admission-secret.sh"):
            return False
        options = dict(zip(words[::2], words[1::2], strict=True))
        namespace, name = options["--namespace"], options["--secret"]
        if api.get("v1", "Secret", name, namespace) is None:
            data = self_signed(f"{options['--service']}.{namespace}.svc").secret_data()
            data["ca.crt"] = data["tls.crt"]
            api.create(manifest("v1", "Secret", name, namespace=namespace, data=data))
        return True


class VolcanoTraits(SchedulerTraits):
    pod_group = (VOLCANO_API, "PodGroup")

    def phase_of(self, group: Manifest) -> str:
        return dig(group, "status", "phase") or "Pending"


PROVIDES = (LocalVolcano(), VolcanoTraits())
