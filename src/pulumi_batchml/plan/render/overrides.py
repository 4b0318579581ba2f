"""The user's patches to derived objects and chart values."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pulumi_batchml.core.kube.objects import dig, merge_patch, reference
from pulumi_batchml.core.model.plan import AwsResource, Chart, Item, Plan, Wait
from pulumi_batchml.errors import suggest
from pulumi_batchml.spec.base import SpecError

_IDENTITY = (("apiVersion",), ("kind",), ("metadata", "name"), ("metadata", "namespace"))


def apply_overrides(plan: Plan, overrides: Mapping[str, Mapping[str, Any]]) -> Plan:
    targets = {key for part in plan.parts for item in part.items() for key in _keys(item)}
    for key in overrides:
        if key not in targets:
            cause = "the platform has no such object, release or resource"
            raise SpecError(cause, suggest(key, sorted(targets)), "overrides", key)

    def patched(item: Item) -> Item:
        for key in filter(overrides.__contains__, _keys(item)):
            if isinstance(item, Chart):
                item = replace(item, values=merge_patch(item.values, _patch(overrides[key])))
            elif isinstance(item, AwsResource):
                item = replace(item, inputs=merge_patch(item.inputs, _patch(overrides[key])))
            else:
                before, item = item, merge_patch(item, _patch(overrides[key]))
                if any(dig(item, *path) != dig(before, *path) for path in _IDENTITY):
                    cause = "other objects refer to this one by its kind, name and namespace"
                    raise SpecError(cause, "leave those out of the patch", "overrides", key)
        return item

    return plan.changed(patched)


def _patch(value: Any) -> Any:
    """Some Pulumi versions turn a null in the config into an empty string."""
    if isinstance(value, Mapping):
        return {key: _patch(item) for key, item in value.items()}
    return None if value == "" else value


def _keys(item: Item) -> list[str]:
    """`Kind/name`, and then the narrower `Kind/namespace/name`."""
    if isinstance(item, Chart):
        return [f"Release/{item.release}"]
    if isinstance(item, AwsResource):
        return [f"Aws/{item.name}"]
    if isinstance(item, Wait):
        return []
    namespace, name = dig(item, "metadata", "namespace"), dig(item, "metadata", "name")
    return [reference(item), *([f"{item['kind']}/{namespace}/{name}"] if namespace else [])]
