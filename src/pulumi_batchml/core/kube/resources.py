"""Sets of resources, and the size of a pod."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from pulumi_batchml.core.kube.quantity import GIB, MIB, UNIT, format_quantity, parse_quantity

CPU = "cpu"
MEMORY = "memory"
STORAGE = "ephemeral-storage"
PODS = "pods"
HUGEPAGES = "hugepages-"
GPU = "nvidia.com/gpu"
EFA = "vpc.amazonaws.com/efa"
NEURON = "aws.amazon.com/neuron"
NEURON_CORE = "aws.amazon.com/neuroncore"

ACCELERATORS = (GPU, NEURON)
"""Whole devices, of which a pool has one make. In names, `gpus` are devices of any of them."""
COUNTED_AS = {
    **{name: name for name in ACCELERATORS},
    NEURON_CORE: NEURON,
    "aws.amazon.com/neurondevice": NEURON,
}
"""Each name by which pods ask for an accelerator, and the one that our pools offer and count."""

_NOUNS = {
    GPU: "GPU",
    NEURON: "Neuron device",
    NEURON_CORE: "NeuronCore",
    CPU: "CPU",
    PODS: "pod",
    "nodes": "node",
}

Resources = Mapping[str, int]
"""Thousandths of each resource, by name."""


def parse_resources(quantities: Mapping[str, object] | None) -> dict[str, int]:
    return {
        k: parse_quantity(value) for k, value in (quantities or {}).items() if value is not None
    }


def format_resources(resources: Resources) -> dict[str, str]:
    return {name: format_quantity(amount) for name, amount in resources.items()}


def total(parts: Iterable[Resources]) -> dict[str, int]:
    result: dict[str, int] = {}
    for part in parts:
        if not result:
            result.update(part)
            continue
        for name, amount in part.items():
            result[name] = result.get(name, 0) + amount
    return result


def largest(parts: Iterable[Resources]) -> dict[str, int]:
    result: dict[str, int] = {}
    for part in parts:
        for name, amount in part.items():
            if amount >= result.get(name, 0):
                result[name] = amount
    return result


def times(resources: Resources, count: int) -> dict[str, int]:
    return {name: amount * count for name, amount in resources.items()}


def less(resources: Resources, taken: Resources) -> dict[str, int]:
    """What is left of `resources`, never below zero."""
    return {name: max(amount - taken.get(name, 0), 0) for name, amount in resources.items()}


def exceeded(wanted: Resources, offered: Resources) -> list[str]:
    """The resources of which more is wanted than offered, GPUs first."""
    names = [name for name, amount in wanted.items() if amount > offered.get(name, 0)]
    return sorted(names, key=lambda name: name not in ACCELERATORS) if names else names


def is_device(name: str) -> bool:
    """Whether only special nodes have the resource."""
    return "/" in name


def is_exact(name: str) -> bool:
    """Whether a request for it must equal its limit."""
    return (is_device(name) and "kubernetes.io/" not in name) or name.startswith(HUGEPAGES)


def accelerator_in(resources: Resources) -> str | None:
    """The make that a pod asks for, under any of its names, or that a node offers."""
    return next((whole for name, whole in COUNTED_AS.items() if resources.get(name)), None)


def main_resource(resources: Resources) -> str:
    """The one in which shares of such nodes are measured."""
    return accelerator_in(resources) or CPU


def gpus_in(resources: Resources) -> int:
    """Whole devices, in thousandths."""
    return sum(resources.get(name, 0) for name in ACCELERATORS)


def container_requests(container: Mapping[str, Any]) -> dict[str, int]:
    """Requests as the API server defaults them: a limit fills a missing request."""
    resources = container.get("resources") or {}
    requests, limits = resources.get("requests"), resources.get("limits")
    parsed = parse_resources(requests)
    return parse_resources(limits) | parsed if limits and limits != requests else parsed


def scale_resource(resources: dict[str, Any], name: str, new: int, old: int) -> None:
    """Scales a container's request, and its limit unless that is only a cap above the request."""
    sections = [resources.get(key) for key in ("requests", "limits")]
    asking = [one for one in sections if isinstance(one, dict) and one.get(name) is not None]
    amounts = [parse_quantity(one[name]) for one in asking]
    step = 1 if name == CPU else UNIT if is_device(name) else MIB
    for section, amount in zip(asking, amounts, strict=True):
        if new == 0:
            del section[name]
        elif amount == amounts[0]:
            section[name] = format_quantity(max(amount * new // old // step, 1) * step)


def pod_requests(pod_spec: Mapping[str, Any]) -> dict[str, int]:
    """What a scheduler sets aside for the pod."""
    requests = _at_peak(pod_spec, container_requests)
    if pod_level := pod_spec.get("resources"):
        requests = parse_resources(pod_level.get("limits")) | requests
        requests |= parse_resources(pod_level.get("requests"))
    if overhead := pod_spec.get("overhead"):
        requests = total([requests, parse_resources(overhead)])
    return requests if all(requests.values()) else {k: n for k, n in requests.items() if n}


def pod_amounts(pod_spec: Mapping[str, Any], section: str) -> dict[str, int]:
    """Its `requests` or `limits` as admission adds them up: only what is written, even a zero."""

    def written(holder: Mapping[str, Any]) -> dict[str, int]:
        return parse_resources((holder.get("resources") or {}).get(section))

    return _at_peak(pod_spec, written) | written(pod_spec)


def _at_peak(
    pod_spec: Mapping[str, Any], size: Callable[[Mapping[str, Any]], dict[str, int]]
) -> dict[str, int]:
    containers = pod_spec.get("containers") or []
    running = size(containers[0]) if len(containers) == 1 else total(map(size, containers))
    if not (initial := pod_spec.get("initContainers")):
        return running
    sidecars: Resources = {}
    peaks = []
    for container in initial:
        peaks.append(total([sidecars, size(container)]))
        if container.get("restartPolicy") == "Always":
            sidecars = peaks[-1]
    return largest([total([sidecars, running]), *peaks])


def passed(wanted: Resources, bounds: Resources) -> list[str]:
    """As `exceeded`, where a resource that has no bound is unlimited."""
    return [name for name in exceeded(wanted, bounds) if name in bounds]


def noun_for(name: str) -> str:
    """What people call one."""
    return _NOUNS.get(name, name)


def describe(name: str, amount: int) -> str:
    """An amount as people say it: 8 GPUs, 1.5 CPUs, 64Gi of memory."""
    if name in (MEMORY, STORAGE) or name.startswith(HUGEPAGES):
        scale, suffix = (GIB, "Gi") if amount >= GIB else (MIB, "Mi")
        return f"{round(amount / scale, 2):.12g}{suffix} of {name}"
    number = f"{amount / UNIT:.12g}"
    noun = _NOUNS.get(name)
    return f"{number} {noun}{'' if amount == UNIT else 's'}" if noun else f"{number} {name}"
