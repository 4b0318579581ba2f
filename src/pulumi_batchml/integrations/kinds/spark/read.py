"""SparkApplication, as Spark and its operator turn it into pods."""

from collections.abc import Mapping, Sequence
from typing import Any

from pulumi_batchml.core.jobs import fields
from pulumi_batchml.core.jobs.checked_kinds import Timer
from pulumi_batchml.core.jobs.family import Family, family_known_as
from pulumi_batchml.core.jobs.gang_flags import GangFlag, operator_family
from pulumi_batchml.core.jobs.membership import enrolled, family_of_pods
from pulumi_batchml.core.jobs.surroundings import Surroundings
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import Manifest, dig
from pulumi_batchml.core.kube.quantity import parse_quantity
from pulumi_batchml.core.kube.resources import CPU, GPU, MEMORY
from pulumi_batchml.core.kube.shapes import CONTAINERS, METADATA, PLACEMENT, POD_TEMPLATE
from pulumi_batchml.core.kube.unknown import attempt, is_unknown, otherwise
from pulumi_batchml.core.model.controller import Controller
from pulumi_batchml.core.model.gang import Gang, Role
from pulumi_batchml.errors import InputError
from pulumi_batchml.integrations.kinds.spark.keys import RUN_LABEL
from pulumi_batchml.integrations.kinds.spark.memory import is_true, pod_memory_mib, setting
from pulumi_batchml.integrations.kinds.spark.pod_group_size import group_minimum

SPARK = "spark-operator"

_ROLE_SHAPE = {
    "template": POD_TEMPLATE,
    "sidecars": CONTAINERS,
    "initContainers": CONTAINERS,
    "gpu": {"name": str, "quantity": int},
    "env": [{"name": str}],
    "envFrom": [dict],
    "configMaps": [dict],
    "secrets": [dict],
    "volumeMounts": [dict],
    "serviceAccount": str,
    "schedulerName": str,
    "priorityClassName": str,
    **METADATA,
    **PLACEMENT,
}
_SPEC_SHAPE = {
    "driver": _ROLE_SHAPE,
    "executor": _ROLE_SHAPE,
    "nodeSelector": dict,
    "sparkConf": dict,
    "volumes": [dict],
    "mode": str,
    "type": ("Java", "Python", "Scala", "R"),
    "dynamicAllocation": dict,
    "batchScheduler": str,
    "batchSchedulerOptions": {"queue": str, "priorityClassName": str},
}
_OPTIONS = ("spec", "batchSchedulerOptions")
_COPIED = ("affinity", "schedulerName", "priorityClassName", "hostNetwork")


def read_spark(entry: Entry, around: Surroundings) -> Gang:
    job = entry.value
    spec = fields.required(job, ("spec",), _SPEC_SHAPE)
    counts: Any = attempt(_executors, job)
    executors, growth = (counts, counts) if is_unknown(counts) else counts
    roles = [_role(entry, "driver", 1, 0), _role(entry, "executor", executors, growth)]

    named = spec.get("batchScheduler")
    operator = around.operator(SPARK, entry.namespace)
    wired = attempt(lambda: family_known_as(named, SPARK) if named else operator_family(operator))
    makes_group = isinstance(wired, Family)
    if named is not None:
        roles = [role.patched({"spec": {"schedulerName": named}}) for role in roles]
    family = otherwise(wired, attempt(family_of_pods, roles, around))
    declared: Mapping[str, int] = {}
    if isinstance(wired, Family) and wired.makes_pod_groups:
        stated = fields.quantities(job, (*_OPTIONS, "resources"))
        declared = otherwise(stated, attempt(group_minimum, job))
    gang = Gang(
        kind="SparkApplication",
        name=entry.name,
        namespace=entry.namespace,
        roles=tuple(roles),
        minimum=1 + executors,
        queue=entry.at(*_OPTIONS, "queue"),
        scheduler=named,
        priority_class=entry.at(*_OPTIONS, "priorityClassName"),
        is_elastic=True,
        declared=declared,
        entry=entry,
        operator=SPARK,
        family=family,
        operator_groups=makes_group,
        waits_for_queue=makes_group,  # Executors come from a driver that runs.
        runs_short=True,
    )
    return enrolled(gang, operator_names=makes_group, overwrites=True)


def _executors(job: Manifest) -> tuple[int, int | None]:
    """How many it starts with, and how many more it may get."""

    def number(section: str, field: str, key: str) -> int | None:
        value, path = setting(job, ("spec", section, field), key)
        if value is None or path[1] == "sparkConf":
            return None if value is None else fields.count_in_text(value, path)
        return int(fields.count(job, path, 0, 2**31))

    def dynamic(field: str) -> int | None:
        return number("dynamicAllocation", field, f"spark.dynamicAllocation.{field}")

    instances = number("executor", "instances", "spark.executor.instances")
    switch = ("spec", "dynamicAllocation", "enabled")
    if not is_true(setting(job, switch, "spark.dynamicAllocation.enabled")[0]):
        return (1 if instances is None else instances), 0  # The operator's webhook fills in 1.
    if instances is None and dig(job, "spec", "dynamicAllocation") is None:
        instances = 1  # The webhook overlooks the property.
    initial = max(instances or 0, dynamic("initialExecutors") or 0, dynamic("minExecutors") or 0)
    most = dynamic("maxExecutors")
    return initial, None if most is None else max(most - initial, 0)


def _role(entry: Entry, name: str, replicas: int, growth: int | None) -> Role:
    job, path = entry.value, ("spec", name)
    own = entry.at(*path) or {}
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
    main = {
        "env": otherwise(own.get("env"), first.get("env")),
        "envFrom": own.get("envFrom"),
        "resources": {
            "limits": {key: value for key, value in limits.items() if key not in (CPU, MEMORY)},
            "requests": attempt(_requests, job, name, dig(first, "resources", "requests")),
        },
    }
    mounted = [{"configMap": item} for item in own.get("configMaps") or ()]
    mounted += [{"secret": {"secretName": item.get("name")}} for item in own.get("secrets") or ()]
    built = {
        "containers": [main, *others, *(own.get("sidecars") or ())],
        "initContainers": [*(pod.get("initContainers") or ()), *(own.get("initContainers") or ())],
        "tolerations": attempt(_joined, pod.get("tolerations"), own.get("tolerations")),
        "volumes": attempt(_joined, entry.at("spec", "volumes"), mounted),
        "serviceAccountName": own.get("serviceAccount"),
        "nodeSelector": attempt(_selector, job, name),
        **{key: own[key] for key in _COPIED if own.get(key) is not None},
    }
    metadata = {
        "labels": attempt(_marks, job, name, "label"),
        "annotations": attempt(_marks, job, name, "annotation"),
    }
    template = {"metadata": metadata, "spec": {**pod, **built}}
    try:
        attempt(fields.check_resources, template)
    except fields.FieldError as error:
        raise fields.FieldError(path, f"in its pod, {error}") from None
    size = fields.size_of(template)
    is_executor = name == "executor"
    return Role(
        name,
        replicas,
        replicas,
        template,
        size,
        path,
        growth=growth,
        is_replaceable=is_executor,
        is_spawned=is_executor,
    )


def gpu_of(job: Manifest, role: str) -> Manifest | None:
    """What the operator's webhook adds to a pod, or else what Spark does."""
    own: Manifest | None = dig(job, "spec", role, "gpu")
    if own and own.get("name") and own.get("quantity") is not None:
        return own
    amount, path = setting(job, None, f"spark.{role}.resource.gpu.amount")
    vendor, _ = setting(job, None, f"spark.{role}.resource.gpu.vendor")
    if amount is None or vendor is None:
        return None
    return {"name": f"{vendor}/gpu", "quantity": fields.count_in_text(amount, path)}


def _requests(job: Manifest, role: str, in_template: Manifest | None) -> Manifest:
    cpu, path = setting(
        job, ("spec", role, "coreRequest"), f"spark.kubernetes.{role}.request.cores"
    )
    if cpu is None:
        cpu, path = setting(job, ("spec", role, "cores"), f"spark.{role}.cores")
    try:
        parse_quantity(cpu := cpu or 1)
    except InputError as error:
        raise fields.FieldError(path, str(error)) from None
    return {**(in_template or {}), CPU: cpu, MEMORY: f"{pod_memory_mib(job, role)}Mi"}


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


class _SparkFlag(GangFlag):
    def asks_for(self, operator: Controller) -> str | None:
        name = super().asks_for(operator)
        return name if operator.is_on("enable-batch-scheduler") else None


PROVIDES = (
    _SparkFlag(SPARK, "default-batch-scheduler"),
    Timer(
        ("sparkoperator.k8s.io", "ScheduledSparkApplication"),
        "SparkApplication",
        ("spec", "template"),
    ),
)
