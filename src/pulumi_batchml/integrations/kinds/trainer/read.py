"""Trainer v2: a TrainJob is its runtime's JobSet, with its own changes."""

from collections.abc import Mapping
from typing import Any

from pulumi_batchml.cheap import changed
from pulumi_batchml.core.jobs import fields
from pulumi_batchml.core.jobs.checked_kinds import MissingTemplateError, Reader
from pulumi_batchml.core.jobs.family import families_asked_by, pairings_of, queue_keys
from pulumi_batchml.core.jobs.membership import enrolled, family_of_pods
from pulumi_batchml.core.jobs.surroundings import Surroundings
from pulumi_batchml.core.jobs.torchrun import UNSEEN
from pulumi_batchml.core.kube.inventory import Entry, ForeignFieldError
from pulumi_batchml.core.kube.objects import Manifest, dig, merge_patch
from pulumi_batchml.core.kube.shapes import METADATA, POD_TEMPLATE, RESOURCES, FieldError
from pulumi_batchml.core.kube.unknown import attempt, otherwise
from pulumi_batchml.core.model.gang import Gang, Role
from pulumi_batchml.integrations.kinds.jobset.read import in_phases, jobset_roles

TRAINER = "trainer"
GROUP = "trainer.kubeflow.org"
RUNTIME_KINDS = ((GROUP, "ClusterTrainingRuntime"), (GROUP, "TrainingRuntime"))

STEP = "trainer.kubeflow.org/trainjob-ancestor-step"
_JOBSET = ("spec", "template", "spec")
_PATCHED_JOBS = [{"name": str, "template": {"spec": {"template": POD_TEMPLATE}}}]
_JOB_SHAPE = {
    "runtimeRef": {"name": str, "kind": str},
    "trainer": {
        "resourcesPerNode": RESOURCES,
        "env": [{"name": str}],
        "command": list,
        "args": list,
    },
    "annotations": dict,
    "activeDeadlineSeconds": int,
    "runtimePatches": [
        {
            "trainingRuntimeSpec": {
                "template": {"metadata": METADATA, "spec": {"replicatedJobs": _PATCHED_JOBS}}
            }
        }
    ],
    "podTemplateOverrides": [{"targetJobs": [dict], **POD_TEMPLATE}],
    "podSpecOverrides": [{"targetJobs": [dict], **POD_TEMPLATE["spec"]}],
}
_RUNTIME_SHAPE = {
    "mlPolicy": {"mpi": dict},
    "template": {"metadata": METADATA},
}
PATCHED_KEYS = (
    "nodeSelector",
    "affinity",
    "tolerations",
    "serviceAccountName",
    "volumes",
    "schedulingGates",
)


class MissingRuntimeError(MissingTemplateError):
    """The runtime that a TrainJob names is not among the objects."""


def read_train_job(entry: Entry, around: Surroundings, runtime: Entry | None = None) -> Gang:
    fields.required(entry.value, ("spec",), _JOB_SHAPE)
    name = fields.required(entry.value, ("spec", "runtimeRef", "name"), str)
    kind = entry.at("spec", "runtimeRef", "kind") or RUNTIME_KINDS[0][1]
    namespace = entry.namespace if kind == "TrainingRuntime" else None
    if (runtime := runtime or around.inventory.find((GROUP, kind), name, namespace)) is None:
        raise MissingRuntimeError(f"{kind}/{name}")
    for section in ("requests", "limits"):
        fields.quantities(entry.value, ("spec", "trainer", "resourcesPerNode", section))
    return _gang(entry, runtime, entry.value["spec"], around)


def read_runtime(entry: Entry, around: Surroundings) -> Gang:
    """What a TrainJob that changes nothing would be."""
    return _gang(entry, entry, {}, around)


def _gang(entry: Entry, runtime: Entry, job: Manifest, around: Surroundings) -> Gang:
    policies = {its.known_as: one for one, its in pairings_of(TRAINER) if its.known_as}
    try:
        spec = fields.required(runtime.value, ("spec",), _RUNTIME_SHAPE)
        shape = dict.fromkeys(policies, dict)
        policy = fields.check_shape(runtime.value, ("spec", "podGroupPolicy"), shape)
        plain = jobset_roles(runtime.value, _JOBSET, entry.name)
        default_nodes = fields.count(runtime.value, ("spec", "mlPolicy", "numNodes"), 1)
    except FieldError as error:
        raise ForeignFieldError(runtime, error) from None
    nodes = fields.count(entry.value, ("spec", "trainer", "numNodes"), default_nodes)
    roles = tuple(_role(role, runtime, job, nodes) for role in plain)

    asked = [one for name, one in policies.items() if (policy or {}).get(name) is not None]
    family = asked[0] if asked else attempt(family_of_pods, roles, around)
    if family is None:
        family = next(iter(families_asked_by(entry, TRAINER)), None)
    holders = [dig(spec, "template"), {"metadata": {"annotations": job.get("annotations")}}]
    holders += [dig(p, "trainingRuntimeSpec", "template") for p in job.get("runtimePatches") or ()]
    queues = [
        dig(one, "metadata", "annotations", key) for one in holders for key in queue_keys(TRAINER)
    ]
    classes = [role.pod_spec.get("priorityClassName") for role in roles]
    gang = Gang(
        kind=entry.kind[1],
        name=entry.name,
        namespace=entry.namespace,
        roles=roles,
        minimum=sum(role.replicas for role in roles),
        queue=attempt(lambda: str(_last(queues) or "") or None),
        scheduler=None,
        priority_class=_last(classes),
        entry=entry,
        related=() if entry is runtime else (runtime,),
        operator=TRAINER,
        family=family,
        group=entry.name if asked else None,
        operator_groups=bool(asked),
        counted_limits="none",
        deadline=job.get("activeDeadlineSeconds"),
    )
    return in_phases(enrolled(gang))


def is_sized_by_job(role: Role, runtime: Entry) -> bool:
    """Whether its container `node` takes the TrainJob's resources and variables."""
    launcher_trains = dig(runtime.at("spec", "mlPolicy", "mpi"), "runLauncherAsNode")
    return is_trainer(role, runtime) or bool(launcher_trains and role.name == "node")


def is_trainer(role: Role, runtime: Entry) -> bool:
    return bool(runtime.at(*role.path[:-2], "metadata", "labels", STEP) == "trainer")


def _role(role: Role, runtime: Entry, job: Manifest, nodes: int) -> Role:
    trains = is_trainer(role, runtime)
    mpi = runtime.at("spec", "mlPolicy", "mpi")
    launcher_trains = bool(mpi and mpi.get("runLauncherAsNode"))
    replicas = role.replicas
    if mpi is None:
        replicas = nodes if trains else replicas
    elif role.name == "node":
        replicas = attempt(max, nodes - 1, 1) if launcher_trains else nodes

    template = role.template
    for patch in _pod_patches(job, role.name):
        template = _patched(template, patch)
    if is_sized_by_job(role, runtime):
        trainer = job.get("trainer") or {}
        containers = [
            _as_node(container, trainer, trains) if container.get("name") == "node" else container
            for container in template["spec"]["containers"]
        ]
        template = {**template, "spec": {**template["spec"], "containers": containers}}
        _check_merged(template, trainer)
    size = fields.size_of(template)
    has_ranks = trains and runtime.at("spec", "mlPolicy", "torch") is not None
    env = attempt(_torch_env, nodes) if has_ranks else None
    sizes = {"replicas": replicas, "minimum": replicas, "requests": size}
    return changed(role, **sizes, template=template, entry=runtime, operator_env=env)


def _torch_env(nodes: int) -> dict[str, str]:
    given = ("PET_NODE_RANK", "PET_MASTER_ADDR", "PET_MASTER_PORT")
    return {"PET_NNODES": str(nodes)} | dict.fromkeys(given, UNSEEN)


def _patched(template: Mapping[str, Any], patch: Manifest) -> Manifest:
    """As a strategic merge, which joins volumes, mounts and gates by their keys."""

    def joined(old: Any, new: Any, key: str) -> Any:
        lists = [one for one in (old, new) if isinstance(one, list)]
        return [*{str(dig(item, key)): item for one in lists for item in one}.values()]

    old, new = template["spec"], patch["spec"]
    spec = {key: value for key, value in new.items() if key in PATCHED_KEYS}
    for key in (key for key in ("volumes", "schedulingGates") if isinstance(new.get(key), list)):
        spec[key] = joined(old.get(key), new[key], "name")
    patches = new.get("containers")
    mounts = {
        str(dig(one, "name")): dig(one, "volumeMounts")
        for one in (patches if isinstance(patches, list) else ())
    }
    spec["containers"] = [
        one | {"volumeMounts": joined(one.get("volumeMounts"), added, "mountPath")}
        if (added := mounts.get(str(one.get("name"))))
        else one
        for one in old["containers"]
    ]
    merged: Manifest = merge_patch(template, {"metadata": patch["metadata"], "spec": spec})
    return merged


def _as_node(container: Manifest, trainer: Mapping[str, Any], is_trainer: bool) -> Manifest:
    keys = ("image", "command", "args") if is_trainer else ()
    container = container | {key: trainer[key] for key in keys if trainer.get(key) is not None}
    resources: Manifest = otherwise(trainer.get("resourcesPerNode"), {})
    return container | {
        "resources": merge_patch(container.get("resources"), resources),
        "env": attempt(lambda: [*(container.get("env") or ()), *(trainer.get("env") or ())]),
    }


def _check_merged(template: Manifest, trainer: Mapping[str, Any]) -> None:
    try:
        if trainer.get("resourcesPerNode") is not None:
            attempt(fields.check_resources, template)
    except FieldError as error:
        problem = f"leaves a request for {error.path[-1]} that {error.problem}"
        raise FieldError(("spec", "trainer", "resourcesPerNode"), problem) from None


def _pod_patches(job: Manifest, name: str) -> list[Manifest]:
    """In the forms of this and earlier releases. None of them can size a container."""
    written = [
        override if key == "podTemplateOverrides" else {"spec": override}
        for key in ("podSpecOverrides", "podTemplateOverrides")
        for override in job.get(key) or ()
        if any(target.get("name") == name for target in override.get("targetJobs") or ())
    ]
    for patch in job.get("runtimePatches") or ():
        jobs = dig(patch, "trainingRuntimeSpec", "template", "spec", "replicatedJobs") or ()
        written += [dig(j, "template", "spec", "template") for j in jobs if j.get("name") == name]
    return [
        {key: patch.get(key) or {} for key in ("metadata", "spec")} for patch in written if patch
    ]


def _last(values: list[Any]) -> Any:
    return next((value for value in reversed(values) if value is not None), None)


PROVIDES = tuple(Reader(kind, read_runtime, "a template") for kind in RUNTIME_KINDS)
