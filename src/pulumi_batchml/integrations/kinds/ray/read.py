"""RayCluster, RayJob and RayService, as KubeRay turns them into pods and groups."""

from collections.abc import Mapping, Sequence
from typing import Any

from pulumi_batchml.core.jobs import fields
from pulumi_batchml.core.jobs.family import Family, families_asked_by, first_mark, queue_keys
from pulumi_batchml.core.jobs.gang_flags import GangFlag, operator_family
from pulumi_batchml.core.jobs.membership import enrolled, family_of_pods, group_named
from pulumi_batchml.core.jobs.surroundings import Surroundings
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import KeyPath, dig
from pulumi_batchml.core.kube.shapes import RESOURCES
from pulumi_batchml.core.kube.unknown import attempt, is_unknown
from pulumi_batchml.core.model.controller import Controller
from pulumi_batchml.core.model.gang import Added, Gang, Role
from pulumi_batchml.integrations.kinds.ray.keys import (
    CLUSTER_LABEL,
    HEAD,
    NODE_TYPE_LABEL,
    SUBMITTER,
)

RAY = "kuberay"
CLUSTER_PATHS: Mapping[str, KeyPath] = {
    "RayCluster": ("spec",),
    "RayJob": ("spec", "rayClusterSpec"),
    "RayService": ("spec", "rayClusterConfig"),
}
GANG_LABEL = "ray.io/gang-scheduling-enabled"
PRIORITY_LABEL = "ray.io/priority-class-name"
NO_MAXIMUM = 2**31 - 1

_MODES = ("K8sJobMode", "SidecarMode", "HTTPMode", "InteractiveMode")
_CLUSTER_SHAPE = {
    "enableInTreeAutoscaling": bool,
    "autoscalerOptions": {"resources": RESOURCES},
    "workerGroupSpecs": [{"groupName": str, "suspend": bool}],
}
_WAIT_FOR_GCS = fields.container("wait-gcs-ready", {"cpu": "200m", "memory": "256Mi"})
_AUTOSCALER = fields.container("autoscaler", {"cpu": "500m", "memory": "512Mi"})
SUBMITTER_REQUESTS = {"cpu": "500m", "memory": "200Mi"}
_SUBMITTER = fields.container(
    "ray-job-submitter", SUBMITTER_REQUESTS, {"cpu": "1", "memory": "1Gi"}
)


def read_ray(entry: Entry, around: Surroundings) -> Gang:
    kind = entry.kind[1]
    mode = submission_mode(entry)
    roles = [] if borrows_cluster(entry) else _cluster_roles(entry, CLUSTER_PATHS[kind], mode)
    if mode == "K8sJobMode":
        roles.append(_submitter(entry))

    operator = around.operator(RAY, entry.namespace)
    family = attempt(_family, entry, roles, around, operator)
    wiring: Any = attempt(_needs_operator, entry, roles, family, operator)
    family, is_wired = wiring if is_unknown(wiring) else family, wiring is True
    is_asked = attempt(lambda: GANG_LABEL in entry.labels) is True
    groups = family.pairing(RAY).groups if is_wired and isinstance(family, Family) else "never"
    makes_group = groups == "always" or (groups == "if-asked" and is_asked)
    gang = Gang(
        kind=kind,
        name=entry.name,
        namespace=entry.namespace,
        roles=tuple(roles),
        minimum=sum(role.minimum for role in roles if not role.starts_later),
        queue=attempt(first_mark, entry.labels, *queue_keys(RAY)),
        scheduler=None,
        priority_class=attempt(first_mark, entry.labels, PRIORITY_LABEL),
        is_elastic=attempt(autoscales, entry),
        entry=entry,
        operator=RAY,
        family=family,
        # A service's clusters get random names.
        group=entry.name if makes_group and kind != "RayService" else None,
        operator_groups=makes_group,
        runs_short=family is None and not is_asked,
        recreates_pods=True,
        deadline=fields.check_shape(entry.value, ("spec", "activeDeadlineSeconds"), int),
    )
    return enrolled(gang, operator_names=is_wired, overwrites=True)


def submission_mode(entry: Entry) -> str | None:
    if entry.kind[1] != "RayJob":
        return None
    mode = entry.at("spec", "submissionMode") or _MODES[0]
    if mode not in _MODES:
        raise fields.FieldError(("spec", "submissionMode"), f"must be one of {', '.join(_MODES)}")
    return str(mode)


def borrows_cluster(entry: Entry) -> bool:
    return entry.kind[1] == "RayJob" and bool(entry.at("spec", "clusterSelector"))


def autoscales(entry: Entry) -> bool:
    return bool(entry.at(*CLUSTER_PATHS[entry.kind[1]], "enableInTreeAutoscaling"))


def _cluster_roles(entry: Entry, base: KeyPath, mode: str | None) -> list[Role]:
    cluster = fields.required(entry.value, base, _CLUSTER_SHAPE)
    path = (*base, "headGroupSpec", "template")
    template = fields.pod_template(entry.value, path)

    def beside_head() -> tuple[Added, ...]:
        beside = [Added(_SUBMITTER)] if mode == "SidecarMode" else []
        if autoscales(entry):
            options = (*base, "autoscalerOptions")
            for section in ("requests", "limits"):
                fields.quantities(entry.value, (*options, "resources", section))
            given = {key: entry.at(*options, key) for key in ("resources", "securityContext")}
            own = {key: value for key, value in given.items() if value is not None}
            beside.append(Added(_AUTOSCALER | own, set_by="autoscalerOptions"))
        return tuple(beside)

    added = attempt(beside_head)
    size = fields.size_of(template, added)
    head = Role(HEAD, 1, 1, template, size, path, _labels(entry, HEAD, "head"), added=added)
    indexes = range(len(cluster.get("workerGroupSpecs") or ()))
    return [head, *(_workers(entry, (*base, "workerGroupSpecs", index)) for index in indexes)]


def _workers(entry: Entry, path: KeyPath) -> Role:
    job = entry.value
    name = fields.required(job, (*path, "groupName"), str)
    template = fields.pod_template(job, (*path, "template"))
    asked = fields.count(job, (*path, "replicas"), 0)
    fewest = fields.count(job, (*path, "minReplicas"), 0)
    most = fields.count(job, (*path, "maxReplicas"), NO_MAXIMUM, NO_MAXIMUM)
    hosts = fields.count(job, (*path, "numOfHosts"), 1)

    def sizes() -> tuple[int, int, int | None]:
        if fewest > most:
            raise fields.FieldError((*path, "minReplicas"), "is above maxReplicas; lower it")
        if entry.at(*path, "suspend"):
            return 0, 0, 0
        pods = min(max(asked, fewest), most) * hosts
        if not autoscales(entry):
            return pods, pods, 0
        return pods, fewest * hosts, None if most == NO_MAXIMUM else most * hosts - pods

    found: Any = attempt(sizes)
    replicas, minimum, growth = (found, found, found) if is_unknown(found) else found
    context = dig(template, "spec", "containers", 0, "securityContext")
    waiter = Added(
        _WAIT_FOR_GCS | {"securityContext": context},
        is_init=True,
        set_by="an init container of your own, under ENABLE_INIT_CONTAINER_INJECTION=false",
        is_certain=False,
    )
    return Role(
        str(name),
        replicas,
        minimum,
        template,
        fields.size_of(template, [waiter]),
        (*path, "template"),
        _labels(entry, name, "worker"),
        growth=growth,
        added=(waiter,),
    )


def _submitter(entry: Entry) -> Role:
    path: KeyPath = ("spec", "submitterPodTemplate")
    is_written = entry.at(*path) is not None
    default = {"spec": {"containers": [_SUBMITTER]}}
    template = fields.pod_template(entry.value, path) if is_written else default
    size = fields.size_of(template)
    return Role(SUBMITTER, 1, 1, template, size, path, starts_later=True, is_replaceable=True)


def _labels(entry: Entry, group: str, node_type: str) -> dict[str, str]:
    return {CLUSTER_LABEL: entry.name, "ray.io/group": group, NODE_TYPE_LABEL: node_type}


def _family(
    entry: Entry, roles: Sequence[Role], around: Surroundings, operator: Controller | None
) -> Family | None:
    labelled = families_asked_by(entry, RAY)
    wired = operator_family(operator)
    if wired in labelled:
        return wired
    return next(iter(labelled), None) or family_of_pods(roles, around) or wired


def _needs_operator(
    entry: Entry, roles: Sequence[Role], family: Family | None, operator: Controller | None
) -> bool:
    """False where the templates do all that KubeRay's integration would."""
    if family is None or operator_family(operator) is family:
        return family is not None
    if not roles or not roles[0].pod_spec.get("schedulerName"):
        return True
    if family.makes_pod_groups:
        return not group_named(roles, family)
    return family.pairing(RAY).groups != "never" and GANG_LABEL in entry.labels


class _RayFlag(GangFlag):
    def asks_for(self, operator: Controller) -> str | None:
        """The older flag names none."""
        return super().asks_for(operator) or (
            "" if operator.is_on("enable-batch-scheduler") else None
        )


PROVIDES = (_RayFlag(RAY, "batch-scheduler"),)
