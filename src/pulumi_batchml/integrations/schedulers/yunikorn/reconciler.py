"""How the reconciler finds YuniKorn's gangs. It runs in the cluster: standard library only."""

from pulumi_batchml.agent.reconciler.scheduler import SchedulerAgent
from pulumi_batchml.core.kube.objects import Manifest, annotation, label
from pulumi_batchml.integrations.schedulers.yunikorn.keys import (
    YUNIKORN_APP_ID,
    YUNIKORN_NAME,
    YUNIKORN_TASK_GROUPS,
)


class YuniKornAgent(SchedulerAgent):
    def gang_of(self, pod: Manifest) -> str | None:
        return label(pod, YUNIKORN_APP_ID) or None

    def missed_guard(self, pod: Manifest) -> bool:
        return bool(pod["spec"].get("nodeName") and annotation(pod, YUNIKORN_TASK_GROUPS))


PROVIDES = (YuniKornAgent(YUNIKORN_NAME),)
