"""Checking a live cluster, or files against one. It only reads, and never a Secret."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pulumi_batchml.check.analysis.integration_kinds import own_kinds
from pulumi_batchml.check.analysis.node_classes import AUTO_MODE_CLASS
from pulumi_batchml.check.analysis.pool_versions import NODE_CLASS_KINDS, POOL_KINDS
from pulumi_batchml.check.analysis.snapshot import Complete, planned_entries
from pulumi_batchml.check.inputs import Inputs, read_inputs
from pulumi_batchml.commands.check.stack import prepare_entries
from pulumi_batchml.commands.prepare.cluster import description_in_cluster
from pulumi_batchml.commands.prepare.team import TeamView
from pulumi_batchml.core.jobs.family import families
from pulumi_batchml.core.jobs.readers import GANG_KINDS
from pulumi_batchml.core.jobs.status import status_of
from pulumi_batchml.core.kube.api import ApiError, KubeApi
from pulumi_batchml.core.kube.inventory import Entry, Kind
from pulumi_batchml.core.kube.objects import Manifest, dig
from pulumi_batchml.core.schedulers.setups import setup_classes
from pulumi_batchml.errors import InputError

_JOBS = {*GANG_KINDS, ("batch", "Job"), ("", "Pod")}
_KINDS = {
    *_JOBS,
    *POOL_KINDS,
    *NODE_CLASS_KINDS,
    AUTO_MODE_CLASS,
    *(("", kind) for kind in ("Namespace", "ConfigMap", "Service", "ResourceQuota", "LimitRange")),
    *(("apps", kind) for kind in ("Deployment", "StatefulSet", "DaemonSet")),
    *(("", kind) for kind in ("PersistentVolumeClaim", "PersistentVolume", "ServiceAccount")),
    ("storage.k8s.io", "StorageClass"),
    ("node.k8s.io", "RuntimeClass"),
    ("batch", "CronJob"),
    ("autoscaling", "HorizontalPodAutoscaler"),
    ("karpenter.sh", "NodeOverlay"),
    ("policy", "PodDisruptionBudget"),
    *(("scheduling.k8s.io", kind) for kind in ("PriorityClass", "PodGroup", "Workload")),
    ("kyverno.io", "ClusterPolicy"),
    *(("cert-manager.io", kind) for kind in ("Certificate", "Issuer")),
}
_ADMISSION = "admissionregistration.k8s.io"


@dataclass
class Seen:
    """What a cluster gave, and how much of it that is."""

    inputs: Inputs
    complete: Complete
    notes: list[str] = field(default_factory=list)


def read_with_cluster(
    context: str | None, paths: Sequence[str], team: str | None, exclude: Sequence[str]
) -> Seen:
    """The cluster with its unfinished jobs, or with the files in place of those and of namesakes.

    With `team`, jobs are prepared for it, and its description stands in for what is hidden.
    """
    inputs, hidden = read_inputs(paths, exclude), set[str]()
    described = description_in_cluster(team, context) if team else None
    if described:
        view = TeamView(described)
        inputs.entries = prepare_entries(inputs, lambda _: [view], named=paths)
    try:
        live = [Entry(obj) for obj in _objects(KubeApi(context=context), team, hidden)]
    except ApiError as error:
        raise InputError(
            f"cannot read the cluster: {error}\n  fix: check that kubectl reaches it, and log in"
        ) from None
    if paths:
        live = [entry for entry in live if entry.kind not in _JOBS]
    stand_ins = planned_entries(described.objects if described and hidden else ())
    around = {_identity(entry): entry for entry in (*stand_ins, *live)}
    for entry in inputs.entries:
        around.pop(_identity(entry), None)
    inputs.entries = [*around.values(), *inputs.entries]
    if not hidden:
        return Seen(inputs, Complete.EVERYTHING)
    note = f"not allowed to list in all namespaces: {', '.join(sorted(hidden))}"
    return Seen(inputs, Complete.PLATFORM if described else Complete.NOTHING, [note])


def _objects(api: KubeApi, team: str | None, hidden: set[str]) -> Iterator[Manifest]:
    for api_version, resource in _wanted(api):
        for namespace in [None, team] if team and resource["namespaced"] else [None]:
            try:
                yield from filter(_is_declared, api.list(api_version, resource["kind"], namespace))
                break
            except ApiError as error:
                if error.status != 403:
                    raise
                hidden.add(resource["name"])


def _wanted(api: KubeApi) -> Iterator[tuple[str, Manifest]]:
    """Each kind once, in the first version that serves it."""
    groups = {group["name"]: group["versions"] for group in api.request("GET", "/apis")["groups"]}
    groups[""] = [{"groupVersion": "v1"}]
    whole = {_ADMISSION, *(group for one in own_kinds() for group in one.groups)}
    # Each scheduler's first kind is its current one.
    kinds = _KINDS.union(
        *(family.group_kinds[:1] for family in families()),
        *(setup.queue_kinds[:1] for setup in setup_classes()),
    )
    found = {kind for one in own_kinds() for kind in one.unlisted}
    for group, versions in groups.items():
        is_whole = group in whole
        if not (is_whole or any(group == known for known, _ in kinds)):
            continue
        for api_version in (version["groupVersion"] for version in versions):
            listed = api.request("GET", f"/apis/{api_version}" if group else "/api/v1")
            for resource in listed["resources"]:
                kind = (group, resource["kind"])
                if (
                    "list" in resource["verbs"]
                    and kind not in found
                    and (is_whole or kind in kinds)
                ):
                    found.add(kind)
                    yield api_version, resource


def _is_declared(obj: Manifest) -> bool:
    """Not over, and not made for another object that speaks for it."""
    is_job = Entry(obj).kind in _JOBS
    if (is_job or obj["kind"] == "PodGroup") and dig(obj, "metadata", "ownerReferences"):
        return False
    return not is_job or status_of(obj).outcome(obj) is None


def _identity(entry: Entry) -> tuple[Kind, str | None, str]:
    return entry.kind, entry.namespace, entry.name
