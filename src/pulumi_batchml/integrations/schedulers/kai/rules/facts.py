"""What the general rules ask about KAI."""

import math

from pulumi_batchml.check.rules.finding import ERROR, Severity
from pulumi_batchml.check.rules.scheduler_facts import SchedulerFacts, as_mapping
from pulumi_batchml.core.kube.objects import KeyPath
from pulumi_batchml.core.kube.resources import Resources
from pulumi_batchml.core.model.gang import Gang
from pulumi_batchml.core.model.queue import Queue
from pulumi_batchml.integrations.schedulers.kai.keys import KAI_MIN_MEMBER
from pulumi_batchml.integrations.schedulers.kai.read import KAI
from pulumi_batchml.integrations.schedulers.kai.rules.exceptions import LATE_ROLES_LEFT_OUT
from pulumi_batchml.integrations.schedulers.kai.setup import RESOURCES

_QUEUE_PARTS = {"ceiling": "limit", "deserved": "quota"}


class KaiFacts(SchedulerFacts):
    family = KAI
    grouping_fix = f"annotate the job with {KAI_MIN_MEMBER}"
    built_in_priorities = ("train", "build-preemptible", "build", "inference")
    waiting_gangs_buy_nodes = True
    extra_pods_buy_nodes = True
    parent_key = "parentQueue"
    uses_our_gate = True
    groups_name_queues = True

    def queue_setting(self, part: str, resource: str, amount: int) -> tuple[KeyPath, str] | None:
        if part not in _QUEUE_PARTS:
            return None
        name, unit = RESOURCES[resource]
        return ("spec", "resources", name, _QUEUE_PARTS[part]), f"{amount / unit:.15g}"

    def larger_queue(self, queue: Queue, amounts: Resources) -> str:
        limits = {
            key: f"{{limit: {math.ceil(amounts[resource] / unit)}}}"
            for resource, (key, unit) in RESOURCES.items()
            if resource in amounts
        }
        return f"raise spec.resources of Queue/{queue.name} to {as_mapping(limits)}"

    def severity_of_late_roles(self, gang: Gang) -> Severity | None:
        return None if gang.operator in LATE_ROLES_LEFT_OUT else ERROR
