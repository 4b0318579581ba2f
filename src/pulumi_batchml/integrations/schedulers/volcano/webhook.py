"""What the guard's webhook does on Volcano. It runs in the cluster: standard library only."""

from pulumi_batchml.agent.webhook import Patch, PodChanges
from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.integrations.schedulers.volcano.keys import VOLCANO_NAME


class VolcanoChanges(PodChanges):
    scheduler = VOLCANO_NAME

    def of_status(self, pod: Manifest) -> Patch:
        return reveal_pod(pod)


def reveal_pod(pod: Manifest) -> Patch:
    """Shows Karpenter the whole gang.

    Volcano calls the pods that would fit Schedulable. Karpenter sees only the others, fits them
    onto those same free nodes, and so never launches enough.
    """
    return [
        {"op": "replace", "path": f"/status/conditions/{index}/reason", "value": "Unschedulable"}
        for index, condition in enumerate((pod.get("status") or {}).get("conditions") or ())
        if (condition.get("type"), condition.get("reason")) == ("PodScheduled", "Schedulable")
    ]


PROVIDES = (VolcanoChanges(),)
