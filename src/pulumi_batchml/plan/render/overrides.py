"""The user's patches to derived objects and chart values."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pulumi_batchml.core.kube.objects import dig, label, merge_patch, reference
from pulumi_batchml.core.kube.placement import ZONE
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.plan import AwsResource, Chart, Item, Plan, Wait
from pulumi_batchml.errors import suggest
from pulumi_batchml.plan.render.pod_patch import as_merge_patch, with_nulls
from pulumi_batchml.spec.base import SpecError
from pulumi_batchml.spec.outputs import holds_output
from pulumi_batchml.spec.placeholders import placeholders_in
from pulumi_batchml.spec.zone_names import in_zone

_IDENTITY = (("apiVersion",), ("kind",), ("metadata", "name"), ("metadata", "namespace"))
# What the rules read of a node class.
_CHECKED = {"alias", "instanceStorePolicy", "kubelet", "networkInterfaces", "volumeSize"}


def apply_overrides(plan: Plan, overrides: Mapping[str, Mapping[str, Any]]) -> Plan:
    targets = {key for part in plan.parts for item in part.items() for key in _keys(item)}
    for key in overrides:
        if key not in targets:
            cause = "the platform has no such object, release or resource"
            raise SpecError(
                cause,
                suggest(key, sorted(one for one in targets if not holds_output(one))),
                "overrides",
                key,
            )

    def patched(item: Item) -> Item:
        for key in filter(overrides.__contains__, _keys(item)):
            if isinstance(item, Chart):
                item = replace(item, values=_patched(item.values, overrides[key], key))
            elif isinstance(item, AwsResource):
                item = replace(item, inputs=_patched(item.inputs, overrides[key], key))
            else:
                before, item = item, _patched(item, overrides[key], key, has_pods=True)
                if any(dig(item, *path) != dig(before, *path) for path in _IDENTITY):
                    cause = "other objects refer to this one by its kind, name and namespace"
                    raise SpecError(cause, "leave those out of the patch", "overrides", key)
        return item

    return plan.changed(patched)


def _patched(target: Any, patch: Mapping[str, Any], key: str, has_pods: bool = False) -> Any:
    path, patch = ("overrides", key), with_nulls(patch)
    for where, _ in placeholders_in(patch):
        if _CHECKED & set(where):
            cause = "is an Output, but the checks need it before anything is deployed"
            raise SpecError(cause, "give a plain value", *path, *where)
        is_section = where[-1] in ("annotations", "labels", "metadata")
        if is_section or isinstance(dig(target, *where), Mapping | list | tuple):
            cause = "is an Output, and would hide a whole section from the checks"
            raise SpecError(cause, "write it out, with Outputs for the ids in it", *path, *where)
    return merge_patch(target, as_merge_patch(target, patch, path) if has_pods else patch)


def _keys(item: Item) -> list[str]:
    """`Kind/name`, and then the narrower `Kind/namespace/name` or `Kind/pool.zone`."""
    if isinstance(item, Chart):
        return [f"Release/{item.release}"]
    if isinstance(item, AwsResource):
        return [f"Aws/{item.name}"]
    if isinstance(item, Wait):
        return []
    namespace, name = dig(item, "metadata", "namespace"), dig(item, "metadata", "name")
    if (pool := label(item, labels.POOL)) and (zone := label(item, ZONE)):
        return [f"{item['kind']}/{pool}", f"{item['kind']}/{in_zone(pool, zone)}"]
    return [reference(item), *([f"{item['kind']}/{namespace}/{name}"] if namespace else [])]
