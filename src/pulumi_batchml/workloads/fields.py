"""Reading a job's fields, with errors that name the key."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from pulumi_batchml.errors import InputError
from pulumi_batchml.kube.objects import KeyPath, Manifest, dig, name_of, spell
from pulumi_batchml.kube.quantity import UNIT, parse_quantity
from pulumi_batchml.kube.resources import GPU
from pulumi_batchml.model.gang import Role
from pulumi_batchml.spec.base import MAX_NAME_LENGTH

MAX_REPLICAS = 100_000

_TYPE_NAMES = {dict: "a mapping", list: "a list", str: "text", int: "a whole number"}

# The parts of a pod template that are read or edited. A list stands for a list of its one item.
_EXPRESSIONS = [{"key": str, "operator": str, "values": list}]
_ALWAYS_NEEDED = ("key",)
_RESOURCES = {"requests": dict, "limits": dict}
_CONTAINERS = [{"resources": _RESOURCES, "ports": [dict]}]
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_TEMPLATE = {
    "metadata": {"labels": dict, "annotations": dict},
    "spec": {
        "containers": _CONTAINERS,
        "initContainers": _CONTAINERS,
        "resources": _RESOURCES,
        "overhead": dict,
        "nodeSelector": dict,
        "priorityClassName": str,
        "schedulerName": str,
        "tolerations": [dict],
        "affinity": {
            "nodeAffinity": {
                _REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": _EXPRESSIONS}]}
            },
            "podAntiAffinity": {
                _REQUIRED: [
                    {"labelSelector": {"matchLabels": dict, "matchExpressions": _EXPRESSIONS}}
                ]
            },
        },
    },
}


class FieldError(InputError):
    """A fault at a path in a job."""

    def __init__(self, path: KeyPath, problem: str) -> None:
        super().__init__(f"{spell(path)}: {problem}")
        self.path = path


def check_shape(job: Manifest, path: KeyPath, shape: Any) -> Any:
    """The value at `path`, which is null or has that shape."""
    value = dig(job, *path)
    expected = shape if isinstance(shape, type) else type(shape)
    if value is None and not (isinstance(path[-1], int) or path[-1] in _ALWAYS_NEEDED):
        return None
    if not isinstance(value, expected) or isinstance(value, bool):
        found = _TYPE_NAMES.get(type(value)) if isinstance(value, dict | list) else repr(value)
        raise FieldError(path, f"must be {_TYPE_NAMES[expected]}, not {found}")
    if isinstance(shape, dict):
        for key, inner in shape.items():
            check_shape(job, (*path, key), inner)
    elif isinstance(shape, list) and isinstance(value, list):
        for index in range(len(value)):
            check_shape(job, (*path, index), shape[0])
    return value


def required(job: Manifest, path: KeyPath, shape: Any) -> Any:
    if not (value := check_shape(job, path, shape)):
        raise FieldError(path, "is missing or empty; check its spelling and indentation")
    return value


def count(job: Manifest, path: KeyPath, default: int) -> int:
    value = check_shape(job, path, int)
    if value is not None and not 0 <= value <= MAX_REPLICAS:
        raise FieldError(path, f"must be from 0 to {MAX_REPLICAS:,}, not {value}")
    return default if value is None else int(value)


def quantities(job: Manifest, path: KeyPath) -> dict[str, int]:
    parsed = {}
    for name, value in (check_shape(job, path, dict) or {}).items():
        try:
            parsed[name] = parse_quantity(value)
        except InputError as error:
            raise FieldError((*path, name), str(error)) from None
    if parsed.get(GPU, 0) % UNIT:
        raise FieldError((*path, GPU), "must be a whole number of GPUs")
    return parsed


def pod_template(job: Manifest, path: KeyPath) -> Manifest:
    template: Manifest = required(job, path, _TEMPLATE)
    required(job, (*path, "spec", "containers"), list)
    quantities(job, (*path, "spec", "overhead"))
    holders: list[KeyPath] = [(*path, "spec")]
    for group in ("containers", "initContainers"):
        holders += [
            (*path, "spec", group, i) for i in range(len(template["spec"].get(group) or ()))
        ]
    for holder in holders:
        requests = quantities(job, (*holder, "resources", "requests"))
        limits = quantities(job, (*holder, "resources", "limits"))
        for name in [name for name in requests if name in limits]:
            if requests[name] > limits[name] or ("/" in name and requests[name] != limits[name]):
                problem = "differs from its limit in a way that Kubernetes refuses; make them equal"
                raise FieldError((*holder, "resources", "requests", name), problem)
    return template


def check_pod_names(job: Manifest, roles: Iterable[Role]) -> None:
    """Peers find each other by DNS names that are made from the job's."""
    name = dig(job, "metadata", "name") or f"{name_of(job)}xxxxx"
    if not re.fullmatch(r"[a-z]([-a-z0-9]*[a-z0-9])?", name):
        problem = (
            "names a Service, so it takes lower-case letters, digits and dashes, a letter first"
        )
        raise FieldError(("metadata", "name"), problem)
    longest = max((f"{name}-{role.name}-{max(role.replicas - 1, 0)}" for role in roles), key=len)
    if (excess := len(longest) - MAX_NAME_LENGTH) > 0:
        problem = f"makes the host name {longest.lower()} too long; shorten it by {excess}"
        raise FieldError(("metadata", "name"), problem)


def spread_minimum(minimum: int, floors: Sequence[int], replicas: Sequence[int]) -> list[int]:
    """How many pods of each role make up a gang's minimum: its floor, then more in order."""
    counts = list(floors)
    for index, available in enumerate(replicas):
        counts[index] += max(min(available - counts[index], minimum - sum(counts)), 0)
    return counts
