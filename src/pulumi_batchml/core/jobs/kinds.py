"""The job kinds that the platform runs."""

from collections.abc import Iterable

from pulumi_batchml.core.jobs.family import families
from pulumi_batchml.core.jobs.fields import FieldError, required
from pulumi_batchml.core.jobs.kind import JobKind
from pulumi_batchml.core.kube.objects import Manifest, api_group
from pulumi_batchml.errors import nearest
from pulumi_batchml.integrations import registry

JOB_KINDS = registry.provided("kind", JobKind)

NEAR_MISS = 0.8
_METADATA = {
    "name": str,
    "generateName": str,
    "namespace": str,
    "labels": dict,
    "annotations": dict,
}


def kind_of(obj: Manifest) -> JobKind | None:
    """None for an object that is no job of ours. A near miss is an error, and is not skipped."""
    known = {kind.kind: kind for kind in JOB_KINDS}
    name = nearest(str(obj.get("kind")), known, NEAR_MISS)
    if name is None or not nearest(api_group(obj), [known[name].group], NEAR_MISS):
        return None
    kind = known[name]
    for key, expected in (("kind", kind.kind), ("apiVersion", kind.api_version)):
        if obj[key] != expected:
            raise FieldError((key,), f"{obj[key]} is not supported; use {expected}")
    metadata = required(obj, ("metadata",), _METADATA)
    if not metadata.get("generateName"):
        required(obj, ("metadata", "name"), str)
    return kind


def is_preparable(obj: Manifest) -> bool:
    written = (obj.get("apiVersion"), obj.get("kind"))
    return any((kind.api_version, kind.kind) == written for kind in JOB_KINDS)


def kinds_run_by(operators: Iterable[str], scheduler: str | None = None) -> list[JobKind]:
    """The kinds that a platform with these controllers can run."""
    scheduler = scheduler or families()[0].release.name
    available = {None, *operators}
    return [
        kind
        for kind in JOB_KINDS
        if kind.operator in available and kind.scheduler in (None, scheduler)
    ]
