"""Rules about Volcano's own configuration and queues."""

from collections.abc import Iterator
from dataclasses import dataclass

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import ERROR, WARNING, Fault, Severity, error_if, fault
from pulumi_batchml.check.rules.quotas import awaits_admission
from pulumi_batchml.check.rules.rule import rule
from pulumi_batchml.check.rules.subjects import gangs_on, is_ours
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.resources import CPU, GPU, MEMORY, STORAGE, describe, exceeded, passed
from pulumi_batchml.core.model.queue import Queue
from pulumi_batchml.core.schedulers.setup import Setup
from pulumi_batchml.errors import nearest
from pulumi_batchml.integrations.schedulers.coscheduling.read import COSCHEDULING
from pulumi_batchml.integrations.schedulers.coscheduling.setup import CoschedulingSetup
from pulumi_batchml.integrations.schedulers.volcano.config import (
    EVICTING_ACTIONS,
    PLUGINS,
    VolcanoConfig,
)
from pulumi_batchml.integrations.schedulers.volcano.keys import VOLCANO_GATES_FEATURE
from pulumi_batchml.integrations.schedulers.volcano.read import VOLCANO
from pulumi_batchml.integrations.schedulers.volcano.setup import VolcanoSetup

Flaw = tuple[str, str, Severity]


@dataclass(frozen=True)
class DeclaredQueue:
    """A queue that is an object of its own."""

    entry: Entry
    queue: Queue


def declared_queues(setup: Setup) -> list[DeclaredQueue]:
    return [DeclaredQueue(queue.entry, queue) for queue in setup.queues.values() if queue.entry]


def _queues(snapshot: Snapshot) -> list[DeclaredQueue]:
    return declared_queues(snapshot.setups.of(VolcanoSetup))


def _configured(snapshot: Snapshot) -> list[Setup]:
    return [
        setup
        for setup in (snapshot.setups.of(VolcanoSetup), snapshot.setups.of(CoschedulingSetup))
        if setup.entry
    ]


@rule("scheduler-config-valid", ERROR, _configured, VOLCANO, COSCHEDULING)
def config_valid(setup: Setup, snapshot: Snapshot) -> Iterator[Fault]:
    """The scheduler must admit whole gangs before their nodes exist. Volcano only logs a file that
    it cannot load and keeps its old one, and its overcommit plugin judges a gang by the nodes that
    exist. On our own platform it must also never evict.

    Fix: use the actions enqueue, allocate and backfill, with the gang and capacity plugins and
    without overcommit.
    """
    users = [gang.entry for gang in snapshot.once(gangs_on(setup.family))]
    entry = setup.config_entry
    if setup.family is COSCHEDULING:
        if entry and users and not any(snapshot.setups.of(CoschedulingSetup).profiles.values()):
            problem = "has no profile with the Coscheduling plugin, so PodGroups are ignored"
            yield fault(entry, problem, "enable it under plugins.multiPoint", ("data",), users)
        return
    volcano = snapshot.setups.of(VolcanoSetup)
    scheduler = volcano.controller
    if (
        scheduler
        and snapshot.admission.guard_gates
        and not scheduler.gate(VOLCANO_GATES_FEATURE, False)
    ):
        fix = f"keep the gate {VOLCANO_GATES_FEATURE}=true"
        yield fault(
            scheduler.entry, "would never lift the guard's queue gates", fix, scheduler.path
        )
    if entry and volcano.config:
        for problem, fix, severity in _flaws(volcano.config, snapshot):
            yield fault(entry, problem, fix, volcano.config_path, users, severity)


@rule("queue-amounts-in-order", ERROR, _queues, VOLCANO)
def amounts_in_order(subject: DeclaredQueue, _: Snapshot) -> Iterator[Fault]:
    """Volcano refuses any other order than guarantee, deserved, capability, and would do so in the
    middle of an update.

    Fix: make all three equal.
    """
    queue = subject.queue
    above = (exceeded if queue.lists_all else passed)(queue.deserved, queue.ceiling)
    for name in (exceeded(queue.assured, queue.deserved) + above)[:1]:
        problem = f"does not keep guarantee <= deserved <= capability for {name}"
        # Earlier releases had no such check, and the proportion plugin never reads deserved.
        severity = error_if(bool(queue.pool or queue.deserved))
        yield fault(subject.entry, problem, "make all three equal", ("spec",), severity=severity)


def own_queue_flaw(queue: Queue, snapshot: Snapshot) -> str | None:
    """How one of our queues fails to grant, from zero nodes, all that it stands for."""
    granted = lender_of(queue, snapshot).assured
    for name in exceeded(queue.ceiling, granted):
        allowed, assured = describe(name, queue.ceiling[name]), granted.get(name, 0)
        return f"allows {allowed} but guarantees {describe(name, assured)}"
    pool = snapshot.pools.get(queue.pool or "")
    for name in (GPU, CPU, MEMORY, STORAGE) if pool else ():
        if pool and name in pool.most_room and name not in granted:
            return f"guarantees no {name}"
    return None


def lender_of(queue: Queue, snapshot: Snapshot) -> Queue:
    """The queue of ours whose guarantee it draws on: its parent where teams borrow, else itself."""
    is_volcano = snapshot.own_setup is snapshot.setups.of(VolcanoSetup)
    line = snapshot.setups.of(VolcanoSetup).lineage(queue) if is_volcano else [queue]
    return next(above for above in reversed(line) if above.pool is not None)


def overcommits(snapshot: Snapshot) -> bool:
    config = snapshot.setups.of(VolcanoSetup).config
    return bool(config and config.admits_by("overcommit"))


def _flaws(config: VolcanoConfig, snapshot: Snapshot) -> Iterator[Flaw]:
    if config.fault:
        problem = (
            "has a config that Volcano cannot load, so it keeps its last or built-in one: "
            f"{config.fault}"
        )
        yield (
            problem,
            "correct it; in the chart it is text, custom.scheduler_config_override",
            ERROR,
        )
        return
    ours = is_ours(snapshot)
    actions, plugins = set(config.actions), set(config.plugins)
    for name in sorted(plugins - set(PLUGINS)):
        meant = nearest(name, PLUGINS, 0.75)
        fix = f"did you mean {meant}?" if meant else "remove it, unless it is a plugin of your own"
        yield f"has the plugin {name}, which Volcano will skip", fix, error_if(meant == "gang")
        plugins.add(meant or name)
    if config.admits_by("overcommit") or (ours and "overcommit" in plugins):
        yield from _overcommit(snapshot, ours)
    if {"capacity", "proportion"} <= plugins:
        yield "has both the capacity and proportion plugins, which conflict", "keep one", WARNING
    if actions & {"gangpreempt", "gangreclaim"} and actions & {"preempt", "reclaim"}:
        yield "mixes gang actions with preempt or reclaim, which conflict", "keep one kind", WARNING
    for action in sorted(actions & set(EVICTING_ACTIONS)) if ours else ():
        yield f"has the action {action}, which evicts running pods", "remove it", ERROR
    needed = {"allocate", "gang", *(("enqueue", "capacity") if ours else ())}
    for name in sorted(needed - actions - plugins):
        yield f"lacks {name}, so gangs would not start whole within a quota", "add it", ERROR
    if config.plugins.get("gang", {}).get("enableJobReady") is False:
        yield (
            "turns off the gang plugin's enableJobReady, so pods start alone",
            "remove that",
            ERROR,
        )
    if ours and "binpack" not in plugins and "nodeorder" in plugins:
        yield "spreads pods, so small jobs leave no whole nodes", "keep the binpack plugin", WARNING


def _overcommit(snapshot: Snapshot, ours: bool) -> Iterator[Flaw]:
    dynamic = [held for held in snapshot.gang_pools if not held.pool.is_static]
    if snapshot.gang_pools and not dynamic:
        return
    waits = any(awaits_admission(gang, snapshot) for held in dynamic for gang in held.gangs)
    yield (
        "has the overcommit plugin, which admits a gang only if it fits the nodes that exist, so "
        "none starts from zero",
        "remove it, and give each queue a guarantee equal to its capability",
        error_if(ours or waits),
    )
