"""A queue of any scheduler."""

from collections.abc import Mapping
from dataclasses import dataclass

from pulumi_batchml.kube.resources import Resources


@dataclass(frozen=True)
class Queue:
    """A budget that gangs wait for."""

    name: str
    ceiling: Resources
    """The most that its gangs may hold together."""
    assured: Resources
    """What it grants whether or not the nodes exist yet."""
    deserved: Resources
    """What other queues may not reclaim."""
    pool: str | None
    team: str | None
    """None when several teams share it."""
    nodes: Mapping[str, int]
    """The whole nodes that the budget stands for, by pool."""
