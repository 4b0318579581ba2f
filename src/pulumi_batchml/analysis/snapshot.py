"""Whatever is known of a cluster, indexed. Rules see nothing else."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from pulumi_batchml.analysis.fit import GangFit, fit_gang
from pulumi_batchml.analysis.pools import Pool, read_pool
from pulumi_batchml.errors import InputError
from pulumi_batchml.kube.objects import Manifest, dig, reference
from pulumi_batchml.model.gang import Gang
from pulumi_batchml.model.plan import Chart
from pulumi_batchml.model.queue import Queue
from pulumi_batchml.schedulers.registry import SCHEDULERS


@dataclass(frozen=True)
class Snapshot:
    """Pools, queues, controllers' settings and gangs."""

    pools: Mapping[str, Pool]
    queues: Mapping[str, Queue]
    priority_classes: frozenset[str]
    charts: tuple[Chart, ...] = ()
    gangs: tuple[Gang, ...] = ()

    @classmethod
    def of(cls, objects: Iterable[Manifest], charts: Iterable[Chart] = ()) -> "Snapshot":
        by_reference = {reference(obj): obj for obj in objects}
        pools, queues, priority_classes = {}, {}, set()
        for key, obj in by_reference.items():
            name = obj["metadata"]["name"]
            try:
                if obj["kind"] == "NodePool":
                    node_class = dig(obj, "spec", "template", "spec", "nodeClassRef", "name")
                    pools[name] = read_pool(obj, by_reference.get(f"EC2NodeClass/{node_class}"))
                elif obj["kind"] == "PriorityClass":
                    priority_classes.add(name)
                for scheduler in SCHEDULERS.values():
                    if queue := scheduler.read_queue(obj):
                        queues[name] = queue
            except (InputError, KeyError, TypeError, ValueError, AttributeError) as error:
                raise InputError(
                    f"{key} cannot be read: {error}\n  fix: correct or remove its override"
                ) from None
        return cls(pools, queues, frozenset(priority_classes), tuple(charts))

    @cached_property
    def fits(self) -> tuple[tuple[Gang, GangFit], ...]:
        """Each gang on the pools, worked out once for all rules."""
        return tuple((gang, fit_gang(gang, self.pools)) for gang in self.gangs)

    def with_gangs(self, *gangs: Gang) -> "Snapshot":
        return replace(self, gangs=gangs)
