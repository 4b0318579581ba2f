"""Rules about KAI's queues."""

from collections.abc import Iterator

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import ERROR, Fault, error_if, fault
from pulumi_batchml.check.rules.rule import rule
from pulumi_batchml.check.rules.subjects import DeclaredQueue, declared_queues, gangs_on
from pulumi_batchml.integrations.schedulers.kai.read import KAI
from pulumi_batchml.integrations.schedulers.kai.setup import RESOURCES, KaiSetup, unset_limits


def _queues(snapshot: Snapshot) -> list[DeclaredQueue]:
    return declared_queues(snapshot.setups.of(KaiSetup))


@rule("kai-queue-limits-set", ERROR, _queues, KAI)
def kai_limits_set(subject: DeclaredQueue, snapshot: Snapshot) -> Iterator[Fault]:
    """In a KAI queue an omitted limit is 0. An error where a job in the queue requests it.

    Fix: set each limit to a number, or to -1 for none.
    """
    setup = snapshot.setups.of(KaiSetup)
    if not (unset := unset_limits(subject.queue)):
        return
    blocked = [
        gang.entry
        for gang in snapshot.once(gangs_on(KAI))
        if (queue := setup.queue_of(gang))
        and any(above is subject.queue for above in setup.lineage(queue))
        and set(unset) & gang.minimum_requests.keys()
    ]
    names = ", ".join(RESOURCES[resource][0] for resource in unset)
    problem = (
        f"has no limit for {names}, which KAI takes for 0, so jobs that request any stay Pending"
    )
    fix = "set each to a number, or to -1"
    yield fault(
        subject.entry, problem, fix, ("spec", "resources"), blocked, error_if(bool(blocked))
    )
