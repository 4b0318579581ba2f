"""Every job kind that the platform knows."""

from collections.abc import Iterable

from pulumi_batchml.kube.objects import Manifest, api_group
from pulumi_batchml.workloads.fields import FieldError, check_shape
from pulumi_batchml.workloads.kind import JobKind
from pulumi_batchml.workloads.kubeflow import KUBEFLOW_KINDS
from pulumi_batchml.workloads.volcano_job import VolcanoJobKind

JOB_KINDS: tuple[JobKind, ...] = (*KUBEFLOW_KINDS, VolcanoJobKind())


def kind_of(obj: Manifest) -> JobKind | None:
    """None for an object that is no job of ours."""
    for kind in JOB_KINDS:
        if (obj.get("kind"), api_group(obj)) == (kind.kind, kind.group):
            if obj["apiVersion"] != kind.api_version:
                problem = f"{obj['apiVersion']} is not supported; use {kind.api_version}"
                raise FieldError(("apiVersion",), problem)
            check_shape(obj, ("metadata",), {"name": str, "namespace": str, "annotations": dict})
            return kind
    return None


def kinds_run_by(operators: Iterable[str]) -> list[JobKind]:
    """The kinds that a platform with these operators can run."""
    available = {None, *operators}
    return [kind for kind in JOB_KINDS if kind.operator in available]
