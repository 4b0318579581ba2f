"""The room that the Spark operator asks a scheduler for, with its faults.

It reads few of Spark's own properties, and for Volcano takes Java's sizes for Kubernetes'.
"""

import re
from typing import Any

from pulumi_batchml.core.kube.objects import KeyPath, Manifest, dig
from pulumi_batchml.core.kube.quantity import MIB, parse_quantity
from pulumi_batchml.core.kube.resources import CPU, MEMORY, times, total
from pulumi_batchml.core.kube.shapes import FieldError
from pulumi_batchml.core.kube.unknown import attempt, is_unknown
from pulumi_batchml.core.model.gang import TaskGroup
from pulumi_batchml.errors import InputError
from pulumi_batchml.integrations.kinds.spark.memory import LEAST_OVERHEAD_MIB, is_true
from pulumi_batchml.integrations.schedulers.yunikorn.task_groups import derived_group

_JAVA_SIZE = re.compile(r"([0-9]{1,18})(?:b|([kmgtp])b?)")
_DEFAULTS = {"cores": 1, "memory": "1g"}
_CPU_FIELDS = {"driver": ("cores", "coreLimit"), "executor": ("coreRequest", "cores", "coreLimit")}


def volcano_minimum(job: Manifest) -> dict[str, int]:
    """The PodGroup's minResources, unless the application states them."""
    executors = times(_volcano_size(job, "executor"), _executors(job))
    return total([_volcano_size(job, "driver"), {k: n for k, n in executors.items() if n}])


def yunikorn_groups(job: Manifest) -> tuple[TaskGroup, ...]:
    members: dict[str, Any] = {"driver": 1, "executor": attempt(_executors, job)}
    return tuple(
        derived_group(
            f"spark-{role}",
            count,
            attempt(_yunikorn_size, job, role),
            {key: dig(job, "spec", role, key) for key in ("tolerations", "affinity")}
            | {"nodeSelector": attempt(_selector, job, role)},
        )
        for role, count in members.items()
        if is_unknown(count) or count
    )


def _field(job: Manifest, role: str, name: str) -> Any:
    """As the operator's webhook leaves it."""
    value = dig(job, "spec", role, name)
    if value is None and dig(job, "spec", "sparkConf", f"spark.{role}.{name}") is None:
        return _DEFAULTS.get(name)
    return value


def _executors(job: Manifest) -> int:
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


def _volcano_size(job: Manifest, role: str) -> dict[str, int]:
    cpus = (_quantity(_field(job, role, name)) for name in _CPU_FIELDS[role])
    size = {CPU: next((cpu for cpu in cpus if cpu is not None), None)}
    if (heap := _quantity(_field(job, role, "memory"))) is not None:
        size[MEMORY] = heap + (_quantity(dig(job, "spec", role, "memoryOverhead")) or 0)
    return {name: amount for name, amount in size.items() if amount is not None}


def _quantity(value: object) -> int | None:
    try:
        return None if value is None else parse_quantity(value)
    except InputError:
        return None


def _yunikorn_size(job: Manifest, role: str) -> dict[str, int]:
    spec = job["spec"]
    heap = _bytes(_field(job, role, "memory"), ("spec", role, "memory"))
    factor = spec.get("memoryOverheadFactor")
    if factor is None:
        factor = 0.4 if spec.get("type") in ("Python", "R") else 0.1
    overhead = int(max(heap * float(factor), LEAST_OVERHEAD_MIB * 2**20))
    if (stated := dig(spec, role, "memoryOverhead")) is not None:
        overhead = _bytes(stated, ("spec", role, "memoryOverhead"))
    memory = heap + overhead + (_beside_heap(spec) if role == "executor" else 0)
    cpu = dig(spec, role, "coreRequest") or _field(job, role, "cores") or 1
    return {CPU: parse_quantity(cpu), MEMORY: memory // 2**20 * MIB}


def _beside_heap(spec: Manifest) -> int:
    conf, extra = spec.get("sparkConf") or {}, 0
    key = "spark.executor.pyspark.memory"
    if spec.get("type") == "Python" and (size := conf.get(key)) is not None:
        extra += _bytes(f"{size}m" if str(size).isdecimal() else size, ("spec", "sparkConf", key))
    key = "spark.memory.offHeap.size"
    if conf.get("spark.memory.offHeap.enabled") not in (None, "false"):
        extra += _bytes(conf.get(key), ("spec", "sparkConf", key))
    return extra


def _bytes(size: object, path: KeyPath) -> int:
    if size is None:
        return 0
    if (match := _JAVA_SIZE.fullmatch(str(size).lower())) is None:
        problem = "is no size that the operator reads for YuniKorn, so it submits nothing"
        raise FieldError(path, f"{size!r} {problem}; write it like 512m or 8g")
    return int(int(match[1]) * 1024 ** ("kmgtp".index(match[2]) + 1 if match[2] else 0))


def _selector(job: Manifest, role: str) -> Manifest:
    return {
        **(dig(job, "spec", "nodeSelector") or {}),
        **(dig(job, "spec", role, "nodeSelector") or {}),
    }
