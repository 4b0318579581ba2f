"""The budget that stands for a number of whole nodes."""

from pulumi_batchml.catalog.offer import EFA_HUGEPAGES, allocatable, with_efa_on_first_card
from pulumi_batchml.kube.quantity import MIB, UNIT
from pulumi_batchml.kube.resources import EFA, GPU, PODS, STORAGE, largest, times, total
from pulumi_batchml.model.queue import Queue
from pulumi_batchml.render.node_classes import disks_of
from pulumi_batchml.spec.pool import PoolSpec
from pulumi_batchml.spec.shares import Share

# Volcano counts storage in thousandths of a byte, in 64 bits.
_MOST_STORAGE = 7 * 2**50 * UNIT


def derive_queue(share: Share) -> Queue:
    """Names every resource that pods can request: one left out would block a start from zero."""
    pools = share.pools()
    budget = total(times(_node_offer(pool), nodes) for pool, nodes in pools.values())
    budget[STORAGE] = min(budget[STORAGE] // MIB * MIB, _MOST_STORAGE)
    return Queue(
        name=share.queue,
        ceiling={GPU: 0} | budget,
        assured=budget,
        deserved=budget,
        pool=share.pool_name,
        team=share.team,
        nodes={name: nodes for name, (_, nodes) in pools.items()},
        slots=share.slots,
    )


def _node_offer(pool: PoolSpec) -> dict[str, int]:
    """The most that it can be, whichever features Karpenter has."""
    machines = map(with_efa_on_first_card, pool.machines) if pool.efa else pool.machines
    offer = largest(allocatable(machine, disks_of(pool)) for machine in machines)
    del offer[PODS]
    if not pool.efa:
        offer.pop(EFA, None)
    return offer | (EFA_HUGEPAGES if pool.efa else {})
