"""The pods that Spark and its operator make of an application. The reconciler reads them too."""

import re
from collections.abc import Sequence
from typing import Any

from pulumi_batchml.core.kube.objects import Manifest, dig
from pulumi_batchml.core.kube.quantity import parse_quantity
from pulumi_batchml.core.kube.resources import CPU, GPU, MEMORY
from pulumi_batchml.core.kube.shapes import FieldError, count, count_in_text
from pulumi_batchml.core.kube.unknown import attempt, is_unknown, otherwise
from pulumi_batchml.errors import InputError
from pulumi_batchml.integrations.kinds.spark.keys import RUN_LABEL
from pulumi_batchml.integrations.kinds.spark.memory import is_true, pod_memory_mib, setting

_COPIED = ("affinity", "schedulerName", "priorityClassName", "hostNetwork")
_JAVA_SIZE = re.compile(r"([0-9.]+)([kmgtp])b?", re.IGNORECASE)


def executor_counts(job: Manifest) -> tuple[int, int | None]:
    """How many it starts with, and how many more it may get."""
    instances = _number(job, "executor", "instances", "spark.executor.instances")
    if not _is_dynamic(job):
        return (1 if instances is None else instances), 0  # The operator's webhook fills in 1.
    if instances is None and dig(job, "spec", "dynamicAllocation") is None:
        instances = 1  # The webhook overlooks the property.
    stated = (instances, _dynamic(job, "initialExecutors"), _dynamic(job, "minExecutors"))
    initial, most = max(one or 0 for one in stated), _dynamic(job, "maxExecutors")
    return initial, None if most is None else max(most - initial, 0)


def needed_executors(job: Manifest) -> int:
    """How many it keeps. One that may have none still gets no work done without one."""
    if _is_dynamic(job):
        return _dynamic(job, "minExecutors") or 1
    return executor_counts(job)[0]


def _is_dynamic(job: Manifest) -> bool:
    switch = ("spec", "dynamicAllocation", "enabled")
    return is_true(setting(job, switch, "spark.dynamicAllocation.enabled")[0])


def _dynamic(job: Manifest, field: str) -> int | None:
    return _number(job, "dynamicAllocation", field, f"spark.dynamicAllocation.{field}")


def _number(job: Manifest, section: str, field: str, key: str) -> int | None:
    value, path = setting(job, ("spec", section, field), key)
    if value is None or path[1] == "sparkConf":
        return None if value is None else count_in_text(value, path)
    return int(count(job, path, 0, 2**31))


def pod_of(job: Manifest, name: str) -> Manifest:
    """A role's pod, as a template."""
    own = dig(job, "spec", name) or {}
    base = own.get("template") or {}
    pod = dig(base, "spec") or {}
    # Spark takes the container of this name for its own, or else the first, and sizes that itself.
    containers = pod.get("containers") or [{}]
    first, *others = sorted(
        containers, key=lambda one: one.get("name") != f"spark-kubernetes-{name}"
    )
    limits = {**(dig(first, "resources", "limits") or {})}
    if (gpu := attempt(gpu_of, job, name)) is not None:
        limits[GPU if is_unknown(gpu) else gpu["name"]] = dig(gpu, "quantity")
    requests = attempt(_requests, job, name, dig(first, "resources", "requests"))
    main = {
        "name": first.get("name") or f"spark-kubernetes-{name}",
        "securityContext": otherwise(own.get("securityContext"), first.get("securityContext")),
        "env": otherwise(own.get("env"), first.get("env")),
        "envFrom": own.get("envFrom"),
        "resources": {"limits": limits | _limits(job, name, requests), "requests": requests},
    }
    mounted = [{"configMap": item} for item in own.get("configMaps") or ()]
    mounted += [{"secret": {"secretName": item.get("name")}} for item in own.get("secrets") or ()]
    account_key = f"spark.kubernetes.authenticate.{name}.serviceAccountName"
    account, _ = setting(job, ("spec", name, "serviceAccount"), account_key)
    built = {
        "containers": [main, *others, *(own.get("sidecars") or ())],
        "initContainers": [*(pod.get("initContainers") or ()), *(own.get("initContainers") or ())],
        "tolerations": attempt(_joined, pod.get("tolerations"), own.get("tolerations")),
        "volumes": attempt(_joined, dig(job, "spec", "volumes"), mounted),
        "serviceAccountName": otherwise(account, pod.get("serviceAccountName")),
        "securityContext": otherwise(own.get("podSecurityContext"), pod.get("securityContext")),
        "nodeSelector": attempt(_selector, job, name),
        **{key: own[key] for key in _COPIED if own.get(key) is not None},
    }
    if own.get("hostNetwork") is not None:
        built["dnsPolicy"] = "ClusterFirstWithHostNet"  # The operator's webhook sets both.
    metadata = {
        "labels": attempt(_marks, job, name, "label"),
        "annotations": attempt(_marks, job, name, "annotation"),
    }
    return {"metadata": metadata, "spec": {**pod, **built}}


def gpu_of(job: Manifest, role: str) -> Manifest | None:
    """What the operator's webhook adds to a pod, or else what Spark does."""
    own: Manifest | None = dig(job, "spec", role, "gpu")
    if own and own.get("name") and own.get("quantity") is not None:
        return own
    amount, path = setting(job, None, f"spark.{role}.resource.gpu.amount")
    vendor, _ = setting(job, None, f"spark.{role}.resource.gpu.vendor")
    if amount is None or vendor is None:
        return None
    return {"name": f"{vendor}/gpu", "quantity": count_in_text(amount, path)}


def _requests(job: Manifest, role: str, in_template: Manifest | None) -> Manifest:
    cpu, path = setting(
        job, ("spec", role, "coreRequest"), f"spark.kubernetes.{role}.request.cores"
    )
    if cpu is None:
        cpu, path = setting(job, ("spec", role, "cores"), f"spark.{role}.cores")
    try:
        parse_quantity(cpu := cpu or 1)
    except InputError as error:
        raise FieldError(path, str(error)) from None
    return {**(in_template or {}), CPU: cpu, MEMORY: f"{pod_memory_mib(job, role)}Mi"}


def _limits(job: Manifest, role: str, requests: Manifest) -> Manifest:
    """Spark holds a pod to the memory that it requests, and to no CPUs unless it is told to."""
    cpu, _ = setting(job, ("spec", role, "coreLimit"), f"spark.kubernetes.{role}.limit.cores")
    memory = dig(job, "spec", role, "memoryLimit")
    if isinstance(memory, str) and (java := _JAVA_SIZE.fullmatch(memory)):
        memory = f"{java[1]}{java[2].upper()}i"
    limits = {MEMORY: otherwise(memory, dig(requests, MEMORY))}
    return limits if cpu is None else limits | {CPU: attempt(str, cpu)}


def _selector(job: Manifest, role: str) -> Manifest:
    return {
        **(dig(job, "spec", role, "template", "spec", "nodeSelector") or {}),
        **_properties(job, "spark.kubernetes.node.selector."),
        **_properties(job, f"spark.kubernetes.{role}.node.selector."),
        **(dig(job, "spec", "nodeSelector") or {}),
        **(dig(job, "spec", role, "nodeSelector") or {}),
    }


def _marks(job: Manifest, role: str, kind: str) -> Manifest:
    # The operator passes the application's labels on, and Spark gives each run its own id.
    given = {**(dig(job, "metadata", "labels") or {}), RUN_LABEL: "spark"}
    return {
        **(given if kind == "label" else {}),
        **(dig(job, "spec", role, "template", "metadata", f"{kind}s") or {}),
        **_properties(job, f"spark.kubernetes.{role}.{kind}."),
        **(dig(job, "spec", role, f"{kind}s") or {}),
    }


def _properties(job: Manifest, prefix: str) -> Manifest:
    conf = dig(job, "spec", "sparkConf") or {}
    return {key[len(prefix) :]: conf[key] for key in conf if str(key).startswith(prefix)}


def _joined(*lists: Sequence[Any] | None) -> list[Any]:
    return [item for items in lists for item in items or ()]
