"""Ending a run of a gang, so that its operator makes the pods again and they wait at the gate."""

from collections.abc import Mapping, Sequence
from functools import partial

from pulumi_batchml.agent.gate.actions import Evict
from pulumi_batchml.agent.gate.model import Gang, Key, Note
from pulumi_batchml.agent.reconciler.client import Client
from pulumi_batchml.agent.reconciler.cluster import Cluster
from pulumi_batchml.agent.reconciler.workers import Rank, Workers


class Evictions:
    """It keeps nothing in memory that a new leader would need."""

    def __init__(self, client: Client, cluster: Cluster, workers: Workers) -> None:
        self._client, self._cluster, self._workers = client, cluster, workers

    def serve(
        self, evicts: Sequence[Evict], gangs: Mapping[Key, Gang], notes: Mapping[Key, Note]
    ) -> None:
        """On the main thread: after each decision, whose notes are stored, and once a second."""
        for evict in evicts:
            if any(pod.gone_by is None for pod in evict.pods):
                key = ("evict", evict.gang.key)
                self._workers.attempt(key, Rank.EVICTION, partial(self._delete, evict))

    def _delete(self, evict: Evict) -> bool:
        """Each pod has its own grace period. The next pod of its name is another run's."""
        outcomes = [
            self._client.delete(pod.path, "evicted", {"preconditions": {"uid": pod.uid}})
            for pod in evict.pods
            if pod.gone_by is None
        ]
        return all(outcomes)
