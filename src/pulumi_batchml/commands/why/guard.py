"""Whether the guard answers, asked in the job's own namespace so that a researcher may."""

from collections.abc import Mapping, Sequence
from typing import Any

from pulumi_batchml.commands.why import status
from pulumi_batchml.commands.why.answer import Answer, Cause
from pulumi_batchml.commands.why.job_state import JobState
from pulumi_batchml.commands.why.schedulers import group_annotations
from pulumi_batchml.core.jobs.family import families
from pulumi_batchml.core.kube.objects import Manifest, annotation, dig, manifest
from pulumi_batchml.core.model import labels

_PLACEMENT = ("schedulerName", "nodeSelector", "tolerations", "securityContext", "schedulingGates")

REPAIR = "have an administrator run batchml doctor, which says what is wrong with the guard"


def guard_down(effect: str, evidence: Sequence[str]) -> Answer:
    return Answer(Cause.GUARD_DOWN, f"the guard does not answer, and {effect}", REPAIR, evidence)


def is_guard_answering(state: JobState) -> bool | None:
    """By a dry run of a pod like the job's. None if that cannot be tried."""
    roles = state.gang.roles if state.gang else ()
    templates = [*state.unplaced, *(role.template for role in roles)]
    if not templates:
        return None
    probe = _probe(templates[0], state.namespace)
    if state.budget and not status.is_at_gate(probe):  # Or it is refused while the guard is down.
        gates = probe["spec"].get("schedulingGates") or ()
        probe["spec"]["schedulingGates"] = [*gates, {"name": labels.QUOTA_GATE}]
    admitted = state.reader.dry_run(probe)
    return None if admitted is None else bool(annotation(admitted, labels.DO_NOT_DISRUPT))


def _marks() -> dict[str, list[str]]:
    """The labels and annotations that the policies for a team's pods look at."""
    marks = {"labels": [labels.QUEUE], "annotations": [labels.HELPER, *group_annotations()]}
    for family in families():
        section, key = family.queue_mark
        marks[section].append(key)
        if family.member_annotation:
            marks["annotations"].append(family.member_annotation)
    return marks


def _probe(like: Mapping[str, Any], namespace: str) -> Manifest:
    def kept(section: str) -> dict[str, str]:
        return {key: dig(like, "metadata", section, key) for key in _marks()[section]}

    first = like["spec"]["containers"][0]
    container = {"name": "probe"} | {key: first.get(key) for key in ("image", "securityContext")}
    return manifest(
        "v1",
        "Pod",
        f"{labels.GUARD}-probe",
        namespace=namespace,
        labels=kept("labels"),
        annotations=kept("annotations"),
        spec={key: like["spec"].get(key) for key in _PLACEMENT} | {"containers": [container]},
    )
