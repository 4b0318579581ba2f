"""Giving up, for a while, on a gang for which EC2 has only some nodes.

Karpenter launches nothing for a pod that is nominated for a node, and a scheduler that allows start
deadlines ignores a nomination for a node that does not exist. So the gang keeps its turn, and the
time of its next try is in its pods' status.
"""

from collections.abc import Sequence

from pulumi_batchml.agent.reconciler.client import Client
from pulumi_batchml.agent.reconciler.view import Pod, View
from pulumi_batchml.core.model import labels


class Deadlines:
    """A restart only lets each gang's deadline begin again."""

    def __init__(self) -> None:
        self._idle_since: dict[tuple[str, str], float] = {}

    def enforce(self, client: Client, view: View, now: float) -> set[str]:
        """The pools whose free nodes are to be released."""
        paused: set[str] = set()
        wanted: set[str] = set()
        earlier, self._idle_since = self._idle_since, {}
        for gang, pods in view.gangs.items():
            waiting = [pod for pod in pods if pod.wants_node]
            pools = {pod.pool for pod in waiting}
            timed = sorted(pool for pool in pools if view.seconds(pool, labels.START_DEADLINE))
            retry_at = 0
            if timed and not any(pod.node for pod in pods):
                retry_at = max(labels.retry_time(pod.nominated) for pod in waiting)
                if not retry_at and any(view.is_free(c) for p in timed for c in view.claims_of(p)):
                    self._idle_since[gang] = since = earlier.get(gang, now)
                    if now - since >= (view.seconds(timed[0], labels.START_DEADLINE) or 0):
                        retry_at = int(now + (view.seconds(timed[0], labels.RETRY_AFTER) or 0)) + 1
            _nominate(client, waiting, retry_at if retry_at > now else None)
            (paused if retry_at > now else wanted).update(pools)
        return paused - wanted


def _nominate(client: Client, pods: Sequence[Pod], retry_at: int | None) -> None:
    name = f"{labels.RETRY_AT}{retry_at}" if retry_at else None
    why = "missed its start deadline" if retry_at else "asks for a node again"
    for pod in pods:
        if pod.nominated != name if name else pod.nominated.startswith(labels.RETRY_AT):
            client.patch(pod.status_path, {"status": {"nominatedNodeName": name}}, why)
