"""What the guard's webhook does on YuniKorn. It runs in the cluster: standard library only."""

from pulumi_batchml.agent.webhook import Patch, PodChanges
from pulumi_batchml.core.kube.objects import Manifest, annotation
from pulumi_batchml.integrations.schedulers.yunikorn.keys import YUNIKORN_NAME, YUNIKORN_TASK_GROUPS


class YuniKornChanges(PodChanges):
    scheduler = YUNIKORN_NAME

    def of_status(self, pod: Manifest) -> Patch:
        return forget_task_groups(pod)


def forget_task_groups(pod: Manifest) -> Patch:
    """A restarted YuniKorn would reserve again for a gang whose running pods still have them."""
    if not (pod.get("spec", {}).get("nodeName") and annotation(pod, YUNIKORN_TASK_GROUPS)):
        return []
    key = YUNIKORN_TASK_GROUPS.replace("/", "~1")
    return [{"op": "remove", "path": f"/metadata/annotations/{key}"}]


PROVIDES = (YuniKornChanges(),)
