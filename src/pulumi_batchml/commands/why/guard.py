"""Whether the guard answers, asked in the job's own namespace so that a researcher may."""

from collections.abc import Mapping, Sequence
from typing import Any

from pulumi_batchml.commands.why.answer import Answer, Cause
from pulumi_batchml.commands.why.job_state import Case
from pulumi_batchml.core.kube.objects import Manifest, annotation, dig, manifest
from pulumi_batchml.core.model import labels
from pulumi_batchml.integrations.schedulers.kai.keys import KAI_QUEUE
from pulumi_batchml.integrations.schedulers.volcano.keys import VOLCANO_GROUP, VOLCANO_QUEUE
from pulumi_batchml.integrations.schedulers.yunikorn.keys import YUNIKORN_QUEUE, YUNIKORN_TASK_GROUP

# What the policies for a team's pods look at.
_LABELS = (YUNIKORN_QUEUE, KAI_QUEUE, labels.QUEUE)
_ANNOTATIONS = (
    *VOLCANO_GROUP,
    VOLCANO_QUEUE,
    YUNIKORN_TASK_GROUP,
    labels.HELPER,
)
_PLACEMENT = ("schedulerName", "nodeSelector", "tolerations", "securityContext", "schedulingGates")

REPAIR = "have an administrator run batchml doctor, which says what is wrong with the guard"


def guard_down(effect: str, evidence: Sequence[str]) -> Answer:
    return Answer(Cause.GUARD_DOWN, f"the guard does not answer, and {effect}", REPAIR, evidence)


def is_guard_answering(case: Case) -> bool | None:
    """By a dry run of a pod like the job's. None if that cannot be tried."""
    roles = case.gang.roles if case.gang else ()
    templates = [*case.unplaced, *(role.template for role in roles)]
    admitted = case.sight.rehearse(_probe(templates[0], case.namespace)) if templates else None
    return None if admitted is None else bool(annotation(admitted, labels.DO_NOT_DISRUPT))


def _probe(like: Mapping[str, Any], namespace: str) -> Manifest:
    def kept(section: str, keys: Sequence[str]) -> dict[str, str]:
        return {key: dig(like, "metadata", section, key) for key in keys}

    first = like["spec"]["containers"][0]
    container = {"name": "probe"} | {key: first.get(key) for key in ("image", "securityContext")}
    return manifest(
        "v1",
        "Pod",
        f"{labels.GUARD}-probe",
        namespace=namespace,
        labels=kept("labels", _LABELS),
        annotations=kept("annotations", _ANNOTATIONS),
        spec={key: like["spec"].get(key) for key in _PLACEMENT} | {"containers": [container]},
    )
