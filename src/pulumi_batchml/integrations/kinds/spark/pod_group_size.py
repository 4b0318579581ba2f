"""The room that the Spark operator asks for in a PodGroup, with its faults.

It reads few of Spark's own properties, and takes Java's sizes for Kubernetes'.
"""

from typing import Any

from pulumi_batchml.core.kube.objects import Manifest, dig
from pulumi_batchml.core.kube.quantity import parse_quantity
from pulumi_batchml.core.kube.resources import CPU, MEMORY, times, total
from pulumi_batchml.errors import InputError
from pulumi_batchml.integrations.kinds.spark.memory import is_true

_DEFAULTS = {"cores": 1, "memory": "1g"}
_CPU_FIELDS = {"driver": ("cores", "coreLimit"), "executor": ("coreRequest", "cores", "coreLimit")}


def group_minimum(job: Manifest) -> dict[str, int]:
    """The PodGroup's minResources, unless the application states them."""
    executors = times(_size(job, "executor"), counted_executors(job))
    return total([_size(job, "driver"), {k: n for k, n in executors.items() if n}])


def defaulted(job: Manifest, role: str, name: str) -> Any:
    """As the operator's webhook leaves it."""
    value = dig(job, "spec", role, name)
    if value is None and dig(job, "spec", "sparkConf", f"spark.{role}.{name}") is None:
        return _DEFAULTS.get(name)
    return value


def counted_executors(job: Manifest) -> int:
    spec = job["spec"]
    instances, dynamic = dig(spec, "executor", "instances"), spec.get("dynamicAllocation")
    if dig(dynamic, "enabled"):
        counts = (instances, dynamic.get("initialExecutors"), dynamic.get("minExecutors"))
        return max(int(count or 0) for count in counts)
    if instances is not None:
        return int(instances)
    # The webhook fills in 1 unless it finds one of these. It spells the second so.
    is_left_unset = dig(spec, "sparkConf", "spark.executor.instances") or (
        dynamic is None and is_true(dig(spec, "sparkConf", "spark.dynamicallocation.enabled"))
    )
    return 2 if is_left_unset else 1


def _size(job: Manifest, role: str) -> dict[str, int]:
    cpus = (_quantity(defaulted(job, role, name)) for name in _CPU_FIELDS[role])
    size = {CPU: next((cpu for cpu in cpus if cpu is not None), None)}
    if (heap := _quantity(defaulted(job, role, "memory"))) is not None:
        size[MEMORY] = heap + (_quantity(dig(job, "spec", role, "memoryOverhead")) or 0)
    return {name: amount for name, amount in size.items() if amount is not None}


def _quantity(value: object) -> int | None:
    try:
        return None if value is None else parse_quantity(value)
    except InputError:
        return None
