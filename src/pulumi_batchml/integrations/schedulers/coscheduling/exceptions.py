"""What each operator does for coscheduling."""

from collections.abc import Mapping

from pulumi_batchml.cheap import changed
from pulumi_batchml.core.jobs.family import Pairing, families
from pulumi_batchml.core.model.gang import Gang
from pulumi_batchml.integrations.kinds.kubeflow.read import MPI, TRAINING
from pulumi_batchml.integrations.kinds.ray.read import RAY
from pulumi_batchml.integrations.kinds.spark.read import SPARK
from pulumi_batchml.integrations.kinds.trainer.read import TRAINER
from pulumi_batchml.integrations.schedulers.coscheduling.keys import COSCHEDULING_NAME

_PLUGINS = "scheduler-plugins"


def _is_no_other(name: str) -> bool:
    """Kubeflow's operators take any name that they do not know for one of its installations."""
    return bool(name) and name not in (family.pod_name for family in families())


def _ray(gang: Gang, _: bool) -> Gang:
    """Its group takes no notice of autoscaling."""
    roles = tuple(changed(role, minimum=role.replicas) for role in gang.roles)
    minimum = sum(role.minimum for role in roles if not role.starts_later)
    return changed(gang, roles=roles, minimum=minimum)


_KUBEFLOW = Pairing(COSCHEDULING_NAME, _is_no_other, "always")

PAIRINGS: Mapping[str | None, Pairing] = {
    TRAINING: _KUBEFLOW,
    MPI: _KUBEFLOW,
    RAY: Pairing(_PLUGINS, groups="if-asked", adjust=_ray),
    SPARK: Pairing(COSCHEDULING_NAME, lambda name: _PLUGINS in name, "always"),
    TRAINER: Pairing("coscheduling", groups="always"),
}
