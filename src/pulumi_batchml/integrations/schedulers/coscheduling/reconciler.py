"""How the reconciler finds coscheduling's gangs. It runs in the cluster: standard library only."""

from pulumi_batchml.agent.reconciler.scheduler import SchedulerAgent
from pulumi_batchml.core.kube.objects import Manifest, label
from pulumi_batchml.integrations.schedulers.coscheduling.keys import (
    COSCHEDULING_GROUP,
    COSCHEDULING_NAME,
)


class CoschedulingAgent(SchedulerAgent):
    def group_of(self, pod: Manifest) -> str | None:
        return label(pod, COSCHEDULING_GROUP[0]) or None


PROVIDES = (CoschedulingAgent(COSCHEDULING_NAME),)
