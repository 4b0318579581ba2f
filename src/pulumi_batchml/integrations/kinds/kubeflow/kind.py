"""The six job kinds of the Kubeflow training operator, and the MPI operator's."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pulumi_batchml.core.jobs import fields
from pulumi_batchml.core.jobs.kind import AdmissionView, JobKind
from pulumi_batchml.core.jobs.membership import enrolled, family_of_pods, group_named
from pulumi_batchml.core.jobs.surroundings import (
    GANG_FLAGS,
    MPI,
    TRAINING,
    Surroundings,
    operator_family,
)
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import KeyPath, Manifest, branch, dig, discard
from pulumi_batchml.core.kube.quantity import UNIT
from pulumi_batchml.core.kube.resources import GPU
from pulumi_batchml.core.kube.unknown import attempt, is_unknown
from pulumi_batchml.core.model.controller import Controller
from pulumi_batchml.core.model.families import SCHEDULER_NAMES, Family
from pulumi_batchml.core.model.gang import Gang, Role
from pulumi_batchml.errors import suggest

# A lost node restarts every other rank, so the allowance grows with the gang.
_RESTARTS_PER_POD = 10

_POLICY = ("spec", "runPolicy", "schedulingPolicy")
_POLICY_SHAPE = {"queue": str, "priorityClass": str}
_SPEC_SHAPE = {
    "cleanPodPolicy": str,
    "elasticPolicy": {"minReplicas": int, "maxReplicas": int},
    "runPolicy": {
        "cleanPodPolicy": str,
        "activeDeadlineSeconds": int,
        "schedulingPolicy": _POLICY_SHAPE,
    },
}
# ExitCode also restarts a pod that failed before it had one.
_RESTARTING = ("OnFailure", "Always", "ExitCode")
_SINGLE_ROLES = {"PyTorchJob": ("Master",), "XGBoostJob": ("Master",), "MPIJob": ("Launcher",)}
_WAIT_FOR_MASTER = fields.requesting(cpu="50m", memory="10Mi")
_DELIVER_KUBECTL = fields.requesting(cpu="100m", memory="512Mi", ephemeral_storage="5Gi")


@dataclass(frozen=True)
class KubeflowKind(JobKind):
    """They differ only in names."""

    kind: str
    roles_field: str
    role_names: tuple[str, ...]
    container: str | None
    """The name that one container of each pod must have."""
    needed_role: str | None = None
    program: str = TRAINING

    api_version = "kubeflow.org/v1"
    operator = "training"

    def read_among(self, entry: Entry, around: Surroundings) -> Gang:
        job = entry.value
        fields.check_shape(job, ("spec",), _SPEC_SHAPE)
        policy: KeyPath = _POLICY
        if not job["apiVersion"].endswith(("/v1", "/v2beta1")) and entry.at(*policy) is None:
            policy = ("spec", "schedulingPolicy")  # From before runPolicy.
            fields.check_shape(job, policy, _POLICY_SHAPE)
        base = ("spec", self.roles_field)
        names = {key: self._role_name(key) for key in fields.required(job, base, dict)}
        if self.needed_role not in (None, *names.values()):
            raise fields.FieldError(base, f"has no {self.needed_role}; add one")
        replicas = [
            fields.count(job, (*base, key, "replicas"), self._default_replicas(name))
            for key, name in names.items()
        ]
        minimum = fields.count(job, (*policy, "minAvailable"), sum(replicas))
        minimums = fields.spread_over_roles(minimum, replicas)
        roles = tuple(
            self._role(entry, key, names, count, needed)
            for key, count, needed in zip(names, replicas, minimums, strict=True)
        )
        attempt(fields.check_pod_names, job, roles)

        operator = around.operator(self.program, entry.namespace)
        queue = entry.at(*policy, "queue")
        family = attempt(_family, roles, around, operator, queue)
        grouping: Any = attempt(_makes_group, roles, family, operator)
        family, makes_group = grouping if is_unknown(grouping) else family, grouping is True
        gang = Gang(
            kind=self.kind,
            name=entry.name,
            namespace=entry.namespace,
            roles=roles,
            minimum=minimum,
            queue=queue,
            scheduler=attempt(self._scheduler, roles, family, operator),
            priority_class=entry.at(*policy, "priorityClass"),
            is_elastic=entry.at("spec", "elasticPolicy") is not None,
            declared=fields.quantities(job, (*policy, "minResources")),
            entry=entry,
            operator=self.program,
            family=family,
            group=entry.name if makes_group else None,
            operator_groups=makes_group,
            is_grouped=family is Family.KAI and self.kind != "PaddleJob",
            waits_for_queue=makes_group and self.program == TRAINING,
            counted_limits="lone" if self.program == TRAINING else "all",
            deadline=entry.at("spec", "runPolicy", "activeDeadlineSeconds"),
            recreates_pods=attempt(self._recreates_pods, entry, names),
        )
        return enrolled(gang, operator_names=makes_group, overwrites=self.program == MPI)

    def spell_out(self, job: Manifest) -> None:
        roles = self.read(job).roles
        for role in roles:  # Some kinds' webhooks refuse a role with no replicas key.
            job["spec"][self.roles_field][role.name]["replicas"] = role.replicas
        # The operator never looks at the elastic minimum, and would wait for every worker.
        fewest = dig(job, "spec", "elasticPolicy", "minReplicas")
        if fewest and dig(job, *_POLICY, "minAvailable") is None:
            branch(job, *_POLICY)["minAvailable"] = sum(min(r.replicas, fewest) for r in roles)

    def cap(self, job: Manifest, role: Role, pods: int) -> None:
        job["spec"][self.roles_field][role.name]["replicas"] = min(role.replicas, pods)
        if role.growth:
            job["spec"]["elasticPolicy"]["maxReplicas"] = pods

    def enqueue(self, job: Manifest, scheduler: str, queue: str) -> None:
        policy = branch(job, *_POLICY)
        policy["queue"] = queue
        if policy.get("minResources") is not None:
            gang = self.read(job)
            if gang.declared.get(GPU, 0) < (needed := gang.minimum_requests.get(GPU, 0)):
                policy["minResources"][GPU] = needed // UNIT

    def dequeue(self, job: Manifest) -> None:
        discard(job, _POLICY, "queue", "priorityClass", "minResources")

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

    def _role(
        self, entry: Entry, key: str, names: Mapping[str, str], replicas: int, minimum: int
    ) -> Role:
        name, path = names[key], ("spec", self.roles_field, key, "template")
        template = fields.pod_template(entry.value, path)
        attempt(self._check_role, name, replicas, template, path)
        labels = {
            "training.kubeflow.org/job-name": entry.name,
            "training.kubeflow.org/replica-type": name.lower(),
        }
        most: Any = entry.at("spec", "elasticPolicy", "maxReplicas") if name == "Worker" else None
        is_scaled = most is not None and entry.at("spec", "elasticPolicy", "metrics") is not None
        return Role(
            key,
            replicas,
            minimum,
            template,
            fields.size_of(template, init=self._injected(name, names)),
            path,
            labels,
            starts_later=attempt(self._waits_for_workers, entry, name),
            growth=attempt(max, most - replicas, 0) if is_scaled else 0,
        )

    def _recreates_pods(self, entry: Entry, keys: Iterable[str]) -> bool:
        policies = (entry.at("spec", self.roles_field, key, "restartPolicy") for key in keys)
        return self.program == TRAINING and any(p in _RESTARTING for p in policies)

    def _waits_for_workers(self, entry: Entry, role: str) -> bool:
        is_launcher = self.program == MPI and role == "Launcher"
        return is_launcher and entry.at("spec", "launcherCreationPolicy") == "WaitForWorkersReady"

    def _scheduler(
        self, roles: Sequence[Role], family: Family | None, operator: Controller | None
    ) -> str | None:
        if operator and family is Family.COSCHEDULING and operator_family(operator) is family:
            return operator.flag(GANG_FLAGS[self.program])
        if family is Family.VOLCANO:
            return SCHEDULER_NAMES[family]
        return next(filter(None, (role.pod_spec.get("schedulerName") for role in roles)), None)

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

    def _injected(self, role: str, names: Mapping[str, str]) -> list[Manifest]:
        if (self.kind, role) == ("PyTorchJob", "Worker") and "Master" in names.values():
            return [_WAIT_FOR_MASTER]
        return [_DELIVER_KUBECTL] if role == "Launcher" and self.program == TRAINING else []


def _family(
    roles: Sequence[Role], around: Surroundings, operator: Controller | None, queue: str | None
) -> Family | None:
    asked = family_of_pods(roles, around) or operator_family(operator)
    return asked or (Family.VOLCANO if queue else None)


def _makes_group(roles: Sequence[Role], family: Family | None, operator: Controller | None) -> bool:
    if family not in (Family.VOLCANO, Family.COSCHEDULING):
        return False
    return not group_named(roles, family) or operator_family(operator) is family


_TF_ROLES = ("Chief", "Master", "PS", "Worker", "Evaluator")

KUBEFLOW_KINDS = (
    KubeflowKind("PyTorchJob", "pytorchReplicaSpecs", ("Master", "Worker"), "pytorch"),
    KubeflowKind("TFJob", "tfReplicaSpecs", _TF_ROLES, "tensorflow"),
    KubeflowKind("MPIJob", "mpiReplicaSpecs", ("Launcher", "Worker"), None, "Launcher"),
    KubeflowKind("XGBoostJob", "xgbReplicaSpecs", ("Master", "Worker"), "xgboost", "Master"),
    KubeflowKind("PaddleJob", "paddleReplicaSpecs", ("Master", "Worker"), "paddle"),
    KubeflowKind("JAXJob", "jaxReplicaSpecs", ("Worker",), "jax"),
)

MPI_V2 = KubeflowKind("MPIJob", "mpiReplicaSpecs", ("Launcher", "Worker"), None, "Launcher", MPI)
"""The MPI operator's kind of the same name, which the platform reads and does not run."""
