"""The training operator and its jobs in the sandbox."""

from pathlib import Path
from typing import ClassVar

from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.integrations.kinds.kubeflow import operator
from pulumi_batchml.integrations.kinds.kubeflow.release import TRAINING_RELEASE
from pulumi_batchml.plan.render.releases import load_release
from pulumi_batchml.sandbox import go_build
from pulumi_batchml.sandbox.controllers import Container, LocalController, Recipe
from pulumi_batchml.sandbox.processes import free_port
from pulumi_batchml.sandbox.traits import KindTraits

_PROGRAM = "training-operator"
_PACKAGES = {_PROGRAM: "github.com/kubeflow/training-operator/cmd/training-operator.v1"}
# As the image does, it gives an MPIJob's launcher kubectl, and waits for the workers.
_DELIVER_KUBECTL = """
cp "$0" "$TARGET_DIR/kubectl" || exit
while read -r host _; do
  until [ "$host" = "$HOSTNAME" ] || "$0" exec "$host" -- true 2>/dev/null; do sleep 0.5; done
done < /etc/mpi/hostfile
"""


class LocalTrainingOperator(LocalController):
    release = TRAINING_RELEASE
    packages = _PACKAGES
    has_chart = False

    def recipe(self, container: Container) -> Recipe | None:
        if container.image[1] != _PROGRAM:
            return None
        webhook, health = free_port(), free_port()
        tail = (
            f"--kubeconfig={container.kubeconfig}",
            "--metrics-bind-address=0",
            f"--health-probe-bind-address=127.0.0.1:{health}",
            f"--webhook-server-port={webhook}",
        )
        ports = {operator.WEBHOOK_PORT: webhook, operator.HEALTH_PORT: health}
        env = own_certificates(container.folder)
        return Recipe((container.programs[_PROGRAM],), tail, ports, env)

    def entry_point(self, container: Manifest, kubectl: str) -> list[str] | None:
        is_delivery = container["name"] == "kubectl-delivery"
        return ["/bin/sh", "-c", _DELIVER_KUBECTL, kubectl] if is_delivery else None

    def copy_data(self, charts: Path) -> None:
        """Its manifests go to the cache of releases, where a stack finds them."""
        release = operator.RELEASE
        load_release(release, str(go_build.download(release.go_module)), Path())


class KubeflowTraits(KindTraits):
    group = "kubeflow.org"
    role_label = "training.kubeflow.org/replica-type"
    awaited_roles: ClassVar = {"init-pytorch": "master", "kubectl-delivery": "worker"}


def own_certificates(folder: Path) -> dict[str, str]:
    """The environment in which an operator serves the pair below its pod's folder."""
    # Some wait for this fixed path to exist, and then serve the pair below TMPDIR. An empty file
    # there lets each sandbox keep its own key.
    marker = Path(operator.CERTIFICATE_FOLDER, "tls.crt")
    if not marker.exists():
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()
    return {"TMPDIR": str(folder / "tmp")}


PROVIDES = (LocalTrainingOperator(), KubeflowTraits())
