"""What Kueue counts of a job, which is not quite what its pods will request."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pulumi_batchml.check.analysis.limit_ranges import CONTAINER_LISTS, LimitRange
from pulumi_batchml.core.kube.inventory import Inventory
from pulumi_batchml.core.kube.objects import Manifest, without_none
from pulumi_batchml.core.kube.placement import PodSpec
from pulumi_batchml.core.kube.resources import (
    Resources,
    format_resources,
    pod_requests,
)
from pulumi_batchml.core.model.gang import Role

_RUNTIME_CLASS = ("node.k8s.io", "RuntimeClass")


@dataclass(frozen=True, eq=False)
class PodSet:
    """Pods that get their flavors together."""

    role: Role
    count: int
    size: Resources
    """Of one pod. A request for none of something is kept, since that needs a flavor too."""


def size_of(pod: PodSpec, ranges: Sequence[LimitRange], inventory: Inventory) -> Resources:
    filled: Manifest = {
        key: [_with_defaults(one, ranges) for one in pod.get(key) or ()] for key in CONTAINER_LISTS
    }
    named = [name for key in filled for one in filled[key] for name in one["resources"]["requests"]]
    name = pod.get("runtimeClassName")
    if runtime := name and not pod.get("overhead") and inventory.find(_RUNTIME_CLASS, name):
        filled["overhead"] = runtime.at("overhead", "podFixed")
    return dict.fromkeys(named, 0) | pod_requests({**pod, **filled})


def _with_defaults(container: Mapping[str, Any], ranges: Sequence[LimitRange]) -> Manifest:
    """Unlike the API server, it prefers a default request to the container's own limit."""
    written = without_none(container.get("resources") or {})
    requests = dict(written.get("limits") or {})
    for one in reversed(ranges):
        requests |= format_resources(one.default_requests)
    return {**container, "resources": {"requests": requests | (written.get("requests") or {})}}
