"""What a stack must do without, since the sandbox runs pinned programs and pulls no image."""

from typing import Any

from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.integrations.kinds.kubeflow.release import TRAINING_RELEASE
from pulumi_batchml.spec.controllers import OperatorSpec


def without_images(target: str, values: Any) -> Any:
    """The override without a chart's images, by which the sandbox knows each controller."""
    if not (target.startswith("Release/") and isinstance(values, dict)):
        return values
    kept = (key for key in values if "image" not in str(key).lower())
    return {key: without_images(target, values[key]) for key in kept}


def at_pinned_release(operator: OperatorSpec) -> Manifest:
    """Its config. The sandbox brings the charts, so only the training operator keeps a source."""
    dropped = {"version", "jobsetVersion", "image"}
    if operator.name != "training" or operator.version not in (None, TRAINING_RELEASE.version):
        dropped.add("source")
    return {key: value for key, value in operator.as_config().items() if key not in dropped}
