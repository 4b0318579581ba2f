"""Writing the platform's settings into a SparkApplication."""

import itertools
import re
from collections.abc import Iterator
from contextlib import contextmanager

from pulumi_batchml.core.cel import gpus_among
from pulumi_batchml.core.jobs.family import copied_keys
from pulumi_batchml.core.jobs.fields import FieldError, count_in_text
from pulumi_batchml.core.jobs.kind import AdmissionView, JobKind, PodPart
from pulumi_batchml.core.jobs.surroundings import Surroundings
from pulumi_batchml.core.jobs.timed import BareTimedKind
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import KeyPath, Manifest, branch, dig, discard
from pulumi_batchml.core.kube.quantity import UNIT, format_quantity
from pulumi_batchml.core.kube.resources import (
    COUNTED_AS,
    CPU,
    MEMORY,
    format_resources,
    times,
    total,
)
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.gang import Gang, Role
from pulumi_batchml.integrations.kinds.spark import pod_parts
from pulumi_batchml.integrations.kinds.spark.keys import LONGEST_SCHEDULED_NAME
from pulumi_batchml.integrations.kinds.spark.memory import heap_mib
from pulumi_batchml.integrations.kinds.spark.pods import gpu_of
from pulumi_batchml.integrations.kinds.spark.read import SPARK, read_spark

_ROLES = ("driver", "executor")
_OPTIONS = ("spec", "batchSchedulerOptions")
_CONF = ("spec", "sparkConf")
_NAMESPACE = "spark.kubernetes.namespace"
# Admission reads only these fields, and not the properties that they stand for.
_COUNTED = {
    "spark.executor.instances": ("executor", "instances"),
    **{f"spark.kubernetes.{role}.request.cores": (role, "coreRequest") for role in _ROLES},
}
# The operator's webhook refuses these properties, and takes the fields.
_MOVED = {
    "spark.kubernetes.container.image": ("image",),
    **{f"spark.kubernetes.{role}.container.image": (role, "image") for role in _ROLES},
    **{
        f"spark.kubernetes.authenticate.{r}.serviceAccountName": (r, "serviceAccount")
        for r in _ROLES
    },
}
_REFUSED = re.compile(
    r"spark\.(kubernetes\.driver\.)?master"
    r"|spark\.kubernetes\.authenticate\.(driver\.|executor\.)?oauthToken(File)?"
)
# Where a role keeps what a pod template would.
_FIELDS = {
    "labels": ("metadata", "labels"),
    "annotations": ("metadata", "annotations"),
    "nodeSelector": ("spec", "nodeSelector"),
    "tolerations": ("spec", "tolerations"),
    "affinity": ("spec", "affinity"),
    "schedulerName": ("spec", "schedulerName"),
    "priorityClassName": ("spec", "priorityClassName"),
    "serviceAccount": ("spec", "serviceAccountName"),
}


class SparkKind(JobKind):
    """Spark makes the pods, and the operator's webhook then applies each role's fields."""

    api_version = "sparkoperator.k8s.io/v1beta2"
    kind = "SparkApplication"
    operator = "spark"
    spare_pods = "Spark's executors"
    takes_efa = False
    runs_ranks = False

    def read_among(self, entry: Entry, around: Surroundings) -> Gang:
        return read_spark(entry, around)

    def spell_out(self, job: Manifest) -> None:
        spec = job["spec"]
        if spec.get("mode") not in (None, "cluster"):
            problem = "would run the driver inside the operator, outside any queue; use cluster"
            raise FieldError(("spec", "mode"), problem)
        # The operator refuses a selector here beside those of the roles.
        shared = spec.pop("nodeSelector", None)
        for name in _ROLES:
            own = branch(spec, name)
            if shared:
                own["nodeSelector"] = shared | (own.get("nodeSelector") or {})
            # The role's affinity, which `prepare` adds to, would replace that of its template.
            if own.get("affinity") is None and dig(own, "template", "spec", "affinity"):
                own["affinity"] = own["template"]["spec"].pop("affinity")
            if gpu := gpu_of(job, name):
                own["gpu"] = gpu
        _lift_properties(job)
        # The driver makes the executors, which a namespace's default account may not.
        driver = spec["driver"]
        if not driver.get("serviceAccount"):
            named = dig(driver, "template", "spec", "serviceAccountName")
            driver["serviceAccount"] = named or labels.JOBS_ACCOUNT

    def pod_parts(self, job: Manifest) -> Iterator[PodPart]:
        return pod_parts.parts_of(job)

    def cap(self, job: Manifest, role: Role, pods: int) -> None:
        if dig(job, "spec", "dynamicAllocation", "enabled"):
            job["spec"]["dynamicAllocation"]["maxExecutors"] = pods
        else:
            branch(job, *_CONF)["spark.dynamicAllocation.maxExecutors"] = str(pods)

    def shrink(self, job: Manifest, role: Role, resource: str, room: int) -> None:
        own = branch(job, "spec", role.name)
        if resource == CPU:
            own["coreRequest"] = format_quantity(room)
            own["cores"] = max(min(own.get("cores") or 1, room // UNIT), 1)
        elif resource == MEMORY:
            heap = heap_mib(job, role.name) * room // role.requests[MEMORY]
            own["memory"] = f"{max(heap - heap // 100, 1)}m"  # Its overhead may not shrink with it.
        elif (gpu := gpu_of(job, role.name)) and gpu["name"] == resource:
            own["gpu"] = gpu | {"quantity": room // UNIT}
        else:
            super().shrink(job, role, resource, room)

    @contextmanager
    def template(self, job: Manifest, role: Role) -> Iterator[Manifest]:
        spec = job["spec"]
        own = branch(spec, role.name)
        main = {"volumeMounts": own.get("volumeMounts")}
        pod: Manifest = {"containers": [main], "volumes": spec.get("volumes")}
        template: Manifest = {"metadata": {}, "spec": pod}
        for key, (section, name) in _FIELDS.items():
            template[section][name] = own.get(key)
        yield template
        written = {key: dig(template, *path) for key, path in _FIELDS.items()}
        for key, value in (written | {"volumeMounts": main["volumeMounts"]}).items():
            if value:
                own[key] = value
            elif own.get(key) is not None:
                del own[key]
        if pod["volumes"]:
            spec["volumes"] = pod["volumes"]

    def pod_deadline_path(self, role: Role) -> KeyPath | None:
        path = (*role.path, "template", "spec", "activeDeadlineSeconds")
        return None if role.is_replaceable else path

    def enqueue(self, job: Manifest, scheduler: str, queue: str) -> None:
        job["spec"]["batchScheduler"] = scheduler
        options = branch(job, *_OPTIONS)
        options["queue"] = queue
        # Only this holds room for the executors, and the operator's own sum is far too small.
        needed = total(times(role.requests, role.replicas) for role in self.read(job).roles)
        options["resources"] = format_resources({name: n for name, n in needed.items() if n})

    def dequeue(self, job: Manifest) -> None:
        # The task groups that the operator writes have neither GPUs nor sidecars.
        discard(job, ("spec",), "batchScheduler", "batchSchedulerOptions")
        copied = copied_keys(SPARK)
        discard(job, ("metadata", "labels"), *copied)
        for role, kind in itertools.product(_ROLES, ("label", "annotation")):
            discard(job, ("spec", role, "template", "metadata", f"{kind}s"), *copied)
            discard(job, _CONF, *(f"spark.kubernetes.{role}.{kind}.{key}" for key in copied))

    def set_priority(self, job: Manifest, priority_class: str) -> None:
        branch(job, *_OPTIONS)["priorityClassName"] = priority_class

    def run_mark(self, job: Manifest) -> None:
        """Spark gives each run a new id."""

    def set_lifecycle(self, job: Manifest) -> None:
        """Spark replaces a lost executor, and removes them all when it ends."""

    def admission_view(self) -> AdmissionView:
        gpus = {n: f"r.?gpu.?name.orValue('') == '{n}' ? r.gpu.quantity : 0" for n in COUNTED_AS}
        cpus = "r.?coreRequest.orValue(string(r.?cores.orValue(1)))"
        main = _map(resources=_map(requests=_map(cpu=cpus, **gpus)))
        pod = _map(
            containers=f"[dyn({main})] + r.?sidecars.orValue([])",
            initContainers="r.?initContainers.orValue([])",
            nodeSelector="r.?nodeSelector.orValue(object.spec.?nodeSelector.orValue({}))",
            tolerations="r.?tolerations.orValue([])",
            priorityClassName="r.?priorityClassName.orValue('')",
            schedulerName="object.spec.?batchScheduler.orValue("
            "r.?schedulerName.orValue('default-scheduler'))",
        )
        # The operator's webhook has filled in the executors, unless they are to come on demand.
        roles = (
            f"[dyn(object.spec.{name})].map(r, "
            f"{_map(replicas=replicas, template=_map(metadata='r', spec=pod))})"
            for name, replicas in (("driver", "1"), ("executor", "r.?instances.orValue(0)"))
        )
        options = "object.spec.?batchSchedulerOptions"
        declared = gpus_among(f"{options}.?resources")
        return AdmissionView(
            queue=f"object.spec.?batchScheduler.hasValue() ? {options}.?queue.orValue('') : ''",
            queue_field="spec.batchSchedulerOptions.queue",
            roles=" + ".join(roles),
            default_scheduler="''",
            counts_limits="true",
            declared_gpus_cover=f"{declared} >= variables.gpus",
            priority_class=f"{options}.?priorityClassName.orValue('')",
            other_templates=pod_parts.as_templates(),
        )


def _lift_properties(job: Manifest) -> None:
    conf = dig(job, *_CONF) or {}
    for key in filter(_REFUSED.fullmatch, map(str, conf)):
        raise FieldError((*_CONF, key), "is the operator's to set, and it refuses it; remove it")
    if conf.get(_NAMESPACE) is not None:
        conf[_NAMESPACE] = job["metadata"]["namespace"]
    for key, (*role, field) in (_COUNTED | _MOVED).items():
        if (value := conf.get(key)) is not None and (own := branch(job, "spec", *role)).get(
            field
        ) is None:
            own[field] = count_in_text(value, (*_CONF, key)) if field == "instances" else str(value)
            del conf[key]
    discard(job, _CONF, *_MOVED)


def _map(**entries: str) -> str:
    """A CEL map, whose values must all have one type."""
    return "{" + ", ".join(f"'{key}': dyn({value})" for key, value in entries.items()) + "}"


SPARK_APPLICATION = SparkKind()
# A run's name is a label, and ends with 19 digits of nanoseconds.
SCHEDULED_SPARK_APPLICATION = BareTimedKind(
    "ScheduledSparkApplication", SPARK_APPLICATION, ("spec", "template"), LONGEST_SCHEDULED_NAME
)

PROVIDES = (SPARK_APPLICATION, SCHEDULED_SPARK_APPLICATION)
