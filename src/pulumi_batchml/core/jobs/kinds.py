"""The job kinds that the platform runs."""

import functools
from collections.abc import Iterable

from pulumi_batchml.core.jobs.family import families
from pulumi_batchml.core.jobs.fields import FieldError, required
from pulumi_batchml.core.jobs.kind import JobKind
from pulumi_batchml.core.kube.objects import Manifest, api_group, dig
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


def kind_of(obj: Manifest, on_purpose: bool = False) -> JobKind | None:
    """None for an object that is no job of ours. A near miss is an error, and is not skipped.

    `on_purpose` takes an object of a native kind even if it does not ask for the platform.
    """
    kind = _nearest_kind(obj)
    if kind is None or not (on_purpose or kind.asks_for_platform(obj)):
        return None
    for key, expected in (("kind", kind.kind), ("apiVersion", kind.api_version)):
        if obj[key] not in (expected, *kind.older_versions) and kind is not exact_kind(obj):
            raise FieldError((key,), f"{obj[key]} is not supported; use {expected}")
    metadata = required(obj, ("metadata",), _METADATA)
    if not metadata.get("generateName"):
        required(obj, ("metadata", "name"), str)
    return kind


def _nearest_kind(obj: Manifest) -> JobKind | None:
    """Kinds of one name are told apart by their group, and then by their version."""
    group, written = api_group(obj), str(obj.get("kind"))
    alike = [kind for kind in JOB_KINDS if (kind.group, kind.kind) == (group, written)]
    if not alike:
        # Kubernetes has too many short names for a guess among its own kinds.
        guessed = [k for k in JOB_KINDS if not k.is_native and nearest(group, [k.group], NEAR_MISS)]
        name = nearest(written, (kind.kind for kind in guessed), NEAR_MISS)
        alike = [kind for kind in guessed if kind.kind == name]
    exact = (kind for kind in alike if kind.api_version == obj.get("apiVersion"))
    return exact_kind(obj) or next(exact, alike[0] if alike else None)


def exact_kind(obj: Manifest) -> JobKind | None:
    """Whatever it asks for."""
    kind, others = _kinds_of(str(obj.get("apiVersion")), str(obj.get("kind")))
    return next((k for k in others if k.manager and dig(obj, *k.manager[0]) == k.manager[1]), kind)


@functools.lru_cache(maxsize=1024)
def _kinds_of(version: str, name: str) -> tuple[JobKind | None, list[JobKind]]:
    alike = (kind for kind in JOB_KINDS if kind.kind == name)
    kind = next((one for one in alike if version in (one.api_version, *one.older_versions)), None)
    return kind, other_versions(kind) if kind else []


def other_versions(kind: JobKind) -> list[JobKind]:
    """Those of its group and name, which other operators run."""
    return [k for k in JOB_KINDS if k is not kind and (k.group, k.kind) == (kind.group, kind.kind)]


def is_preparable(obj: Manifest) -> bool:
    kind = exact_kind(obj)
    return kind is not None and kind.asks_for_platform(obj)


def kinds_run_by(operators: Iterable[str], scheduler: str | None = None) -> list[JobKind]:
    """The kinds that a platform with these controllers adds to Kubernetes' own."""
    scheduler = scheduler or families()[0].release.name
    available = {None, *operators}
    return [
        kind
        for kind in JOB_KINDS
        if kind.operator in available and kind.scheduler in (None, scheduler) and not kind.is_native
    ]
