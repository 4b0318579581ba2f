"""What a stack must do without, since the sandbox runs pinned programs and pulls no image."""

from typing import Any

from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.core.release import installations
from pulumi_batchml.sandbox.controllers import local_controllers
from pulumi_batchml.spec.controllers import OperatorSpec


def without_images(target: str, values: Any) -> Any:
    """The override without a chart's images, by which the sandbox knows each controller."""
    if not (target.startswith("Release/") and isinstance(values, dict)):
        return values
    kept = (key for key in values if "image" not in str(key).lower())
    return {key: without_images(target, values[key]) for key in kept}


def brings_chart(operator: OperatorSpec) -> bool:
    controller = local_controllers().get(operator.name)
    return controller is None or controller.has_chart


def at_pinned_release(operator: OperatorSpec) -> Manifest:
    """Its config with no version and no image, and with a source only if that is still of use."""
    config = operator.as_config()
    dropped = {"image", *(key for key in config if key.lower().endswith("version"))}
    is_pinned = operator.version in (None, installations()[operator.name].version)
    if brings_chart(operator) or not is_pinned:
        dropped.add("source")
    return {key: value for key, value in config.items() if key not in dropped}
