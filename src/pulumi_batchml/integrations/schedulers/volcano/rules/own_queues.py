"""Rules about the Volcano queues of our own platform."""

from collections.abc import Iterator

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import WARNING, Fault, fault
from pulumi_batchml.check.rules.rule import OURS, rule
from pulumi_batchml.check.rules.subjects import DeclaredQueue, declared_queues
from pulumi_batchml.core.kube.unknown import known
from pulumi_batchml.integrations.schedulers.volcano.setup import VolcanoSetup


def _own_queues(snapshot: Snapshot) -> list[DeclaredQueue]:
    return [
        one
        for one in declared_queues(snapshot.setups.of(VolcanoSetup))
        if one.queue.pool is not None
    ]


@rule("queue-not-reclaimable", WARNING, _own_queues, OURS)
def not_reclaimable(subject: DeclaredQueue, _: Snapshot) -> Iterator[Fault]:
    """This keeps a queue's gangs running even under a scheduler that reclaims.

    Fix: keep reclaimable: false.
    """
    if known(subject.entry.at("spec", "reclaimable")) is not False:
        problem = "is reclaimable, so a scheduler with a reclaim action may evict its gangs"
        yield fault(
            subject.entry, problem, "set spec.reclaimable to false", ("spec", "reclaimable")
        )
