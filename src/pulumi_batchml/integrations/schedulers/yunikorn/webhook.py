"""What the guard's webhook does on YuniKorn. It runs in the cluster: standard library only."""

import hashlib

from pulumi_batchml.agent.webhook import Patch, PodChanges
from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.core.model.labels import RUN, RUN_OF_OWNER
from pulumi_batchml.integrations.schedulers.yunikorn.keys import (
    YUNIKORN_APP_ID,
    YUNIKORN_NAME,
    YUNIKORN_TASK_GROUPS,
)
from pulumi_batchml.integrations.schedulers.yunikorn.webhook_exceptions import (
    APP_ID_LABELS,
    RUN_MARKS,
    comes_after_gang,
    run_of,
)

_ID_LABELS = {YUNIKORN_APP_ID, "applicationId", *APP_ID_LABELS}


class YuniKornChanges(PodChanges):
    scheduler = YUNIKORN_NAME

    def of_new(self, pod: Manifest, request: Manifest) -> Patch:
        return name_run(pod, request)

    def of_status(self, pod: Manifest) -> Patch:
        return forget_task_groups(pod)


def name_run(pod: Manifest, request: Manifest) -> Patch:
    """Gives the pods of one run an application that no other run has.

    A gang forms once for each application, and one lingers after its pods have gone.
    """
    if pod["spec"].get("schedulerName") != YUNIKORN_NAME:
        return []
    labels, annotations = (pod["metadata"].get(key) or {} for key in ("labels", "annotations"))
    has_id = YUNIKORN_APP_ID in annotations or labels.keys() & _ID_LABELS
    if has_id and annotations.get(RUN) not in (RUN_OF_OWNER, *RUN_MARKS):
        return []
    owners = [one for one in pod["metadata"].get("ownerReferences") or () if one.get("controller")]
    run = owners[0]["uid"] if owners else request["uid"]
    patch: Patch = [{"op": "add", "path": _annotation_path(RUN), "value": "named"}]
    if comes_after_gang(pod):
        patch += _without_task_groups(pod)
    else:
        run = run_of(pod) or run
    digest = hashlib.sha256(f"{request.get('namespace')}/{run}".encode()).hexdigest()[:10]
    value = labels | {YUNIKORN_APP_ID: f"{labels.get(YUNIKORN_APP_ID, 'pod')[:40]}-{digest}"}
    return [*patch, {"op": "add", "path": "/metadata/labels", "value": value}]


def forget_task_groups(pod: Manifest) -> Patch:
    """A restarted YuniKorn would reserve again for a gang whose running pods still have them."""
    return _without_task_groups(pod) if pod.get("spec", {}).get("nodeName") else []


def _without_task_groups(pod: Manifest) -> Patch:
    has_groups = YUNIKORN_TASK_GROUPS in (pod["metadata"].get("annotations") or ())
    return [{"op": "remove", "path": _annotation_path(YUNIKORN_TASK_GROUPS)}] if has_groups else []


def _annotation_path(key: str) -> str:
    return f"/metadata/annotations/{key.replace('/', '~1')}"


PROVIDES = (YuniKornChanges(),)
