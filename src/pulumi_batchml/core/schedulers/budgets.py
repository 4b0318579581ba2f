"""The queues that our own gate holds, which stand in annotations of the teams' namespaces."""

import json

from pulumi_batchml.core.jobs.family import Family
from pulumi_batchml.core.kube.inventory import Entry, Inventory
from pulumi_batchml.core.kube.resources import parse_resources
from pulumi_batchml.core.kube.shapes import FieldError
from pulumi_batchml.core.kube.unknown import attempt, otherwise
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.queue import Queue
from pulumi_batchml.errors import InputError


def read_budgets(inventory: Inventory, family: Family) -> dict[str, Queue]:
    queues: dict[str, Queue] = {}
    for entry in inventory.of(("", "Namespace")):
        with inventory.reading(entry):
            found = otherwise(attempt(_budgets, entry, family), [])
            queues |= {queue.name: queue for queue in found}
    return queues


def _budgets(namespace: Entry, family: Family) -> list[Queue]:
    queues = []
    for key, text in namespace.annotations.items():
        if not str(key).startswith(labels.BUDGET):
            continue
        try:
            budget = json.loads(str(text))
            ceiling = parse_resources(budget["ceiling"])
            nodes = {str(pool): int(count) for pool, count in budget["nodes"].items()}
            own = (ceiling, ceiling, ceiling, budget["pool"], budget["team"], nodes, namespace)
            if budget["scheduler"] == family:
                queues.append(Queue(key.removeprefix(labels.BUDGET), *own, lists_all=True))
        except (ValueError, TypeError, KeyError, AttributeError, InputError):
            problem = "is no budget as batchml render prints it"
            raise FieldError(("metadata", "annotations", key), problem) from None
    return queues
