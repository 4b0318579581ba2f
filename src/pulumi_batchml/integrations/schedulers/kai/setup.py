"""KAI's queues."""

from dataclasses import replace
from typing import Any

from pulumi_batchml.core.kube.inventory import Entry, Inventory
from pulumi_batchml.core.kube.objects import dig
from pulumi_batchml.core.kube.quantity import UNIT
from pulumi_batchml.core.kube.resources import CPU, GPU, MEMORY
from pulumi_batchml.core.kube.shapes import FieldError, check_shape
from pulumi_batchml.core.kube.unknown import attempt, is_unknown, known
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.queue import Queue
from pulumi_batchml.core.schedulers.setup import Setup, nodes_of
from pulumi_batchml.integrations.schedulers.kai.read import KAI

# KAI's name for each resource, and the thousandths in its unit: millicores, megabytes, GPUs.
RESOURCES = {GPU: ("gpu", UNIT), CPU: ("cpu", 1), MEMORY: ("memory", 10**6 * UNIT)}

_SHAPE = {"parentQueue": str, "resources": {name: dict for name, _ in RESOURCES.values()}}


class KaiSetup(Setup):
    """A ceiling leaves out both what is unlimited and what has no limit written."""

    family = KAI
    program = "kai-scheduler"
    queue_kinds = (("scheduling.run.ai", "Queue"),)
    default_queue = "default-queue"
    built_in_queues = {  # noqa: RUF012
        name: Queue(name, {}, {}, {}, None, None, {}, is_leaf=name == "default-queue")
        for name in ("default-queue", "default-parent-queue")
    }

    def _read(self, inventory: Inventory) -> None:
        queues = {}
        for entry in inventory.of(*self.queue_kinds):
            with inventory.reading(entry):
                spec = check_shape(entry.value, ("spec",), _SHAPE) or {}
                ceiling, deserved = (attempt(_amounts, entry, key) for key in ("limit", "quota"))
                parent = spec.get("parentQueue")
                pool, team = (dig(entry.labels, key) for key in (labels.POOL, labels.TEAM))
                queues[entry.name] = Queue(
                    entry.name, ceiling, {}, deserved, pool, team, nodes_of(entry), entry, parent
                )
        parents = {queue.parent for queue in queues.values() if not is_unknown(queue.parent)}
        self.queues = {k: replace(queue, is_leaf=k not in parents) for k, queue in queues.items()}


def unset_limits(queue: Queue) -> list[str]:
    """The resources of which KAI grants none, though nobody wrote 0."""
    entry = queue.entry
    return [
        resource
        for resource, (name, _) in RESOURCES.items()
        if entry and known(entry.at("spec", "resources", name, "limit")) is None
    ]


def _amounts(entry: Entry, key: str) -> dict[str, int]:
    amounts = {}
    for resource, (name, unit) in RESOURCES.items():
        path = ("spec", "resources", name, key)
        value: Any = known(entry.at(*path))
        if value is not None and (type(value) not in (int, float) or not -1 <= value < 2**63):
            raise FieldError(path, f"must be a number, or -1 for no limit, not {value!r}")
        if value is not None and value >= 0:
            amounts[resource] = round(value * unit)
    return amounts


PROVIDES = (KaiSetup,)
