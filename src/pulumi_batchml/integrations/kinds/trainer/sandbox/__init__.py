"""Trainer in the sandbox, and JobSet, which is installed with it."""

from pathlib import Path

from pulumi_batchml.integrations.kinds.jobset.release import JOBSET_RELEASE
from pulumi_batchml.integrations.kinds.kubeflow.operator import CERTIFICATE_FOLDER
from pulumi_batchml.integrations.kinds.kubeflow.sandbox import own_certificates
from pulumi_batchml.integrations.kinds.trainer.release import TRAINER_RELEASE
from pulumi_batchml.sandbox import go_build
from pulumi_batchml.sandbox.controllers import Container, LocalController, Recipe
from pulumi_batchml.sandbox.extras import Extra, chart_in
from pulumi_batchml.sandbox.processes import free_port
from pulumi_batchml.sandbox.traits import KindTraits

_TRAINER = "github.com/kubeflow/trainer/v2"
_JOBSET = "sigs.k8s.io/jobset"
_SOURCE = Path(__file__).with_name("trainer")


def _build_trainer(target: Path) -> None:
    # It has no setting for this folder. A relative one lets each sandbox keep its own key.
    folder = f"{_TRAINER}/pkg/util/cert.certDir={CERTIFICATE_FOLDER.lstrip('/')}"
    go_build.build_one(_SOURCE, f"{_TRAINER}/cmd/trainer-controller-manager", target, folder)


class LocalTrainer(LocalController):
    release = TRAINER_RELEASE
    extras = (
        Extra(
            "trainer-controller-manager",
            "kubeflow-trainer",
            _SOURCE,
            _build_trainer,
            chart_in(f"{_TRAINER}@v{TRAINER_RELEASE.version}", "kubeflow-trainer"),
        ),
        Extra(
            "jobset",
            "jobset",
            _SOURCE,
            lambda target: go_build.build_one(_SOURCE, _JOBSET, target),
            chart_in(f"{_JOBSET}@v{JOBSET_RELEASE.version}", "jobset"),
        ),
    )

    def recipe(self, container: Container) -> Recipe | None:
        """Both take their ports from a file."""
        if (name := container.image[1]) not in (one.program for one in self.extras):
            return None
        webhook, health = free_port(), free_port()
        config = {
            "health": {"healthProbeBindAddress": f"127.0.0.1:{health}"},
            "metrics": {"bindAddress": "0"},
            "webhook": {"host": "127.0.0.1", "port": webhook},
            "leaderElection": {"leaderElect": False},
        }
        env = {"KUBECONFIG": container.kubeconfig, **own_certificates(container.folder)}
        return Recipe((container.programs[name],), (), {9443: webhook, 8081: health}, env, config)


class TrainerTraits(KindTraits):
    group = "trainer.kubeflow.org"
    makes = (("jobset.x-k8s.io/v1alpha2", "JobSet"),)


PROVIDES = (LocalTrainer(), TrainerTraits())
