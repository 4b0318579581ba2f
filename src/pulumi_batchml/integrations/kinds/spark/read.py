"""SparkApplication, as Spark and its operator turn it into pods."""

from collections.abc import Mapping
from typing import Any

from pulumi_batchml.core.jobs import fields
from pulumi_batchml.core.jobs.family import Family, family_known_as
from pulumi_batchml.core.jobs.gang_flags import GangFlag, operator_family
from pulumi_batchml.core.jobs.membership import enrolled, family_of_pods
from pulumi_batchml.core.jobs.surroundings import Surroundings
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.shapes import CONTAINERS, METADATA, PLACEMENT, POD_TEMPLATE
from pulumi_batchml.core.kube.unknown import attempt, is_unknown, otherwise
from pulumi_batchml.core.model.controller import Controller
from pulumi_batchml.core.model.gang import Gang, Role
from pulumi_batchml.integrations.kinds.spark.pod_group_size import group_minimum
from pulumi_batchml.integrations.kinds.spark.pods import executor_counts, pod_of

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
_LIMIT_FIELDS: Mapping[object, str] = {"cpu": "coreLimit", "memory": "memoryLimit"}
_OPTIONS = ("spec", "batchSchedulerOptions")


def read_spark(entry: Entry, around: Surroundings) -> Gang:
    job = entry.value
    spec = fields.required(job, ("spec",), _SPEC_SHAPE)
    counts: Any = attempt(executor_counts, job)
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


def _role(entry: Entry, name: str, replicas: int, growth: int | None) -> Role:
    template, path = pod_of(entry.value, name), ("spec", name)
    try:
        attempt(fields.check_resources, template)
    except fields.FieldError as error:
        key = _LIMIT_FIELDS.get(error.path[-1]) if error.path[1:3] == ("containers", 0) else None
        if key and error.path[-2] == "requests" and entry.at(*path, key) is not None:
            asked = template["spec"]["containers"][0]["resources"]["requests"][error.path[-1]]
            problem = f"is below the {asked} that the pod requests; raise it to {asked}"
            raise fields.FieldError((*path, key), problem) from None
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


class _SparkFlag(GangFlag):
    def asks_for(self, operator: Controller) -> str | None:
        name = super().asks_for(operator)
        return name if operator.is_on("enable-batch-scheduler") else None


PROVIDES = (_SparkFlag(SPARK, "default-batch-scheduler"),)
