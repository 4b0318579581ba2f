"""Reading the fields that all job kinds have."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pulumi_batchml.core.kube.names import Form
from pulumi_batchml.core.kube.objects import MAX_NAME_LENGTH, KeyPath, Manifest, dig, name_of
from pulumi_batchml.core.kube.resources import is_device, pod_requests
from pulumi_batchml.core.kube.shapes import (
    MAX_REPLICAS,
    POD_TEMPLATE,
    FieldError,
    check_shape,
    count,
    count_in_text,
    parse_amounts,
    quantities,
    required,
)
from pulumi_batchml.core.kube.unknown import UndecidedError, attempt, is_unknown
from pulumi_batchml.core.model.gang import Added, Role, with_added

__all__ = [
    "MAX_REPLICAS",
    "FieldError",
    "check_shape",
    "count",
    "count_in_text",
    "quantities",
    "required",
]


def pod_template(job: Manifest, path: KeyPath) -> Manifest:
    template: Manifest = required(job, path, POD_TEMPLATE)
    try:
        if not (template.get("spec") or {}).get("containers"):
            required(template, ("spec", "containers"), list)
        check_resources(template)
    except UndecidedError:
        pass
    except FieldError as error:
        raise FieldError((*path, *error.path), error.problem) from None
    return template


def check_resources(template: Manifest) -> None:
    """What the API server would refuse."""
    pod = template["spec"]
    if "overhead" in pod:
        quantities(template, ("spec", "overhead"))
    holders: list[tuple[KeyPath, Manifest]] = [(("spec",), pod)]
    for group in ("containers", "initContainers"):
        for index, container in enumerate(pod.get(group) or ()):
            holders.append((("spec", group, index), container))
    for path, holder in holders:
        if not (resources := holder.get("resources")):
            continue
        requests = parse_amounts(resources.get("requests"), (*path, "resources", "requests"))
        if resources.get("limits") == resources.get("requests"):
            continue
        limits = parse_amounts(resources.get("limits"), (*path, "resources", "limits"))
        for name, amount in requests.items():
            limit = limits.get(name, amount)
            if amount > limit or (amount != limit and is_device(name)):
                problem = "differs from its limit in a way that Kubernetes refuses; make them equal"
                raise FieldError((*path, "resources", "requests", name), problem)


def size_of(template: Mapping[str, Any], added: Sequence[Added] = ()) -> dict[str, int]:
    """A pod's requests, with the containers that its operator adds."""
    return attempt(lambda: pod_requests(with_added(template["spec"], added)))


def container(name: str, requests: Manifest, limits: Manifest | None = None) -> Manifest:
    """One that an operator writes. Unless they are given, its limits are its requests."""
    return {"name": name, "resources": {"requests": requests, "limits": limits or requests}}


def stored_name(job: Manifest) -> str:
    """With stand-ins for what the API server adds to a generateName."""
    return str(dig(job, "metadata", "name") or f"{name_of(job)[: MAX_NAME_LENGTH - 5]}xxxxx")


def check_pod_names(job: Manifest, roles: Iterable[Role]) -> None:
    """Peers find each other by DNS names that are made from the job's."""
    if not Form.SERVICE.takes(name := stored_name(job)):
        raise FieldError(("metadata", "name"), f"names a Service, so it takes {Form.SERVICE.words}")
    hosts = (f"{name}-{role.name}-{max(role.replicas - 1, 0)}" for role in roles)
    longest = max(hosts, key=len, default=name)
    if (excess := len(longest) - MAX_NAME_LENGTH) > 0:
        problem = f"makes the host name {longest.lower()} too long; shorten it by {excess}"
        raise FieldError(("metadata", "name"), problem)


def spread_minimum(minimum: int, floors: Sequence[int], replicas: Sequence[int]) -> list[int]:
    """How many pods of each role make up a gang's minimum: its floor, then more in order."""

    def spread() -> list[int]:
        counts = list(floors) if minimum >= sum(floors) else [0] * len(replicas)
        for index, available in enumerate(replicas):
            counts[index] += max(min(available - counts[index], minimum - sum(counts)), 0)
        return counts

    counts: Any = attempt(spread)
    return [counts] * len(replicas) if is_unknown(counts) else list(counts)


def spread_over_roles(minimum: int, replicas: Sequence[int]) -> list[int]:
    """Where any pods may make up the minimum: no job runs without its roles of a single pod."""
    singles = [int(not is_unknown(count) and count == 1) for count in replicas]
    return spread_minimum(minimum, singles, replicas)
