"""The training operator's six kinds, as it turns them into pods."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pulumi_batchml.core.jobs import fields
from pulumi_batchml.core.jobs.family import Family, family_known_as
from pulumi_batchml.core.jobs.gang_flags import GangFlag, gang_flags, operator_family
from pulumi_batchml.core.jobs.membership import enrolled, family_of_pods, group_named
from pulumi_batchml.core.jobs.surroundings import Surroundings
from pulumi_batchml.core.jobs.torchrun import UNSEEN, launch_of, nodes_of
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import KeyPath, Manifest, dig
from pulumi_batchml.core.kube.unknown import attempt, is_unknown
from pulumi_batchml.core.model.controller import Controller
from pulumi_batchml.core.model.gang import Added, Gang, Role
from pulumi_batchml.errors import suggest

TRAINING = "training-operator"

POLICY = ("spec", "runPolicy", "schedulingPolicy")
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
_WAIT_FOR_MASTER = Added(
    fields.container(
        "init-pytorch", {"cpu": "50m", "memory": "10Mi"}, {"cpu": "100m", "memory": "20Mi"}
    ),
    is_init=True,
    set_by="the training operator's --pytorch-init-container-template-file",
    is_certain=False,
    flag="pytorch-init-container-template-file",
)
_DELIVER_KUBECTL = Added(
    fields.container(
        "kubectl-delivery", {"cpu": "100m", "memory": "512Mi", "ephemeral-storage": "5Gi"}
    ),
    is_init=True,
)


@dataclass(frozen=True)
class KubeflowReader:
    """The kinds differ only in names."""

    kind: str
    roles_field: str
    role_names: tuple[str, ...]
    container: str | None
    """The name that one container of each pod must have."""
    needed_role: str | None = None

    program = TRAINING
    role_label = "training.kubeflow.org/replica-type"
    overwrites_scheduler = False

    def read_among(self, entry: Entry, around: Surroundings) -> Gang:
        job = entry.value
        fields.check_shape(job, ("spec",), _SPEC_SHAPE)
        policy: KeyPath = POLICY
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
            self._role(entry, key, names, count, needed, sum(replicas))
            for key, count, needed in zip(names, replicas, minimums, strict=True)
        )
        # A launcher's name has no index, and so is no longer than the first worker's.
        attempt(fields.check_pod_names, job, [role for role in roles if role.name != "Launcher"])

        operator = around.operator(self.program, entry.namespace)
        queue = entry.at(*policy, "queue")
        family = attempt(self._family, roles, around, operator, queue)
        grouping: Any = attempt(self._makes_group, roles, family, operator)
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
            is_elastic=entry.at("spec", "elasticPolicy") is not None and not _is_fixed(roles),
            declared=fields.quantities(job, (*policy, "minResources")),
            entry=entry,
            operator=self.program,
            family=family,
            group=entry.name if makes_group else None,
            operator_groups=makes_group,
            waits_for_queue=makes_group,
            counted_limits="lone",
            deadline=entry.at("spec", "runPolicy", "activeDeadlineSeconds"),
            recreates_pods=attempt(self._recreates_pods, entry, names),
        )
        gang = self._as_made(gang)
        return enrolled(gang, operator_names=makes_group, overwrites=self.overwrites_scheduler)

    def _as_made(self, gang: Gang) -> Gang:
        """For another operator whose jobs have the same fields."""
        return gang

    def _role(
        self,
        entry: Entry,
        key: str,
        names: Mapping[str, str],
        replicas: int,
        minimum: int,
        pods: int,
    ) -> Role:
        name, path = names[key], ("spec", self.roles_field, key, "template")
        template = fields.pod_template(entry.value, path)
        attempt(self._check_role, name, replicas, template, path)
        labels = {
            "training.kubeflow.org/job-name": entry.name,
            self.role_label: name.lower(),
        }
        most: Any = entry.at("spec", "elasticPolicy", "maxReplicas") if name == "Worker" else None
        is_scaled = most is not None and entry.at("spec", "elasticPolicy", "metrics") is not None
        added = self.injected(name, names.values())
        return Role(
            key,
            replicas,
            minimum,
            template,
            fields.size_of(template, added),
            path,
            labels,
            growth=attempt(max, most - replicas, 0) if is_scaled else 0,
            operator_env=attempt(_torch_env, entry, pods) if self.kind == "PyTorchJob" else None,
            added=added,
        )

    def _recreates_pods(self, entry: Entry, keys: Iterable[str]) -> bool:
        policies = (entry.at("spec", self.roles_field, key, "restartPolicy") for key in keys)
        return any(p in _RESTARTING for p in policies)

    def _family(
        self,
        roles: Sequence[Role],
        around: Surroundings,
        operator: Controller | None,
        queue: str | None,
    ) -> Family | None:
        asked = family_of_pods(roles, around) or operator_family(operator)
        return asked or (family_known_as("", self.program) if queue else None)

    def _makes_group(
        self, roles: Sequence[Role], family: Family | None, operator: Controller | None
    ) -> bool:
        if family is None or family.pairing(self.program).groups == "never":
            return False
        return not group_named(roles, family) or operator_family(operator) is family

    def _scheduler(
        self, roles: Sequence[Role], family: Family | None, operator: Controller | None
    ) -> str | None:
        is_paired = isinstance(family, Family) and family.makes_pod_groups
        if operator and is_paired and operator_family(operator) is family:
            return operator.flag(gang_flags()[self.program].flag)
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

    def injected(self, role: str, roles: Iterable[str]) -> tuple[Added, ...]:
        """The init containers that the operator adds, which wait for the other role."""
        if (self.kind, role) == ("PyTorchJob", "Worker") and "Master" in roles:
            return (_WAIT_FOR_MASTER,)
        return (_DELIVER_KUBECTL,) if role == "Launcher" else ()


def _torch_env(entry: Entry, pods: int) -> dict[str, str]:
    is_elastic = entry.at("spec", "elasticPolicy") is not None
    env = {"PET_NNODES": UNSEEN if is_elastic else str(pods)}
    if is_elastic:
        env |= {"PET_RDZV_BACKEND": UNSEEN, "PET_RDZV_ENDPOINT": UNSEEN}
    if entry.at("spec", "pytorchReplicaSpecs", "Master") is not None:
        each = re.fullmatch(r"\d{1,9}", str(entry.at("spec", "nprocPerNode")))
        env["WORLD_SIZE"] = str(pods * (int(each[0]) if each else 1))
        env |= dict.fromkeys(("MASTER_ADDR", "PET_MASTER_ADDR", "RANK", "PET_NODE_RANK"), UNSEEN)
        env |= dict.fromkeys(("MASTER_PORT", "PET_MASTER_PORT"), _master_port(entry))
    return env


def _master_port(entry: Entry) -> str:
    """The operator adds a port of this name to a Master that has none."""
    containers = entry.at("spec", "pytorchReplicaSpecs", "Master", "template", "spec", "containers")
    if not isinstance(containers, list):
        return UNSEEN
    for ports in (dig(one, "ports") for one in containers):
        if not isinstance(ports, list | None):
            return UNSEEN
        for port in ports or ():
            if is_unknown(name := dig(port, "name")) or name == "pytorchjob-port":
                return str(number) if type(number := dig(port, "containerPort")) is int else UNSEEN
    return "23456"


def _is_fixed(roles: Iterable[Role]) -> bool:
    """Whether torchrun is told one number of nodes, which outranks an elasticPolicy."""
    nodes = nodes_of(filter(None, map(launch_of, roles)))
    return nodes is not None and nodes[0] == nodes[1] > 1


PROVIDES = (GangFlag(TRAINING, "gang-scheduler-name"),)
