"""The idle nodes that stand in the way of new ones.

The gate holds a pool's nodes in use to its size. Idle ones come on top, and a gang can use only
those of its own zone, and none of a Capacity Block that it outlasts.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from pulumi_batchml.agent.gate.model import Pool, Shape
from pulumi_batchml.agent.reconciler.blocks import is_avoided
from pulumi_batchml.agent.reconciler.view import Pod
from pulumi_batchml.core.kube.objects import Manifest, label
from pulumi_batchml.core.kube.placement import ZONE
from pulumi_batchml.core.kube.quantity import UNIT
from pulumi_batchml.core.kube.resources import PODS


def surplus(
    pool: Pool,
    nodes: int,
    idle: Sequence[Manifest],
    waiting: Iterable[Pod],
    avoids: Collection[Sequence[str]],
) -> list[Manifest]:
    """Of the `idle` claims, the first that no `waiting` pod needs. The pool has `nodes` in all,
    and `avoids` are those of the pods' admissions."""
    needed, unused = _nodes_by_zone(pool, waiting), []
    for claim in reversed(idle):
        zone = label(claim, ZONE) if pool.zones else ""
        if needed[zone] and not (avoids and all(is_avoided(claim, one) for one in avoids)):
            needed[zone] -= 1
        else:
            unused.append(claim)
    return unused[::-1][: max(nodes + needed.total() - pool.nodes, 0)]


def _nodes_by_zone(pool: Pool, waiting: Iterable[Pod]) -> Counter[str]:
    """At most. Only like pods of one team are taken to share nodes."""
    zoned = ((pod, pod.core.zones if pool.zones else [""]) for pod in waiting)
    alike = Counter(
        (min(zones), pod.namespace, pod.core.is_preemptible, pod.core.shape)
        for pod, zones in zoned
        if zones
    )
    nodes: Counter[str] = Counter()
    for (zone, _, _, shape), pods in alike.items():
        nodes[zone] += math.ceil(pods / _pods_per_node(pool, shape))
    return nodes


def _pods_per_node(pool: Pool, shape: Shape) -> int:
    size = {PODS: UNIT} | dict(shape.size)
    return max(min(pool.room.get(name, 0) // amount for name, amount in size.items() if amount), 1)
