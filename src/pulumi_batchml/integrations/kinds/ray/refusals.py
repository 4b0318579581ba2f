"""Combinations of scheduling and lifecycle settings that KubeRay refuses, after admission."""

from collections.abc import Iterator

from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import KeyPath
from pulumi_batchml.integrations.kinds.ray import read as ray

Refusal = tuple[KeyPath, str, str]
"""Where it is, the problem, and the fix."""

# The others add a suffix to make their cluster's name.
_NAME_LENGTHS = {"RayCluster": 53, "RayJob": 47, "RayService": 47}


def refusals(entry: Entry) -> Iterator[Refusal]:
    kind, cluster = entry.kind[1], ray.CLUSTER_PATHS[entry.kind[1]]
    if kind == "RayJob":
        yield from _of_job(entry, cluster)
    groups = entry.at(*cluster, "workerGroupSpecs") if ray.autoscales(entry) else None
    for index in [index for index, group in enumerate(groups or ()) if group.get("suspend")]:
        path = (*cluster, "workerGroupSpecs", index, "suspend")
        yield path, "suspends a group under the autoscaler", "set its maxReplicas to 0 instead"
    name = entry.at("metadata", "name") or f"{entry.name}xxxxx"
    if (excess := len(name) - _NAME_LENGTHS[kind]) > 0:
        problem = f"has a name of over {_NAME_LENGTHS[kind]} characters"
        yield ("metadata", "name"), problem, f"shorten it by {excess}"


def _of_job(entry: Entry, cluster: KeyPath) -> Iterator[Refusal]:
    mode, ends = ray.submission_mode(entry), entry.at("spec", "shutdownAfterJobFinishes")
    if mode == "SidecarMode":
        for key in ("submitterPodTemplate", "submitterConfig", "clusterSelector"):
            if entry.at("spec", key):
                yield ("spec", key), f"has a {key} in {mode}", "remove it, or use K8sJobMode"
        path = (*cluster, "headGroupSpec", "template", "spec", "restartPolicy")
        if entry.at(*path) not in (None, "", "Never"):
            yield path, f"restarts its head in {mode}", "remove that restartPolicy"
    if entry.at("spec", "backoffLimit") and (
        mode == "InteractiveMode" or ray.borrows_cluster(entry)
    ):
        beside = "a clusterSelector" if ray.borrows_cluster(entry) else mode
        yield ("spec", "backoffLimit"), f"has a backoffLimit beside {beside}", "remove it"
    if ends and entry.at("spec", "deletionStrategy", "deletionRules"):
        problem = "has deletionRules beside shutdownAfterJobFinishes"
        yield ("spec", "shutdownAfterJobFinishes"), problem, "remove one of them"
    for key in () if ends else ("suspend", "ttlSecondsAfterFinished"):
        if entry.at("spec", key):
            problem = f"has {key} without shutdownAfterJobFinishes"
            yield ("spec", key), problem, "set that to true, or remove this"
