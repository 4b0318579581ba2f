"""Each scheduler's parts of the agent, by its pods' `schedulerName`. This file is not shipped."""

from pulumi_batchml.agent.reconciler.scheduler import SchedulerAgent
from pulumi_batchml.agent.webhook import PodChanges
from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.integrations import registry


def changes_of(scheduler: str) -> PodChanges:
    known = registry.provided("webhook", PodChanges)
    return next((one for one in known if one.scheduler == scheduler), PodChanges())


def agent_of(scheduler: str) -> SchedulerAgent:
    known = registry.provided("reconciler", SchedulerAgent)
    return next((one for one in known if one.name == scheduler), SchedulerAgent(scheduler))


def group_of(pod: Manifest) -> str | None:
    """Only by its own scheduler's mark, since a job may have been written for another."""
    return agent_of(pod["spec"]["schedulerName"]).group_of(pod)
