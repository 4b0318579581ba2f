"""The six job kinds of the Kubeflow training operator."""

from collections.abc import Mapping
from dataclasses import dataclass

from pulumi_batchml.errors import suggest
from pulumi_batchml.kube.objects import KeyPath, Manifest, branch, dig, name_of
from pulumi_batchml.kube.quantity import UNIT
from pulumi_batchml.kube.resources import GPU, pod_requests
from pulumi_batchml.model.gang import Gang, Role
from pulumi_batchml.workloads import fields
from pulumi_batchml.workloads.kind import AdmissionView, JobKind

# A lost node restarts every other rank, so the allowance grows with the gang.
_RESTARTS_PER_POD = 10

_POLICY = ("spec", "runPolicy", "schedulingPolicy")
_SPEC_SHAPE = {
    "cleanPodPolicy": str,
    "elasticPolicy": {"minReplicas": int},
    "runPolicy": {"cleanPodPolicy": str, "schedulingPolicy": {"queue": str, "priorityClass": str}},
}
_SINGLE_ROLES = {"PyTorchJob": ("Master",), "XGBoostJob": ("Master",), "MPIJob": ("Launcher",)}
_WAIT_FOR_MASTER = {"cpu": "50m", "memory": "10Mi"}
_DELIVER_KUBECTL = {"cpu": "100m", "memory": "512Mi", "ephemeral-storage": "5Gi"}


@dataclass(frozen=True)
class KubeflowKind(JobKind):
    """One of the six. They differ only in names."""

    kind: str
    roles_field: str
    role_names: tuple[str, ...]
    container: str | None
    """The name that one container of each pod must have."""
    needed_role: str | None = None

    api_version = "kubeflow.org/v1"
    operator = "training"

    @property
    def plural(self) -> str:  # type: ignore[override]
        return f"{self.kind.lower()}s"

    def read(self, job: Manifest) -> Gang:
        fields.check_shape(job, ("spec",), _SPEC_SHAPE)
        base = ("spec", self.roles_field)
        names = {key: self._role_name(key) for key in fields.required(job, base, dict)}
        if self.needed_role not in (None, *names.values()):
            raise fields.FieldError(base, f"has no {self.needed_role}; add one")
        replicas = [
            fields.count(job, (*base, key, "replicas"), self._default_replicas(name))
            for key, name in names.items()
        ]
        minimum = fields.count(job, (*_POLICY, "minAvailable"), sum(replicas))
        # Under a partial minimum the operator counts arbitrary roles; no job runs without these.
        floors = [int(count == 1 and minimum >= len(replicas)) for count in replicas]
        minimums = fields.spread_minimum(minimum, floors, replicas)

        job_name = name_of(job)
        roles = []
        for (key, name), count, needed in zip(names.items(), replicas, minimums, strict=True):
            path = (*base, key, "template")
            template = fields.pod_template(job, path)
            pod = dict(template["spec"])
            if injected := self._injected_requests(name, names):
                init = {"resources": {"requests": injected}}
                pod["initContainers"] = [*(pod.get("initContainers") or ()), init]
            labels = {
                "training.kubeflow.org/job-name": job_name,
                "training.kubeflow.org/replica-type": name.lower(),
            }
            self._check_role(name, count, template, path)
            roles.append(Role(key, count, needed, template, pod_requests(pod), path, labels))
        fields.check_pod_names(job, roles)
        return Gang(
            kind=self.kind,
            name=job_name,
            namespace=dig(job, "metadata", "namespace"),
            roles=tuple(roles),
            minimum=minimum,
            queue=dig(job, *_POLICY, "queue"),
            scheduler=next(filter(None, (r.pod_spec.get("schedulerName") for r in roles)), None),
            priority_class=dig(job, *_POLICY, "priorityClass"),
            is_elastic=dig(job, "spec", "elasticPolicy") is not None,
            declared=fields.quantities(job, (*_POLICY, "minResources")),
        )

    def enqueue(self, job: Manifest, scheduler: str, queue: str) -> None:
        policy = branch(job, *_POLICY)
        policy["queue"] = queue
        roles = self.read(job).roles
        for role in roles:  # Some kinds' webhooks refuse a role with no replicas key.
            job["spec"][self.roles_field][role.name]["replicas"] = role.replicas
        # The operator never looks at the elastic minimum, and would wait for every worker.
        fewest = dig(job, "spec", "elasticPolicy", "minReplicas")
        if fewest and policy.get("minAvailable") is None:
            policy["minAvailable"] = sum(min(role.replicas, fewest) for role in roles)
        if policy.get("minResources") is not None:
            gang = self.read(job)  # Its minimum may just have changed.
            if gang.declared.get(GPU, 0) < (needed := gang.minimum_requests.get(GPU, 0)):
                policy["minResources"][GPU] = needed // UNIT

    def set_priority(self, job: Manifest, priority_class: str) -> None:
        branch(job, *_POLICY)["priorityClass"] = priority_class

    def set_lifecycle(self, job: Manifest) -> None:
        spec = job["spec"]
        for role in spec[self.roles_field].values():
            # The operator replaces the template's own restart policy with this one.
            role["restartPolicy"] = role.get("restartPolicy") or "OnFailure"
        # With None, a failed job's other pods keep their GPUs while the queue counts nothing.
        policy = branch(spec, "runPolicy")
        chosen = {policy.get("cleanPodPolicy"), spec.get("cleanPodPolicy")}
        policy["cleanPodPolicy"] = "All" if "All" in chosen else "Running"
        if "cleanPodPolicy" in spec:  # MPIJob's older field must agree.
            spec["cleanPodPolicy"] = policy["cleanPodPolicy"]
        if policy.get("backoffLimit") is None:
            policy["backoffLimit"] = _RESTARTS_PER_POD * self.read(job).replicas

    def admission_view(self) -> AdmissionView:
        specs = f"object.?spec.?{self.roles_field}.orValue({{}})"
        policy = "object.?spec.?runPolicy.?schedulingPolicy"
        declared = f"quantity(string(dyn({policy}.?minResources[?'{GPU}'].orValue(0))))"
        return AdmissionView(
            queue=f"{policy}.?queue.orValue('')",
            queue_field="spec.runPolicy.schedulingPolicy.queue",
            roles=f"{specs}.map(name, {specs}[name])",
            default_scheduler="''",
            counts_limits="!c.?resources.?requests.hasValue()",
            declared_gpus_cover=(
                f"!{policy}.?minResources.hasValue() || variables.gpus == 0 || "
                f"{declared}.asInteger() >= "
                f"({policy}.?minAvailable.hasValue() ? 1 : variables.gpus)"
            ),
        )

    def _role_name(self, key: object) -> str:
        for name in self.role_names:
            if name == key or (self.kind == "TFJob" and name.lower() == str(key).lower()):
                return name
        problem = f"{self.kind} has no such role; {suggest(str(key), self.role_names)}"
        raise fields.FieldError(("spec", self.roles_field, str(key)), problem)

    def _check_role(self, role: str, replicas: int, template: Manifest, path: KeyPath) -> None:
        """What the operator would refuse."""
        if role in _SINGLE_ROLES.get(self.kind, ()) and replicas != 1:
            raise fields.FieldError((*path[:-1], "replicas"), f"must be 1, not {replicas}")
        if self.kind == "PyTorchJob" and replicas == 0:
            raise fields.FieldError((*path[:-1], "replicas"), "must be at least 1; remove the role")
        names = [container.get("name") for container in template["spec"]["containers"]]
        if self.container and self.container not in names:
            problem = f"a {self.kind} needs a container named {self.container}; rename one"
            raise fields.FieldError((*path, "spec", "containers"), problem)

    def _default_replicas(self, role: str) -> int:
        return 0 if (self.kind, role) == ("MPIJob", "Worker") else 1

    def _injected_requests(self, role: str, names: Mapping[str, str]) -> Mapping[str, str] | None:
        if (self.kind, role) == ("PyTorchJob", "Worker") and "Master" in names.values():
            return _WAIT_FOR_MASTER
        return _DELIVER_KUBECTL if role == "Launcher" else None


_TF_ROLES = ("Chief", "Master", "PS", "Worker", "Evaluator")

KUBEFLOW_KINDS = (
    KubeflowKind("PyTorchJob", "pytorchReplicaSpecs", ("Master", "Worker"), "pytorch"),
    KubeflowKind("TFJob", "tfReplicaSpecs", _TF_ROLES, "tensorflow"),
    KubeflowKind("MPIJob", "mpiReplicaSpecs", ("Launcher", "Worker"), None, "Launcher"),
    KubeflowKind("XGBoostJob", "xgbReplicaSpecs", ("Master", "Worker"), "xgboost", "Master"),
    KubeflowKind("PaddleJob", "paddleReplicaSpecs", ("Master", "Worker"), "paddle"),
    KubeflowKind("JAXJob", "jaxReplicaSpecs", ("Worker",), "jax"),
)
