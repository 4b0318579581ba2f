"""Rules about taking borrowed quota back."""

from collections.abc import Iterator

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import WARNING, Fault, fault
from pulumi_batchml.check.rules.queue_trees import Branch, branches
from pulumi_batchml.check.rules.rule import rule
from pulumi_batchml.core.kube.quantity import format_quantity
from pulumi_batchml.core.kube.resources import CPU, MEMORY, accelerator_in, describe, main_resource
from pulumi_batchml.core.kube.unknown import known
from pulumi_batchml.core.model.queue import Queue
from pulumi_batchml.integrations.schedulers.volcano.read import VOLCANO
from pulumi_batchml.integrations.schedulers.volcano.setup import VolcanoSetup

_NAME_VICTIMS = ("priority", "gang", "conformance")


def _configured(snapshot: Snapshot) -> list[VolcanoSetup]:
    setup = snapshot.setups.of(VolcanoSetup)
    return [setup] if setup.config_entry else []


def _reclaimed(snapshot: Snapshot) -> list[Branch]:
    """The queues, if the capacity plugin takes quota back among them."""
    setup = snapshot.setups.of(VolcanoSetup)
    config = setup.config
    if not (config and config.reclaims and "capacity" in config.plugins):
        return []
    return [one for one in snapshot.once(branches) if one.setup is setup and not one.queue.pool]


@rule("volcano-reclaim-tier", WARNING, _configured, "Volcano 1.15")
def reclaim_tier(setup: VolcanoSetup, _: Snapshot) -> Iterator[Fault]:
    """Under gangreclaim the first tier that names victims decides, and only the capacity plugin
    knows of quotas. A borrower can then evict a gang that is within its own, and they take turns.

    Fix: put capacity into the first tier, with priority and gang.
    """
    config = setup.config
    if not (config and setup.config_entry and "gangreclaim" in config.actions):
        return
    deciding = next((t for t in config.tiers if {"capacity", *_NAME_VICTIMS} & set(t)), ())
    if deciding and "capacity" not in deciding:
        first = next(name for name in deciding if name in _NAME_VICTIMS)
        problem = (
            f"lets {first} choose the victims of gangreclaim without the capacity plugin, so gangs "
            "that are within their quota are evicted"
        )
        fix = f"put capacity into the tier of {first}"
        fix += ", in place of proportion" * ("proportion" in config.plugins)
        yield fault(setup.config_entry, problem, fix, setup.config_path)


@rule(
    "volcano-reclaim-never-enqueued", WARNING, _reclaimed, VOLCANO, unless=("queue-within-parent",)
)
def never_enqueued(branch: Branch, snapshot: Snapshot) -> Iterator[Fault]:
    """Only a gang that is enqueued can reclaim, and enqueue wants room for it under every parent
    first. While borrowers fill the parent, the lender waits.

    Fix: make the parent's capability larger than what the borrowers can hold.
    """
    setup, parent = snapshot.setups.of(VolcanoSetup), branch.queue
    if not (setup.config and setup.config.is_hierarchical and setup.config.admits_by("capacity")):
        return
    for lender in (one for one in branch.children if one.deserved):
        name = main_resource(lender.deserved)
        if (room := parent.ceiling.get(name)) is None or not (due := lender.deserved.get(name)):
            continue
        others = [one for one in branch.children if one is not lender]
        if not (borrowers := [one for one in others if _may_borrow(one, name)]):
            continue
        bounds = [one.ceiling.get(name) for one in others]
        limits = [held.pool.limits.get(name) for held in snapshot.gang_pools] or [None]
        sums = [sum(filter(None, own)) for own in (bounds, limits) if None not in own]
        if sums and min(sums) + due <= room:
            continue
        most = format_quantity(min(sums) + due) if sums else "twice what the pools hold"
        yield fault(
            branch.entry,
            f"allows {describe(name, room)}, and once {borrowers[0].name} has borrowed those, the "
            f"gangs of {lender.name} are not enqueued, and so never reclaim their share",
            f"raise its spec.capability.{name} to {most}, and that of each queue above it",
            ("spec", "capability"),
            [setup.config_entry, lender.entry, *(one.entry for one in borrowers)],
        )
        return


@rule("volcano-reclaim-deserved", WARNING, _reclaimed, VOLCANO)
def deserved(branch: Branch, snapshot: Snapshot) -> Iterator[Fault]:
    """A queue may reclaim while it is within `deserved` in any one resource. GPU pods seldom use up
    their CPUs and memory, so a queue that is over its GPUs can still evict others.

    Fix: state deserved in GPUs alone.
    """
    queue, device = branch.queue, accelerator_in(branch.queue.deserved)
    others = [name for name in (CPU, MEMORY) if queue.deserved.get(name)]
    if not (queue.is_leaf and others and device and device in queue.deserved):
        return
    rivals = (one for one in branch.setup.queues.values() if one is not queue and one.is_leaf)
    if not (_is_elastic(queue, device) and any(_may_borrow(one, device) for one in rivals)):
        return
    fix = f"set spec.capability.{device} to {format_quantity(queue.deserved[device])}"
    if not any(name in queue.assured for name in others):  # Else Volcano demands them.
        fix = f"remove {' and '.join(others)} from spec.deserved, or {fix}"
    problem = (
        f"deserves {' and '.join(others)} beside {device}, so it may evict other queues' gangs "
        "while it is itself borrowing"
    )
    config = snapshot.setups.of(VolcanoSetup).config_entry
    yield fault(branch.entry, problem, fix, ("spec", "deserved"), [config])


def _is_elastic(queue: Queue, name: str) -> bool:
    return name not in queue.ceiling or queue.ceiling[name] > queue.deserved.get(name, 0)


def _may_borrow(queue: Queue, name: str) -> bool:
    """And may lose that again."""
    is_kept = queue.entry and known(queue.entry.at("spec", "reclaimable")) is False
    return not is_kept and _is_elastic(queue, name)
