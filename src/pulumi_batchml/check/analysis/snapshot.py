"""Whatever is known of a cluster, indexed. Rules see nothing else."""

import copy
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Flag, auto
from typing import Any, TypeVar

from pulumi_batchml.check.analysis.admission import Admission
from pulumi_batchml.check.analysis.controllers import KARPENTER, read_controllers
from pulumi_batchml.check.analysis.daemons import read_daemons
from pulumi_batchml.check.analysis.fit import GangFit, RoleFit
from pulumi_batchml.check.analysis.job_queues import job_queues
from pulumi_batchml.check.analysis.limit_ranges import read_limit_ranges, with_default_sizes
from pulumi_batchml.check.analysis.misspelt_kinds import set_aside_misspelt
from pulumi_batchml.check.analysis.placement import Placements
from pulumi_batchml.check.analysis.pool_versions import POOL_KINDS
from pulumi_batchml.check.analysis.pools import Pool, read_pools
from pulumi_batchml.check.analysis.releases import installed_by
from pulumi_batchml.check.analysis.system_nodes import sizing_entries
from pulumi_batchml.core.jobs.readers import read_ordinary, read_workloads
from pulumi_batchml.core.jobs.surroundings import Surroundings
from pulumi_batchml.core.kube.inventory import Entry, Inventory, Place
from pulumi_batchml.core.kube.objects import Manifest, dig, without_none
from pulumi_batchml.core.kube.placement import label_text
from pulumi_batchml.core.kube.unknown import attempt, is_unknown
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.controller import Controller
from pulumi_batchml.core.model.gang import Gang
from pulumi_batchml.core.model.plan import AwsResource, Chart, Item, sketched
from pulumi_batchml.core.model.queue import Budget, Queue
from pulumi_batchml.core.schedulers.budgets import gate_budgets
from pulumi_batchml.core.schedulers.setup import Setup
from pulumi_batchml.core.schedulers.setups import Setups
from pulumi_batchml.errors import InputError

T = TypeVar("T")

PRIORITY_CLASS = ("scheduling.k8s.io", "PriorityClass")


class Complete(Flag):
    """What the objects hold all of. Of anything else, what is absent is unknown."""

    NOTHING = 0
    PLATFORM = auto()
    """The pools and queues that its jobs may use."""
    REST = auto()
    """Controllers, policies and every other object."""
    EVERYTHING = PLATFORM | REST


@dataclass(eq=False)
class GangPool:
    """A pool that is held to the gang rules."""

    pool: Pool
    is_declared: bool
    """Whether it is ours, or labelled or configured as a gang pool."""
    landings: list[tuple[GangFit, RoleFit]] = field(default_factory=list)

    @property
    def entry(self) -> Entry:
        return self.pool.entry

    @property
    def gangs(self) -> list[Gang]:
        return [fit.gang for fit in dict.fromkeys(fit for fit, _ in self.landings)]


class Snapshot:
    """Pools, schedulers, controllers and gangs."""

    def __init__(
        self,
        entries: Iterable[Entry],
        complete: Complete = Complete.NOTHING,
        gang_pools: Collection[str] = (),
    ) -> None:
        self.inventory = inventory = Inventory(entries)
        set_aside_misspelt(inventory)
        self.complete = complete
        self.declared_pools = gang_pools
        self.controllers = controllers = read_controllers(inventory)
        self.setups = Setups(inventory, controllers)
        self.budgets = gate_budgets(inventory)
        named = [(setup.family, attempt(setup.names)) for setup in self.setups]
        names = {name: family for family, own in named if not is_unknown(own) for name in own}
        self.around = Surroundings(inventory, controllers, names)
        self.admission = Admission(inventory, controllers)
        self.daemons = read_daemons(inventory)
        overlays_apply = attempt(self.karpenter_gate, "NodeOverlay", False) is not False
        self.pools = read_pools(inventory, self.daemons, overlays_apply)
        unread = [pool for pool in inventory.of(*POOL_KINDS) if pool in inventory.unreadable]
        gap = f"{unread[0].reference} could not be read" if unread else None
        self._placements = Placements(self.pools.values(), gap)
        self.limit_ranges = read_limit_ranges(inventory)
        workloads = read_workloads(self.around)
        self.runtimes = workloads.runtimes
        self._ordinary = workloads.ordinary
        self._take(workloads.gangs)
        self._admit()

    def _admit(self) -> None:
        for queue in job_queues():
            if admitted := queue.admit(self):
                self._take(admitted)

    @classmethod
    def of(
        cls,
        objects: Iterable[Manifest],
        charts: Iterable[Chart] = (),
        aws_resources: Iterable[AwsResource] = (),
    ) -> "Snapshot":
        """A platform of ours, or part of one. An object that cannot be read is an InputError."""
        snapshot = cls(planned_entries([*objects, *charts, *aws_resources]), Complete.PLATFORM)
        for entry, error in snapshot.inventory.unreadable.items():
            raise InputError(
                f"{entry.reference} cannot be read: {error}\n  fix: correct or remove its override"
            )
        return snapshot

    def with_gangs(self, *gangs: Gang) -> "Snapshot":
        changed = copy.copy(self)
        changed._ordinary = ()
        changed._take(gangs)
        return changed

    @property
    def ordinary_fits(self) -> Sequence[GangFit]:
        """Of the Jobs that are no gangs. They get no verdict, and only a few rules judge them."""
        return self.once(Snapshot._fit_ordinary)

    def _fit_ordinary(self) -> Sequence[GangFit]:
        read = (read_ordinary(entry, self.around) for entry in self._ordinary)
        if not (jobs := list(filter(None, read))):
            return ()
        alone = self.with_gangs(*jobs)
        alone._admit()
        return alone.fits

    def _take(self, gangs: Sequence[Gang]) -> None:
        if self.limit_ranges:
            gangs = [with_default_sizes(gang, self.limit_ranges) for gang in gangs]
        self.gangs = tuple(gangs)
        self.fits = [GangFit(gang, self._placements) for gang in gangs]
        self._worked_out: dict[Any, Any] = {}

    def once(self, work: Callable[["Snapshot"], T]) -> T:
        """The result of `work`, for all the rules and subjects that need it."""
        if work not in self._worked_out:
            self._worked_out[work] = work(self)
        result: T = self._worked_out[work]
        return result

    @property
    def queues(self) -> Mapping[str, Queue]:
        """Those of our own platform."""
        return {queue.name: queue for setup in self.setups for queue in setup.own_queues}

    @property
    def own_setup(self) -> Setup:
        """The scheduler of our own platform. With none of its queues in sight, the likeliest."""
        if own := next((setup for setup in self.setups if setup.own_queues), None):
            return own
        default, *others = self.setups
        unread = (setup for setup in others if not setup.reads_queues)
        return default if default.entry else next(unread, default)

    @property
    def priority_classes(self) -> frozenset[str]:
        return frozenset(self.inventory.by_name(PRIORITY_CLASS))

    @property
    def gang_pools(self) -> Sequence[GangPool]:
        return self.once(_gang_pools)

    def queue_of(self, gang: Gang) -> Queue | None:
        return self.setups[gang.family].queue_of(gang) if gang.family else None

    def budget_of(self, queue: Queue | None) -> Budget | None:
        """By its pool and team, since a scheduler may spell a queue's name in its own way."""
        return self.budgets.get((queue.pool, queue.team)) if queue and self.budgets else None

    def is_held_by_gate(self, queue: Queue | None) -> bool:
        """Whether only our gate holds it to its quota, and the queue is a mere ceiling."""
        return (budget := self.budget_of(queue)) is not None and budget.lends

    @property
    def karpenter(self) -> Controller | None:
        return self.around.operator(KARPENTER)

    def karpenter_gate(self, name: str, default: bool) -> bool | None:
        """None if Karpenter itself is not among the objects."""
        return self.karpenter.gate(name, default) if self.karpenter else None


def planned_entries(items: Iterable[Item], place: Place | None = None) -> Iterator[Entry]:
    for item in map(sketched, items):
        yield from sizing_entries(item, place)
        if isinstance(item, Chart):
            yield from installed_by(replace(item, values=without_none(item.values)), place)
        elif isinstance(item, dict) and item["kind"] != "CustomResourceDefinition":
            yield Entry(without_none(item), place)


def _gang_pools(snapshot: Snapshot) -> list[GangPool]:
    held = {
        pool: GangPool(pool, _is_declared(pool) or name in snapshot.declared_pools)
        for name, pool in snapshot.pools.items()
    }
    for fit in snapshot.fits if held else ():
        for role in () if fit.gang.is_loose else fit.roles:
            for pool in role.landing_pools:
                held[pool].landings.append((fit, role))
    zones = [GangPool(zone, is_declared=True) for pool in held for zone in pool.other_zones]
    return [pool for pool in held.values() if pool.is_declared or pool.landings] + zones


def _is_declared(pool: Pool) -> bool:
    values = (
        dig(own_labels, labels.GANG_POOL) for own_labels in (pool.entry.labels, pool.own_labels)
    )
    return pool.is_ours or any(
        attempt(lambda v: label_text(v) == "true", v) is True for v in values
    )
