"""The task groups that the Spark operator writes for YuniKorn, with their faults."""

import re
from typing import Any

from pulumi_batchml.cheap import changed
from pulumi_batchml.core.kube.objects import KeyPath, Manifest, dig
from pulumi_batchml.core.kube.quantity import MIB, parse_quantity
from pulumi_batchml.core.kube.resources import CPU, MEMORY
from pulumi_batchml.core.kube.shapes import FieldError
from pulumi_batchml.core.kube.unknown import attempt, is_unknown
from pulumi_batchml.core.model.gang import Gang, Role
from pulumi_batchml.integrations.kinds.spark.memory import LEAST_OVERHEAD_MIB
from pulumi_batchml.integrations.kinds.spark.pod_group_size import counted_executors, defaulted
from pulumi_batchml.integrations.schedulers.yunikorn.keys import (
    YUNIKORN_TASK_GROUP,
    YUNIKORN_TASK_GROUPS,
)
from pulumi_batchml.integrations.schedulers.yunikorn.task_groups import (
    TaskGroup,
    TaskGroups,
    derived_group,
)

_JAVA_SIZE = re.compile(r"([0-9]{1,18})(?:b|([kmgtp])b?)")


def with_spark_groups(gang: Gang, is_wired: bool) -> Gang:
    if not is_wired:
        return gang
    roles = tuple(_marked(role, gang.queue) for role in gang.roles)
    return changed(gang, roles=roles, details=TaskGroups(yunikorn_groups(gang.entry.value)))


def yunikorn_groups(job: Manifest) -> tuple[TaskGroup, ...]:
    members: dict[str, Any] = {"driver": 1, "executor": attempt(counted_executors, job)}
    return tuple(
        derived_group(
            f"spark-{role}",
            count,
            attempt(_size, job, role),
            {key: dig(job, "spec", role, key) for key in ("tolerations", "affinity")}
            | {"nodeSelector": attempt(_selector, job, role)},
        )
        for role, count in members.items()
        if is_unknown(count) or count
    )


def _marked(role: Role, queue: str | None) -> Role:
    annotations = {YUNIKORN_TASK_GROUP: f"spark-{role.name}", YUNIKORN_TASK_GROUPS: None}
    own_labels = {} if queue is None else {"queue": queue}
    return role.patched({"metadata": {"annotations": annotations, "labels": own_labels}})


def _size(job: Manifest, role: str) -> dict[str, int]:
    spec = job["spec"]
    heap = _bytes(defaulted(job, role, "memory"), ("spec", role, "memory"))
    factor = spec.get("memoryOverheadFactor")
    if factor is None:
        factor = 0.4 if spec.get("type") in ("Python", "R") else 0.1
    overhead = int(max(heap * float(factor), LEAST_OVERHEAD_MIB * 2**20))
    if (stated := dig(spec, role, "memoryOverhead")) is not None:
        overhead = _bytes(stated, ("spec", role, "memoryOverhead"))
    memory = heap + overhead + (_beside_heap(spec) if role == "executor" else 0)
    cpu = dig(spec, role, "coreRequest") or defaulted(job, role, "cores") or 1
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
