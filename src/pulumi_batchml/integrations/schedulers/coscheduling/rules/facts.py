"""What the general rules ask about coscheduling."""

from collections.abc import Iterator, Sequence

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import Fault, Severity, error_if, fault
from pulumi_batchml.check.rules.scheduler_facts import SchedulerFacts, as_mapping
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.resources import Resources, format_resources
from pulumi_batchml.core.model.gang import Gang
from pulumi_batchml.core.model.queue import Queue
from pulumi_batchml.integrations.schedulers.coscheduling.keys import COSCHEDULING_GROUP
from pulumi_batchml.integrations.schedulers.coscheduling.read import COSCHEDULING
from pulumi_batchml.integrations.schedulers.coscheduling.rules.exceptions import LATE_ROLES_NOT_RUN
from pulumi_batchml.integrations.schedulers.coscheduling.setup import CoschedulingSetup


class CoschedulingFacts(SchedulerFacts):
    family = COSCHEDULING
    grouping_fix = f"add a PodGroup, and name it in the pods' label {COSCHEDULING_GROUP[0]}"
    joins_by = "label"
    may_be_the_default = True  # As a plugin of it.
    uses_our_gate = True

    def severity_of_late_roles(self, gang: Gang) -> Severity:
        return error_if(gang.operator not in LATE_ROLES_NOT_RUN)

    def larger_queue(self, queue: Queue, amounts: Resources) -> str:
        sizes = as_mapping(format_resources(amounts))
        return f"raise spec.max of ElasticQuota/{queue.name} to {sizes}"

    def config_faults(self, snapshot: Snapshot, users: Sequence[Entry]) -> Iterator[Fault]:
        setup = snapshot.setups.of(CoschedulingSetup)
        if (entry := setup.config_entry) and users and not any(setup.profiles.values()):
            problem = "has no profile with the Coscheduling plugin, so PodGroups are ignored"
            yield fault(entry, problem, "enable it under plugins.multiPoint", ("data",), users)
