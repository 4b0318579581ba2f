"""What the general rules ask about Volcano."""

from collections.abc import Iterator, Sequence

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import Fault, fault
from pulumi_batchml.check.rules.installs import HelmHook
from pulumi_batchml.check.rules.quotas import NAME_OPEN_QUEUE
from pulumi_batchml.check.rules.scheduler_facts import SchedulerFacts, as_mapping
from pulumi_batchml.core.kube.inventory import Entry, Inventory
from pulumi_batchml.core.kube.objects import KeyPath, dig
from pulumi_batchml.core.kube.quantity import format_quantity
from pulumi_batchml.core.kube.resources import Resources, format_resources
from pulumi_batchml.core.model.gang import Gang
from pulumi_batchml.core.model.queue import Queue
from pulumi_batchml.integrations.schedulers.volcano.config import EVICTING_ACTIONS
from pulumi_batchml.integrations.schedulers.volcano.detect import REVEAL
from pulumi_batchml.integrations.schedulers.volcano.keys import VOLCANO_GATES_FEATURE, VOLCANO_GROUP
from pulumi_batchml.integrations.schedulers.volcano.read import VOLCANO
from pulumi_batchml.integrations.schedulers.volcano.rules.gates import is_gated
from pulumi_batchml.integrations.schedulers.volcano.rules.setup import config_faults
from pulumi_batchml.integrations.schedulers.volcano.setup import ADMISSION, VolcanoSetup

_POD = ("spec", "template", "spec")
_QUEUE_PARTS = {
    "ceiling": ("capability",),
    "deserved": ("deserved",),
    "assured": ("guarantee", "resource"),
}


class VolcanoFacts(SchedulerFacts):
    family = VOLCANO
    grouping_fix = f"add a PodGroup, and name it in the pods' annotation {VOLCANO_GROUP[0]}"
    extra_pods_buy_nodes = True
    refuses_above_parent = True
    groups_name_queues = True
    status_cures = {REVEAL: "shows Karpenter whole gangs"}  # noqa: RUF012

    def closed_queue(self, queue: Queue) -> tuple[str, str] | None:
        state = queue.entry.at("status", "state") if queue.entry else None
        return (f"is {state}", NAME_OPEN_QUEUE) if state in ("Closed", "Closing") else None

    def queue_setting(self, part: str, resource: str, amount: int) -> tuple[KeyPath, str]:
        return ("spec", *_QUEUE_PARTS[part], resource), format_quantity(amount)

    def larger_queue(self, queue: Queue, amounts: Resources) -> str:
        """Beyond a guarantee that stays as it is, the gang would not start from zero nodes."""
        fields = "spec.capability"
        if amounts.keys() & queue.assured.keys():
            fields += ", spec.deserved and spec.guarantee.resource"
        return f"raise {fields} of Queue/{queue.name} to {as_mapping(format_resources(amounts))}"

    def is_gated(self, gang: Gang, snapshot: Snapshot) -> bool:
        return is_gated(gang, snapshot)

    def lifts_own_gate(self, snapshot: Snapshot) -> bool:
        scheduler = snapshot.setups.of(VolcanoSetup).controller
        return bool(scheduler and scheduler.gate(VOLCANO_GATES_FEATURE, False))

    def may_evict(self, snapshot: Snapshot) -> bool:
        config = snapshot.setups.of(VolcanoSetup).config
        return bool(config and set(config.actions) & {*EVICTING_ACTIONS})

    def eviction(self, gang: Gang, snapshot: Snapshot) -> Fault | None:
        setup = snapshot.setups.of(VolcanoSetup)
        if (queue := setup.queue_of(gang)) and queue.pool:
            return None
        is_safe = bool(queue and queue.entry and queue.entry.at("spec", "reclaimable") is False)
        actions = setup.config.actions if setup.config else ()
        evicting = [
            a for a in actions if a in EVICTING_ACTIONS and not (is_safe and "reclaim" in a)
        ]
        if not (evicting and setup.config_entry):
            return None
        problem = f"has the action {evicting[0]}, which can evict pods of running gangs"
        fix = "remove it, unless all jobs checkpoint often"
        return fault(setup.config_entry, problem, fix, setup.config_path, [gang.entry])

    def config_faults(self, snapshot: Snapshot, users: Sequence[Entry]) -> Iterator[Fault]:
        return config_faults(snapshot, users)


def _certificate(webhook: Entry, inventory: Inventory) -> str | None:
    names = [dig(volume, "secret", "secretName") for volume in webhook.at(*_POD, "volumes") or ()]
    name = next(filter(None, names), "volcano-admission-secret")
    jobs = [job for job in inventory.of(("batch", "Job")) if "admission-init" in job.name]
    certificates = inventory.of(("cert-manager.io", "Certificate"))
    issued = [one for one in certificates if one.at("spec", "secretName") == name]
    return None if jobs or issued else str(name)


CERTIFICATE_HOOK = HelmHook(
    ADMISSION,
    "Secret",
    _certificate,
    "its webhook cannot start, and every Queue and Job is refused",
)
