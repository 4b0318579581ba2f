"""Volcano's queues, configuration and flags."""

from dataclasses import replace
from functools import cached_property

from pulumi_batchml.core.kube.inventory import Entry, Inventory
from pulumi_batchml.core.kube.objects import KeyPath, dig
from pulumi_batchml.core.kube.resources import CPU, MEMORY, Resources
from pulumi_batchml.core.kube.shapes import check_shape, quantities
from pulumi_batchml.core.kube.unknown import attempt, is_unknown, otherwise
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.controller import Controller
from pulumi_batchml.core.model.queue import Queue
from pulumi_batchml.core.schedulers.setup import CONFIG_MAP, Setup, config_texts, nodes_of
from pulumi_batchml.integrations.schedulers.volcano.config import (
    FILE,
    VolcanoConfig,
    parse_volcano_config,
)
from pulumi_batchml.integrations.schedulers.volcano.read import VOLCANO

SCHEDULER = "volcano-scheduler"
ADMISSION = "volcano-admission"
ROOT = "root"


class VolcanoSetup(Setup):
    """Queues are objects, and the rest is one file in a ConfigMap."""

    family = VOLCANO
    program = SCHEDULER
    queue_kinds = tuple((group, "Queue") for group, _ in family.group_kinds)
    default_queue = "default"
    built_in_queues = {  # noqa: RUF012
        "default": Queue("default", {}, {}, {}, None, None, {}, parent=ROOT),
        ROOT: Queue(ROOT, {}, {}, {}, None, None, {}, is_leaf=False),
    }

    def _read(self, inventory: Inventory) -> None:
        queues = {}
        for entry in inventory.of(*self.queue_kinds):
            with inventory.reading(entry):
                queues[entry.name] = _queue(entry)
        parents = {queue.parent for queue in queues.values() if not is_unknown(queue.parent)}
        self.queues = {
            name: replace(queue, is_leaf=name not in parents and name != ROOT)
            for name, queue in queues.items()
        }
        self.config_path: KeyPath = ("data", FILE)
        for entry in inventory.of(CONFIG_MAP):
            if is_unknown(entry.at("data")) and entry.name.endswith("volcano-scheduler-configmap"):
                self.config_entry = entry
        for entry, key, _ in config_texts(inventory):
            if key == FILE or (key.endswith(".conf") and "volcano-scheduler" in entry.name):
                self.config_entry, self.config_path = entry, ("data", key)

    @cached_property
    def config(self) -> VolcanoConfig | None:
        if self.config_entry is None:
            return None
        return parse_volcano_config(self.config_entry.at(*self.config_path))

    @property
    def admission(self) -> Controller | None:
        return self._programs.get(ADMISSION)

    def names(self) -> list[str]:
        own = self.controller.values("scheduler-name") if self.controller else []
        return own or super().names()

    def lender_of(self, queue: Queue) -> Queue:
        """Its parent, where teams borrow."""
        return next(above for above in reversed(self.lineage(queue)) if above.pool is not None)

    def lineage(self, queue: Queue) -> list[Queue]:
        line = super().lineage(queue)
        if len(line) > 1 and self.config:
            return line if self.config.is_hierarchical else line[:1]
        # Nobody sets parents for a scheduler that ignores them, but root is always there.
        return [queue, *(above for above in line[1:] if above.name != ROOT)]


def _queue(entry: Entry) -> Queue:
    check_shape(entry.value, ("spec",), {"parent": str, "guarantee": dict})
    check_shape(entry.value, ("metadata", "labels"), {labels.POOL: str, labels.TEAM: str})
    pool = dig(entry.labels, labels.POOL)
    ceiling = quantities(entry.value, ("spec", "capability"))
    return Queue(
        name=entry.name,
        ceiling=ceiling if pool is not None else attempt(_bounds, ceiling),
        assured=quantities(entry.value, ("spec", "guarantee", "resource")),
        deserved=quantities(entry.value, ("spec", "deserved")),
        pool=pool,
        team=dig(entry.labels, labels.TEAM),
        nodes=nodes_of(entry),
        entry=entry,
        parent=None if entry.name == ROOT else otherwise(entry.at("spec", "parent"), ROOT),
        # Ours grant only what they guarantee.
        lists_all=pool is not None,
    )


def _bounds(capability: Resources) -> Resources:
    """Volcano takes no CPU or memory for no limit."""
    return {name: n for name, n in capability.items() if n or name not in (CPU, MEMORY)}


PROVIDES = (VolcanoSetup,)
