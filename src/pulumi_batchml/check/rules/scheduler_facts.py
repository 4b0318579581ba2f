"""What the general rules ask about a scheduler. Its `rules` part may provide the answers."""

import functools
from collections.abc import Collection, Iterator, Mapping, Sequence

from pulumi_batchml.check.analysis.admission import Cure
from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import ERROR, Fault, Severity
from pulumi_batchml.core.jobs.family import Family
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import KeyPath
from pulumi_batchml.core.kube.resources import Resources, format_resources
from pulumi_batchml.core.kube.unknown import known
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.gang import Gang
from pulumi_batchml.core.model.queue import Queue
from pulumi_batchml.integrations import registry


class SchedulerFacts:
    """The defaults suit one that waits for a whole gang, and raise no alarm of their own."""

    family: Family
    grouping_fix = "mark its pods as one gang"
    """For pods that name it, and are in no group."""
    joins_by = "annotation"
    """What a pod names its PodGroup in."""
    may_be_the_default = False
    """Whether it can get the pods that ask for Kubernetes' own scheduler."""
    built_in_priorities: Collection[str] = ()
    """The priority classes that it installs."""
    has_placeholders = False
    """Whether it keeps the first nodes of a gang occupied until the last one comes."""
    waiting_gangs_buy_nodes = False
    """Whether Karpenter sees the pods of a gang that only waits for quota."""
    extra_pods_buy_nodes = False
    """Whether Karpenter sees the pods with which a running gang outgrows its queue."""
    parent_key = "parent"
    """Where the spec of a Queue object names the one above it."""
    refuses_above_parent = False
    """Whether a queue that promises more than its parent cannot be created."""

    # On a platform of ours.
    uses_our_gate = False
    """Whether its gangs wait at the reconciler's scheduling gate, whatever the budgets say."""
    groups_name_queues = False
    """Whether its PodGroups name a queue, so that the guard must check them."""
    status_cures: Mapping[Cure, str] = {}
    """What the guard must change in its pods' status, and what each change is for."""

    def grouping_fix_for(self, operator: str | None) -> str | None:
        """Where the operator's own advice does not hold with this scheduler."""
        return None

    def minimum_key(self, gang: Gang) -> str | None:
        """Where it reads the gang's minimum, if not from a PodGroup or the job."""
        return None

    def whole_minimum_fix(self, gang: Gang) -> str | None:
        """How to raise that minimum to all of the gang's pods."""
        return None

    def severity_of_late_roles(self, gang: Gang) -> Severity | None:
        """For a minimum that counts pods which are made only later. None: it does not wait."""
        return ERROR

    def stated_size(self, gang: Gang) -> tuple[Resources, str]:
        """What its queue charges the gang however little the pods request, and how to lower it."""
        return gang.declared, "remove minResources"

    def closed_queue(self, queue: Queue) -> tuple[str, str] | None:
        """Why a leaf queue takes no jobs, and the fix."""
        return None

    def queue_setting(self, part: str, resource: str, amount: int) -> tuple[KeyPath, str] | None:
        """Where a Queue object has its `ceiling`, `deserved` or `assured`, and the amount as it is
        written there. None: it has no such setting."""
        return None

    def larger_queue(self, queue: Queue, amounts: Resources) -> str:
        """How to raise the queue's ceiling to these."""
        return f"raise queue {queue.name} to {as_mapping(format_resources(amounts))}"

    def is_gated(self, gang: Gang, snapshot: Snapshot) -> bool:
        """Whether the gang's pods are hidden from Karpenter until their queue has room."""
        gates = (known(role.pod_spec.get("schedulingGates")) for role in gang.roles)
        return all(isinstance(own, list) and {"name": labels.QUOTA_GATE} in own for own in gates)

    def lifts_own_gate(self, snapshot: Snapshot) -> bool:
        """Whether it is set up to lift a scheduling gate, which the guard should then add."""
        return False

    def takes_over(self, namespace: str | None, snapshot: Snapshot) -> bool:
        """Whether it gets that namespace's pods, whichever scheduler they name."""
        return False

    def may_take_over(self, snapshot: Snapshot) -> bool:
        """Whether it does so by default, and nothing shows how it is installed."""
        return False

    def may_evict(self, snapshot: Snapshot) -> bool:
        """Whether `eviction` can find anything, whatever the gang."""
        return False

    def eviction(self, gang: Gang, snapshot: Snapshot) -> Fault | None:
        """The setting under which it would evict single pods of the gang."""
        return None

    def config_faults(self, snapshot: Snapshot, users: Sequence[Entry]) -> Iterator[Fault]:
        """What in its configuration keeps the gangs `users` from starting whole."""
        return iter(())


def as_mapping(values: Mapping[str, object]) -> str:
    return f"{{{', '.join(f'{key}: {value}' for key, value in values.items())}}}"


_DEFAULT = SchedulerFacts()


def scheduler_facts(family: Family | None) -> SchedulerFacts:
    """The defaults also stand for a scheduler that is not known yet."""
    return _by_family().get(family, _DEFAULT) if isinstance(family, Family) else _DEFAULT


@functools.cache
def _by_family() -> dict[Family, SchedulerFacts]:
    return {one.family: one for one in registry.provided("rules", SchedulerFacts)}
