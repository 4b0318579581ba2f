"""What YuniKorn needs of a cluster, and what it does to another scheduler's pods."""

from collections.abc import Iterator

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.commands.doctor.interfaces import SchedulerChecks
from pulumi_batchml.commands.doctor.result import Result, ok, problem, warning
from pulumi_batchml.commands.doctor.target import Target
from pulumi_batchml.core.kube.objects import dig
from pulumi_batchml.core.model.controller import Controller
from pulumi_batchml.integrations.schedulers.yunikorn.config import (
    FILE,
    YuniKornQueue,
    parse_yunikorn_config,
)
from pulumi_batchml.integrations.schedulers.yunikorn.read import YUNIKORN
from pulumi_batchml.integrations.schedulers.yunikorn.setup import YuniKornSetup


class YuniKornChecks(SchedulerChecks):
    def as_existing(self, target: Target, found: Controller) -> Result:
        """Its file of queues is someone else's, who must copy ours into it."""
        maps = [
            target.api.get("v1", "ConfigMap", f"yunikorn-{name}", found.entry.namespace)
            for name in ("configs", "defaults")
        ]
        text = next(filter(None, (dig(one, "data", FILE) for one in maps)), None)
        theirs = parse_yunikorn_config(text).queues
        ours = Snapshot.of(target.plan.objects()).setups.of(YuniKornSetup).config
        for name, queue in ours.queues.items() if ours else ():
            live = theirs.get(name)
            if queue.pool and not (live and _bounds(live) == _bounds(queue)):
                fault = "not as the stack has it" if live else "missing"
                fix = "copy it from the ConfigMap yunikorn-configs in batchml render"
                return problem(f"YuniKorn's queue {name} is {fault}", fix)
        return ok("YuniKorn runs, with the stack's queues")

    def beside_another(self, target: Target) -> Iterator[Result]:
        if target.running.setups.of(YuniKornSetup).admission:
            detail = "YuniKorn's admission controller runs, and by default takes over every pod"
            yield warning(detail, "list the teams' namespaces in its bypassNamespaces")


def _bounds(queue: YuniKornQueue) -> object:
    policies = (
        queue.properties.get(key) for key in ("application.sort.policy", "preemption.policy")
    )
    return queue.ceiling, queue.max_applications, queue.admits_anyone, *policies


PROVIDES = (YuniKornChecks(YUNIKORN),)
