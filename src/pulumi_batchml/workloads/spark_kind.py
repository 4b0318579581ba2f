"""Writing the platform's settings into a SparkApplication."""

from collections.abc import Iterator
from contextlib import contextmanager

from pulumi_batchml.kube.inventory import Entry
from pulumi_batchml.kube.objects import Manifest, branch, dig, discard
from pulumi_batchml.kube.resources import GPU, format_resources, times, total
from pulumi_batchml.model import marks
from pulumi_batchml.model.gang import Gang, Role
from pulumi_batchml.workloads.fields import FieldError
from pulumi_batchml.workloads.kind import AdmissionView, JobKind
from pulumi_batchml.workloads.spark import gpu_of, read_spark
from pulumi_batchml.workloads.surroundings import Surroundings

_ROLES = ("driver", "executor")
_OPTIONS = ("spec", "batchSchedulerOptions")
_NAMESPACE = "spark.kubernetes.namespace"
# Where a role keeps what a pod template would.
_FIELDS = {
    "labels": ("metadata", "labels"),
    "annotations": ("metadata", "annotations"),
    "nodeSelector": ("spec", "nodeSelector"),
    "tolerations": ("spec", "tolerations"),
    "schedulerName": ("spec", "schedulerName"),
    "priorityClassName": ("spec", "priorityClassName"),
    "serviceAccount": ("spec", "serviceAccountName"),
}


class SparkKind(JobKind):
    """Spark makes the pods, and the operator's webhook then applies each role's fields."""

    api_version = "sparkoperator.k8s.io/v1beta2"
    kind = "SparkApplication"
    plural = "sparkapplications"
    operator = "spark"
    has_spare_pods = True
    takes_efa = False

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
            if gpu := gpu_of(job, name):
                own["gpu"] = gpu
        if dig(spec, "sparkConf", _NAMESPACE) is not None:
            spec["sparkConf"][_NAMESPACE] = job["metadata"]["namespace"]
        # The driver makes the executors, which a namespace's default account may not.
        driver = spec["driver"]
        if not driver.get("serviceAccount"):
            named = dig(driver, "template", "spec", "serviceAccountName")
            driver["serviceAccount"] = named or marks.JOBS_ACCOUNT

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

    def set_priority(self, job: Manifest, priority_class: str) -> None:
        branch(job, *_OPTIONS)["priorityClassName"] = priority_class

    def run_mark(self, job: Manifest) -> None:
        """Spark gives each run a new id."""

    def set_lifecycle(self, job: Manifest) -> None:
        """Spark replaces a lost executor, and removes them all when it ends."""

    def admission_view(self) -> AdmissionView:
        gpus = f"r.?gpu.?name.orValue('') == '{GPU}' ? r.gpu.quantity : 0"
        cpus = "r.?coreRequest.orValue(string(r.?cores.orValue(1)))"
        main = _map(resources=_map(requests=_map(cpu=cpus, **{GPU: gpus})))
        pod = _map(
            containers=f"[{main}]",
            nodeSelector="r.?nodeSelector.orValue(object.spec.?nodeSelector.orValue({}))",
            tolerations="r.?tolerations.orValue([])",
            schedulerName="object.spec.?batchScheduler.orValue("
            "r.?schedulerName.orValue('default-scheduler'))",
        )
        role = _map(replicas="r.?instances.orValue(1)", template=_map(metadata="r", spec=pod))
        options = "object.spec.?batchSchedulerOptions"
        declared = f"quantity(string(dyn({options}.?resources[?'{GPU}'].orValue(0)))).asInteger()"
        return AdmissionView(
            queue=f"object.spec.?batchScheduler.hasValue() ? {options}.?queue.orValue('') : ''",
            queue_field="spec.batchSchedulerOptions.queue",
            roles=f"[dyn(object.spec.driver), dyn(object.spec.executor)].map(r, {role})",
            default_scheduler="''",
            counts_limits="true",
            declared_gpus_cover=f"{declared} >= variables.gpus",
        )


def _map(**entries: str) -> str:
    """A CEL map, whose values must all have one type."""
    return "{" + ", ".join(f"'{key}': dyn({value})" for key, value in entries.items()) + "}"
