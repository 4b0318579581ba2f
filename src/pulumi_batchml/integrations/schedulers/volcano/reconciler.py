"""What the reconciler does on Volcano. It runs in the cluster: standard library only."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from pulumi_batchml.agent.reconciler.scheduler import Pass, SchedulerAgent
from pulumi_batchml.core.kube.objects import Manifest, annotation
from pulumi_batchml.integrations.schedulers.volcano import reconciler_exceptions
from pulumi_batchml.integrations.schedulers.volcano.keys import VOLCANO_GROUP, VOLCANO_NAME
from pulumi_batchml.integrations.schedulers.volcano.queue_holds import keep_turns


class VolcanoAgent(SchedulerAgent):
    def group_of(self, pod: Manifest) -> str | None:
        return annotation(pod, VOLCANO_GROUP[0]) or None

    def missed_guard(self, pod: Manifest) -> bool:
        reasons = {condition.get("reason") for condition in pod["status"].get("conditions") or ()}
        return "Schedulable" in reasons and not pod["spec"].get("nodeName")

    @classmethod
    def add_flags(cls, parser: ArgumentParser) -> None:
        reconciler_exceptions.add_flags(parser)

    def passes(self, options: Namespace) -> Sequence[Pass]:
        return [*reconciler_exceptions.passes(options), keep_turns]


PROVIDES = (VolcanoAgent(VOLCANO_NAME),)
