"""A Plan whose charts and images come from the user's registry."""

import re
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

from pulumi_batchml.core.kube.objects import Manifest, merge_patch
from pulumi_batchml.core.model.plan import Chart, Item, Part, Plan
from pulumi_batchml.plan.render.operators import template_kinds
from pulumi_batchml.spec.mirror import MirrorSpec

# An operator's flag for the image of a container that it adds to jobs.
_IMAGE_FLAG = re.compile(r"(--[a-z-]+-image=)(.+)")


def mirrored(plan: Plan, mirror: MirrorSpec | None, own_images: Collection[str] = ()) -> Plan:
    """`own_images` are those that the user named, which stay, as do charts with a `source`."""
    if mirror is None:
        return plan

    def moved(image: str) -> str:
        return image if image in own_images else f"{mirror.images}/{full_name(image)}"

    def change(item: Item) -> Item:
        if isinstance(item, Chart):
            return _chart(item, mirror)
        return with_images(item, moved) if isinstance(item, dict) and mirror.images else item

    return plan.changed(change)


def mirrored_part(part: Part, mirror: MirrorSpec | None, own_images: Collection[str] = ()) -> Part:
    return mirrored(Plan((part,)), mirror, own_images).parts[0]


def full_name(image: str) -> str:
    """As a container runtime completes it."""
    first, slash, _ = image.partition("/")
    if slash and (first == "localhost" or "." in first or ":" in first):
        return image
    return f"docker.io/{image}" if slash else f"docker.io/library/{image}"


def kinds_with_pods() -> list[str]:
    return ["Deployment", *template_kinds()]


def with_images(obj: Manifest, change: Callable[[str], str]) -> Manifest:
    """The object with each image that it runs, or has an operator run, replaced."""

    def walk(value: Any, key: str) -> Any:
        if isinstance(value, dict):
            return {inner: walk(item, inner) for inner, item in value.items()}
        if isinstance(value, list | tuple):
            return [walk(item, key) for item in value]
        if isinstance(value, str) and key == "image":
            return change(value)
        if isinstance(value, str) and key == "args" and (flag := _IMAGE_FLAG.fullmatch(value)):
            return flag[1] + change(flag[2])
        return value

    return obj | {"spec": walk(obj["spec"], "spec")} if obj["kind"] in kinds_with_pods() else obj


def _chart(chart: Chart, mirror: MirrorSpec) -> Chart:
    if mirror.images:
        for image in chart.images:
            chart = replace(
                chart, values=merge_patch(chart.values, image.values_below(mirror.images))
            )
    if mirror.charts is None or chart.has_own_source:
        return chart
    if mirror.charts.startswith("oci://"):
        return replace(chart, chart=f"{mirror.charts}/{chart.name}", repository=None)
    return replace(chart, chart=chart.name, repository=mirror.charts)
