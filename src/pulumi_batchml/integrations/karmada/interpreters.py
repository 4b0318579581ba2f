"""A ResourceInterpreterCustomization for each job kind, joined from the files in lua/.

Karmada's Lua cannot import, so a script is its files one after another. They share locals, since
a global would outlive the call and reach other scripts.
"""

import functools
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib import resources

from pulumi_batchml.core.jobs.kind import JobKind
from pulumi_batchml.core.jobs.kinds import JOB_KINDS
from pulumi_batchml.core.kube.objects import Manifest, manifest
from pulumi_batchml.core.model import labels
from pulumi_batchml.errors import InputError
from pulumi_batchml.integrations.karmada.built_ins import (
    AGGREGATION,
    COMPONENTS,
    DEPENDENCIES,
    HEALTH,
    RETENTION,
    sound_operations,
)
from pulumi_batchml.integrations.kinds.kubeflow.kind import KUBEFLOW_KINDS, KubeflowKind

STARTED = "batchml.io/started"
"""Annotation on a member's copy of a job with a standby: it has run there."""


@dataclass(frozen=True)
class _Parts:
    """The files that know a kind, by name and with spaces between."""

    roles: str
    """They define roles(job)."""
    references: str
    """They define referring_pods(job)."""
    health: str
    """They define is_healthy(job), has_started(job) and is_suspended(job)."""
    status: str | None = None
    """They define AggregateStatus. None: every release has a sound one."""
    retention: str | None = None
    """They define retain(desired, observed). None: nothing on a member changes the spec."""
    forgets_start: bool = False
    """Whether an update can make its status look as if it had never run."""


def _kubeflow(kind: str) -> _Parts:
    retention = "pytorch_retention" if kind == "PyTorchJob" else None
    return _Parts(
        "kubeflow_roles", "kubeflow_references", "kubeflow_health", "kubeflow_status", retention
    )


_RAY = ("ray_cluster ray_roles", "ray_cluster ray_references")
_PARTS: Mapping[str, _Parts] = {
    **{kind.kind: _kubeflow(kind.kind) for kind in KUBEFLOW_KINDS},
    "Job": _Parts(
        "volcano_roles", "volcano_references", "volcano_health", retention="volcano_retention"
    ),
    "RayCluster": _Parts(
        *_RAY, "ray_cluster_health", "ray_cluster_status", "ray_cluster_retention"
    ),
    "RayJob": _Parts(*_RAY, "ray_job_health", forgets_start=True),
    "SparkApplication": _Parts(
        "spark_settings spark_memory spark_roles",
        "spark_settings spark_references",
        "spark_health",
        forgets_start=True,
    ),
    "TrainJob": _Parts(
        "trainer_patches trainer_roles",
        "trainer_patches trainer_references",
        "trainer_health",
        "kubeflow_status",
        forgets_start=True,
    ),
}

KINDS: tuple[JobKind, ...] = tuple(kind for kind in JOB_KINDS if kind.kind in _PARTS)


def render_interpreters(
    kinds: Iterable[JobKind], version: str, *, failover: bool = False
) -> list[Manifest]:
    """Each has only the operations that this version of Karmada lacks or gets wrong.

    With `failover`, a job that has a standby is unhealthy only while it waits for its first start.
    """
    return [_customization(kind, version, failover) for kind in kinds]


def _customization(kind: JobKind, version: str, failover: bool) -> Manifest:
    if kind not in KINDS:
        covered = ", ".join(known.kind for known in KINDS)
        raise InputError(f"there is no Karmada interpreter for {kind.kind}; use one of {covered}")
    sound = sound_operations((kind.api_version, kind.kind), version)
    if failover:
        sound.discard(HEALTH)
    scripts = {
        operation: {"luaScript": _script(kind, files)}
        for operation, files in _files(_PARTS[kind.kind], failover).items()
        if operation not in sound
    }
    name = "volcano-job" if kind.kind == "Job" else kind.kind.lower()
    return manifest(
        "config.karmada.io/v1alpha1",
        "ResourceInterpreterCustomization",
        f"batchml-{name}",
        spec={
            "target": {"apiVersion": kind.api_version, "kind": kind.kind},
            "customizations": scripts,
        },
    )


def _files(parts: _Parts, failover: bool) -> dict[str, str]:
    """By operation."""
    health = f"conditions {parts.health}"
    files = {
        COMPONENTS: f"pod_size {parts.roles} components",
        DEPENDENCIES: f"references {parts.references} dependencies",
        HEALTH: f"{health} {'failover_health' if failover else 'health'}",
    }
    if parts.status:
        files[AGGREGATION] = f"conditions {parts.status}"
    if failover and parts.forgets_start:
        files[RETENTION] = f"{health} {parts.retention or 'no_retention'} failover_retention"
    elif parts.retention:
        files[RETENTION] = f"{parts.retention} retention"
    return files


def _script(kind: JobKind, files: str) -> str:
    code = "\n".join(_source(name) for name in ["tables", *files.split()])
    constants = {"KIND": kind.kind, "STANDBY": labels.STANDBY, "STARTED": STARTED}
    if isinstance(kind, KubeflowKind):
        constants["ROLES_FIELD"] = kind.roles_field
    header = (f"local {name} = {json.dumps(v)}\n" for name, v in constants.items() if name in code)
    return f"{''.join(header)}\n{code}".lstrip()


@functools.cache
def _source(name: str) -> str:
    return (resources.files(__package__) / "lua" / f"{name}.lua").read_text(encoding="utf-8")
