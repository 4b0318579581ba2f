"""The idle nodes that stand in the way of new ones in another zone.

The gate holds a pool's nodes in use to its size. Idle ones come on top, and a gang can use only
those of its own zone.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from pulumi_batchml.agent.gate.model import Pool, Shape
from pulumi_batchml.agent.reconciler.view import Pod
from pulumi_batchml.core.kube.objects import Manifest, label
from pulumi_batchml.core.kube.placement import ZONE
from pulumi_batchml.core.kube.quantity import UNIT
from pulumi_batchml.core.kube.resources import PODS


def surplus(
    pool: Pool, nodes: int, idle: Sequence[Manifest], waiting: Iterable[Pod]
) -> list[Manifest]:
    """Of the `idle` claims, the first that no `waiting` pod needs. The pool has `nodes` in all."""
    needed, unused = _nodes_by_zone(pool, waiting), []
    for claim in reversed(idle):
        if needed[zone := label(claim, ZONE)]:
            needed[zone] -= 1
        else:
            unused.append(claim)
    return unused[::-1][: max(nodes + needed.total() - pool.nodes, 0)]


def _nodes_by_zone(pool: Pool, waiting: Iterable[Pod]) -> Counter[str]:
    """At most. Only like pods of one team are taken to share nodes."""
    alike = Counter(
        (min(pod.core.zones), pod.namespace, pod.core.is_preemptible, pod.core.shape)
        for pod in waiting
        if pod.core.zones
    )
    nodes: Counter[str] = Counter()
    for (zone, _, _, shape), pods in alike.items():
        nodes[zone] += math.ceil(pods / _pods_per_node(pool, shape))
    return nodes


def _pods_per_node(pool: Pool, shape: Shape) -> int:
    size = {PODS: UNIT} | dict(shape.size)
    return max(min(pool.room.get(name, 0) // amount for name, amount in size.items() if amount), 1)
