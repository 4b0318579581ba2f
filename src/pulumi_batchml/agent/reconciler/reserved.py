"""Hiding pods from Karpenter while they wait for a pool's reserved nodes to end.

A policy refuses the other nodes that Karpenter would buy for them. But Karpenter takes each refusal
for an error, and after many in a row it would pause all pools for minutes. The gate cannot hold
them instead: only a launch shows whether the reservation has other room.
"""

from pulumi_batchml.agent.reconciler.client import Client
from pulumi_batchml.agent.reconciler.supply import has_fallback
from pulumi_batchml.agent.reconciler.view import View
from pulumi_batchml.core.kube.objects import Manifest, label
from pulumi_batchml.core.kube.placement import ZONE
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.reserved_nodes import is_ending


class ReservedWaits:
    """A pod is first left in sight for one pass, in case the reservation has room for it."""

    def __init__(self) -> None:
        self._seen: set[str] = set()

    def keep(self, client: Client, view: View, now: float) -> None:
        pools = {label(pool, labels.POOL) for pool in view.pools.values() if has_fallback(pool)}
        ending = (claim for claim in view.claims if is_ending(claim, now))
        held = {(label(claim, labels.POOL), label(claim, ZONE)) for claim in ending}
        waiting = view.wanting_nodes
        for pod in waiting:
            is_held = pod.pool in pools and any(
                pool == pod.pool and zone in (pod.core.zones or (zone,)) for pool, zone in held
            )
            if is_held and pod.path in self._seen and not pod.nominated:
                patch: Manifest = {"status": {"nominatedNodeName": labels.AWAITS_RESERVED}}
                client.patch(pod.status_path, patch, "waits for reserved nodes to end")
            elif not is_held and pod.nominated == labels.AWAITS_RESERVED:
                patch = {"status": {"nominatedNodeName": None}}
                client.patch(pod.status_path, patch, "asks for a node again")
        self._seen = {pod.path for pod in waiting}
