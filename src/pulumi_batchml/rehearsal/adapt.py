"""Taking out of a job what only AWS could give it, so that it does not wait for that."""

import copy
import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from pulumi_batchml.core.jobs.status import status_of
from pulumi_batchml.core.kube.objects import Manifest, branch, dig
from pulumi_batchml.core.kube.placement import ZONE
from pulumi_batchml.core.model import labels
from pulumi_batchml.plan.render.sandbox import DEFAULT_ZONES
from pulumi_batchml.rehearsal.jobs import Job
from pulumi_batchml.rehearsal.report import Note
from pulumi_batchml.rehearsal.scenario import every_pool
from pulumi_batchml.sandbox.traits import scheduler_traits, traits_of
from pulumi_batchml.spec.platform import PlatformSpec

_ONLY_ON_EC2 = ("karpenter.k8s.aws/", "topology.k8s.aws/", "topology.kubernetes.io/region")
_NO_STORAGE = "the claims that it makes are left out: the sandbox provisions no storage"


def adapted(job: Job, spec: PlatformSpec, on_aws: bool = False) -> Job:
    """With a note for each change. The nodes of the local AWS have all of EC2's labels."""
    pools = every_pool(spec)
    zones = {zone for name in job.nodes if name in pools for zone in pools[name].all_zones}
    manifest = copy.deepcopy(job.manifest)
    faked = None if on_aws else zones or {*DEFAULT_ZONES}
    changes = [*_adapt_whole(manifest), *_adapt(manifest, faked)]
    notes = [Note(job.id, text) for text in dict.fromkeys(changes)]
    return replace(job, manifest=manifest, notes=[*job.notes, *notes])


def marked(job: Job, annotations: Mapping[str, str]) -> Manifest:
    """The job, with those on all of its pods."""
    manifest = copy.deepcopy(job.manifest)
    for role in job.kind.read(manifest).roles if annotations else ():
        with job.kind.template(manifest, role) as template:
            branch(template, "metadata", "annotations").update(annotations)
    return manifest


def _adapt_whole(job: Manifest) -> Iterator[str]:
    if (status := status_of(job)).is_suspended(job):
        *holder, key = status.suspend
        dig(job, *holder)[key] = False
        yield "it is suspended, and ran as if resumed"
    if traits_of(job).drop_own_claims(job):
        yield _NO_STORAGE


def _adapt(value: Any, zones: set[str] | None) -> Iterator[str]:
    """In place, and at any depth, since each kind keeps its pods' fields somewhere else."""
    if isinstance(value, dict):
        yield from _adapt_selection(value, zones) if zones else ()
        yield from _adapt_volumes(value)
        for key in (key for one in scheduler_traits() for key in one.pod_copies):
            if isinstance(text := value.get(key), str):
                copies = json.loads(text)
                if list(_adapt(copies, zones)):
                    value[key] = json.dumps(copies)
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from _adapt(item, zones)


def _adapt_selection(holder: Manifest, zones: set[str]) -> Iterator[str]:
    """The checks have matched these terms with the real machines."""

    def is_lacking(key: Any, values: list[Any]) -> bool:
        if key == labels.CAPACITY_TYPE:
            return values == ["reserved"]
        if key == ZONE:
            return bool(values) and zones.isdisjoint(values)
        return str(key).startswith(_ONLY_ON_EC2)

    dropped = []
    if isinstance(selector := holder.get("nodeSelector"), dict):
        dropped += [key for key, value in selector.items() if is_lacking(key, [value])]
        holder["nodeSelector"] = {k: v for k, v in selector.items() if k not in dropped}
    node_terms = [*(holder.get("nodeSelectorTerms") or ()), holder.get("preference")]
    for term in (one for terms in node_terms for one in dig(terms, "matchExpressions") or ()):
        wanted = term.get("values") if term.get("operator") == "In" else None
        if is_lacking(term.get("key"), wanted or []):
            dropped.append(term["key"])
            term.clear()  # An empty list of terms would match no node.
            term.update(key=labels.POOL, operator="Exists")
    yield from (f"its choice of {key} is left out: fake machines lack it" for key in dropped)


def _adapt_volumes(holder: Manifest) -> Iterator[str]:
    volumes = holder.get("volumes")
    for volume in volumes if isinstance(volumes, list) else ():
        if dig(volume, "ephemeral"):
            del volume["ephemeral"]
            volume["emptyDir"] = {}
            yield _NO_STORAGE
