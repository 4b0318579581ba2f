"""What the general rules ask about YuniKorn."""

from pulumi_batchml.check.analysis.snapshot import Complete, Snapshot
from pulumi_batchml.check.rules.finding import Fault, fault
from pulumi_batchml.check.rules.installs import HelmHook
from pulumi_batchml.check.rules.scheduler_facts import SchedulerFacts, as_mapping
from pulumi_batchml.core.kube.inventory import Entry, Inventory
from pulumi_batchml.core.kube.resources import CPU, Resources, format_resources
from pulumi_batchml.core.model.gang import Gang
from pulumi_batchml.core.model.queue import Queue
from pulumi_batchml.integrations.schedulers.yunikorn.config import YuniKornQueue
from pulumi_batchml.integrations.schedulers.yunikorn.detect import FORGET_TASK_GROUPS
from pulumi_batchml.integrations.schedulers.yunikorn.read import YUNIKORN
from pulumi_batchml.integrations.schedulers.yunikorn.rules.exceptions import (
    ANNOTATE_TEMPLATES,
    GROUPING_FIXES,
    derived_minimum_fix,
)
from pulumi_batchml.integrations.schedulers.yunikorn.rules.setup import takes_over
from pulumi_batchml.integrations.schedulers.yunikorn.setup import (
    CONFIG_PATH,
    SCHEDULER,
    YuniKornSetup,
)
from pulumi_batchml.integrations.schedulers.yunikorn.task_groups import reserved, task_groups_of


class YuniKornFacts(SchedulerFacts):
    family = YUNIKORN
    grouping_fix = ANNOTATE_TEMPLATES
    may_be_the_default = True  # Through its webhook.
    has_placeholders = True
    waiting_gangs_buy_nodes = True
    status_cures = {FORGET_TASK_GROUPS: "lets YuniKorn restart"}  # noqa: RUF012

    def grouping_fix_for(self, operator: str | None) -> str | None:
        return GROUPING_FIXES.get(operator)

    def minimum_key(self, gang: Gang) -> str | None:
        return "minMember" if task_groups_of(gang) else None

    def whole_minimum_fix(self, gang: Gang) -> str | None:
        if not task_groups_of(gang):
            return None
        return derived_minimum_fix(gang) or "raise minMember to all of its pods"

    def severity_of_late_roles(self, gang: Gang) -> None:
        """Placeholders stand in for pods that do not exist yet."""

    def stated_size(self, gang: Gang) -> tuple[Resources, str]:
        if task_groups_of(gang):
            return reserved(gang), "lower the task groups"
        return super().stated_size(gang)

    def closed_queue(self, queue: Queue) -> tuple[str, str] | None:
        if isinstance(queue, YuniKornQueue) and not queue.admits_anyone:
            fix = f"give it a submitacl in {_holder(queue)}"
            return "has no submitacl, nor has any queue above it", fix
        return None

    def larger_queue(self, queue: Queue, amounts: Resources) -> str:
        written = {"vcore" if k == CPU else k: v for k, v in format_resources(amounts).items()}
        return f"raise resources.max of {queue.name} in {_holder(queue)} to {as_mapping(written)}"

    def takes_over(self, namespace: str | None, snapshot: Snapshot) -> bool:
        return takes_over(namespace, snapshot)

    def may_take_over(self, snapshot: Snapshot) -> bool:
        setup = snapshot.setups.of(YuniKornSetup)
        return not (setup.entry or setup.admission or Complete.REST in snapshot.complete)

    def may_evict(self, snapshot: Snapshot) -> bool:
        return snapshot.setups.of(YuniKornSetup).config_entry is not None

    def eviction(self, gang: Gang, snapshot: Snapshot) -> Fault | None:
        setup = snapshot.setups.of(YuniKornSetup)
        queue = setup.queue_of(gang)
        if not (queue and queue.entry and task_groups_of(gang) and _can_be_victim(queue, setup)):
            return None
        problem = f"lets other queues preempt single pods of the gangs in {queue.name}"
        fix = "set preemption.enabled to false, or that queue's preemption.policy to disabled"
        return fault(queue.entry, problem, fix, CONFIG_PATH, [gang.entry])


def _holder(queue: Queue) -> str:
    return queue.entry.reference if queue.entry else "queues.yaml"


def _can_be_victim(queue: YuniKornQueue, setup: YuniKornSetup) -> bool:
    is_on = setup.config.preempts if setup.config else False
    if is_on is False or queue.properties.get("preemption.policy", "").lower() == "disabled":
        return False
    # Only a queue with a guarantee preempts.
    line = {above.name for above in setup.lineage(queue)}
    return bool(is_on) or any(q.deserved for q in setup.queues.values() if q.name not in line)


def _service_account(scheduler: Entry, _: Inventory) -> str | None:
    name = scheduler.at("spec", "template", "spec", "serviceAccountName")
    return str(name) if name else "yunikorn-admin" if scheduler.runs_hooks is False else None


ACCOUNT_HOOK = HelmHook(SCHEDULER, "ServiceAccount", _service_account, "it gets no pods")
