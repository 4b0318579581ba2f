"""A quota as YuniKorn's queues.

YuniKorn tests a queue's room pod by pod, so gangs that share it can each get half and wait for each
other. So each job gets a slot: room that no other job can take.
"""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from pulumi_batchml.core.kube.objects import MAX_NAME_LENGTH, Manifest, without_none
from pulumi_batchml.core.kube.quantity import UNIT
from pulumi_batchml.core.kube.resources import CPU, GPU, MEMORY
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.queue import Queue
from pulumi_batchml.integrations.schedulers.yunikorn.config_schema import VCORE
from pulumi_batchml.integrations.schedulers.yunikorn.config_validation import ROOT
from pulumi_batchml.integrations.schedulers.yunikorn.keys import ONE_POD
from pulumi_batchml.spec.base import SpecError


@dataclass(frozen=True)
class Leaf:
    """The slots of one size."""

    parent: Queue
    name: str
    nodes: int
    """Of each slot."""
    slots: int | None
    """None: any number of jobs of one pod, which share the nodes."""

    @property
    def path(self) -> str:
        return f"{ROOT}.{self.parent.name}.{self.name}"

    def part_of(self, amount: int) -> int:
        """One slot's part of what the whole queue has."""
        return amount * self.nodes // self.parent.nodes[str(self.parent.pool)]


def leaves_of(queue: Queue) -> list[Leaf]:
    nodes = queue.nodes[str(queue.pool)]
    sizes = Counter((nodes,) if queue.slots is None else queue.slots)
    # The largest keeps its name when a quota changes, so that prepared files still name a queue.
    leaves = [
        Leaf(queue, "largest" if size == max(sizes) else f"upto-{size}", size, count)
        for size, count in sorted(sizes.items(), reverse=True)
    ]
    if rest := nodes - sum(sizes.elements()):
        leaves.append(Leaf(queue, ONE_POD, rest, None))
    for leaf in [leaf for leaf in leaves if len(leaf.path) > MAX_NAME_LENGTH]:
        path = ("teams", queue.team, "quota") if queue.team else ("pools",)
        cause = f"YuniKorn puts the queue's name, {leaf.path}, into a label, which is too short"
        fix = f"shorten the names by {len(leaf.path) - MAX_NAME_LENGTH} characters"
        raise SpecError(cause, fix, *path, str(queue.pool))
    return leaves


def queues_file(queues: Sequence[Queue]) -> Manifest:
    root = {
        "name": ROOT,
        # Without YuniKorn's webhook every pod has one user. Admission keeps the teams apart.
        "submitacl": "*",
        "properties": {"application.sort.policy": "fifo", "preemption.policy": "disabled"},
        "queues": [_parent(queue) for queue in queues],
    }
    partition = {
        "name": "default",
        "placementrules": [{"name": "provided", "create": False}],
        "preemption": {"enabled": False},
        # Small jobs then leave whole nodes for large ones.
        "nodesortpolicy": {"type": "binpacking", "resourceweights": {VCORE: 1, MEMORY: 1, GPU: 4}},
        "queues": [root],
    }
    return {"partitions": [partition]}


def _parent(queue: Queue) -> Manifest:
    properties = {
        labels.POOL: queue.pool,
        labels.TEAM: queue.team,
        labels.QUEUE_NODES: json.dumps(queue.nodes),
    }
    return {
        "name": queue.name,
        "resources": _most(*(queue.ceiling[name] for name in (CPU, MEMORY, GPU))),
        "properties": without_none(properties),
        "queues": [_leaf(leaf) for leaf in leaves_of(queue)],
    }


def _leaf(leaf: Leaf) -> Manifest:
    amounts = (leaf.part_of(leaf.parent.ceiling[name]) for name in (CPU, MEMORY, GPU))
    nodes = {pool: leaf.part_of(count) for pool, count in leaf.parent.nodes.items()}
    written: Manifest = without_none(
        {
            "name": leaf.name,
            "maxapplications": leaf.slots,
            "resources": _most(*(amount * (leaf.slots or 1) for amount in amounts)),
            "properties": {labels.QUEUE_NODES: json.dumps(nodes)},
        }
    )
    return written


def _most(cpu: int, memory: int, gpus: int) -> Manifest:
    """A resource that is left out is not bounded, and the others bound the nodes."""
    return {"max": {VCORE: f"{cpu}m", MEMORY: str(memory // UNIT), GPU: str(gpus // UNIT)}}
