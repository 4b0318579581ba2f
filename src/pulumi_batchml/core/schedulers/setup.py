"""The interface behind which each scheduler's settings sit."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pulumi_batchml.core.jobs.family import Family
from pulumi_batchml.core.kube.inventory import Entry, Inventory, Kind
from pulumi_batchml.core.kube.shapes import FieldError
from pulumi_batchml.core.kube.unknown import attempt, is_unknown
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.controller import Controller
from pulumi_batchml.core.model.gang import Gang
from pulumi_batchml.core.model.queue import Queue

CONFIG_MAP = ("", "ConfigMap")


class Setup:
    """What the objects say of one scheduler, which may be nothing."""

    family: Family
    program: str
    queue_kinds: Sequence[Kind] = ()
    default_queue: str | None = None
    """The queue of a job that names none."""
    built_in_queues: Mapping[str, Queue] = {}
    """Those that it makes by itself."""
    reads_queues = True
    """Whether its queues would be found, if they were among the objects."""
    queues_are_one_file = False
    """Whether they are part of its configuration. Otherwise each is an object."""

    def __init__(self, inventory: Inventory, controllers: Sequence[Controller]) -> None:
        self._programs = {controller.program: controller for controller in controllers}
        self.controller = self._programs.get(self.program)
        self.config_entry: Entry | None = None
        self.queues: Mapping[str, Queue] = {}
        self._read(inventory)

    def _read(self, inventory: Inventory) -> None:
        raise NotImplementedError

    @property
    def entry(self) -> Entry | None:
        """The object that stands for its installation, if that is among the objects."""
        return self.config_entry or (self.controller.entry if self.controller else None)

    @property
    def has_all_queues(self) -> bool:
        """Whether a queue that it does not know cannot be declared elsewhere."""
        return False

    @property
    def own_queues(self) -> list[Queue]:
        """Those that stand for a quota of our platform."""
        return [queue for queue in self.queues.values() if queue.pool is not None and queue.is_leaf]

    def leaves_of(self, queue: Queue) -> list[Queue]:
        """Where jobs go that use it."""
        return [queue]

    def names(self) -> list[str]:
        """What pods must give as their schedulerName."""
        return [self.family.pod_name] if self.controller else []

    def queue_name(self, gang: Gang) -> str | None:
        """None where it has no queues, or the choice cannot be foreseen."""
        return gang.queue or self.default_queue

    def queue_of(self, gang: Gang) -> Queue | None:
        name = self.queue_name(gang)
        return None if name is None else self.queues.get(name) or self.built_in_queues.get(name)

    def fallback(self) -> Queue | None:
        """Where a job goes whose queue does not exist."""
        return None

    def lender_of(self, queue: Queue) -> Queue:
        """The queue of ours whose guarantee this one of ours draws on."""
        return queue

    def lineage(self, queue: Queue) -> list[Queue]:
        """The queue, and each above it whose ceiling also binds."""
        line = [queue]
        while (parent := self.queues.get(line[-1].parent or "")) and len(line) <= len(self.queues):
            line.append(parent)
        return line


def config_texts(inventory: Inventory) -> Iterator[tuple[Entry, str, Any]]:
    """Each key and value of each ConfigMap."""
    for entry in inventory.of(CONFIG_MAP):
        if isinstance(data := entry.at("data"), dict):
            yield from ((entry, str(key), value) for key, value in data.items())


def nodes_of(queue: Entry) -> Any:
    """The whole nodes that one of our queues stands for."""
    try:
        nodes = attempt(lambda: json.loads(str(queue.annotations.get(labels.QUEUE_NODES) or "{}")))
    except ValueError:
        nodes = None
    if not (is_unknown(nodes) or isinstance(nodes, dict)):
        path = ("metadata", "annotations", labels.QUEUE_NODES)
        raise FieldError(path, "is no count of nodes as batchml render prints it")
    return nodes


def mentions(text: object, word: str) -> bool:
    return not is_unknown(text) and word in str(text)
