"""The rule about any scheduler's own configuration. The default scheduler's topic lists it."""

from collections.abc import Iterator

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import ERROR, Fault
from pulumi_batchml.check.rules.rule import INTEGRATIONS, rule
from pulumi_batchml.check.rules.scheduler_facts import scheduler_facts
from pulumi_batchml.check.rules.subjects import gangs_on
from pulumi_batchml.core.schedulers.setup import Setup


def _installed(snapshot: Snapshot) -> list[Setup]:
    return [setup for setup in snapshot.setups if setup.entry]


@rule("scheduler-config-valid", ERROR, _installed, INTEGRATIONS, is_self_contained=True)
def config_valid(setup: Setup, snapshot: Snapshot) -> Iterator[Fault]:
    """The scheduler must admit whole gangs before their nodes exist. Volcano only logs a file that
    it cannot load and keeps its old one, and its overcommit plugin judges a gang by the nodes that
    exist. On our own platform it must also never evict.

    Fix: use the actions enqueue, allocate and backfill, with the gang and capacity plugins and
    without overcommit.
    """
    users = [gang.entry for gang in snapshot.once(gangs_on(setup.family))]
    yield from scheduler_facts(setup.family).config_faults(snapshot, users)
