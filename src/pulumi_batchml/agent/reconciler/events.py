"""Events, by which a job's author sees each of the gate's decisions."""

from functools import partial

from pulumi_batchml.agent.gate.model import Gang
from pulumi_batchml.agent.reconciler.client import Client
from pulumi_batchml.agent.reconciler.inbox import Inbox
from pulumi_batchml.agent.reconciler.log import METRICS, say
from pulumi_batchml.agent.reconciler.workers import Rank, Workers
from pulumi_batchml.core.kube.objects import timestamp
from pulumi_batchml.core.model import labels

_MOST_QUEUED = 10_000
_LONGEST_MESSAGE = 1024


class Events:
    """Each is also a line of the log. They are sent only once, and nothing else waits for them."""

    def __init__(self, client: Client, inbox: Inbox) -> None:
        self._client, self._workers = client.apart(), Workers(inbox, 1)

    def tell(
        self,
        gang: Gang,
        reason: str,
        message: str,
        is_warning: bool = False,
        outlasts_pods: bool = False,
    ) -> None:
        """With `outlasts_pods` it is about their owner, even if that is of an unknown kind."""
        say(f"{gang.title}: {reason}: {message}")
        pods = (*gang.inside, *(gang.wanted or ()), *gang.spare)
        about = gang.job or min(pods, key=lambda pod: pod.name, default=None)
        if about is None:
            return
        if self._workers.backlog > _MOST_QUEUED:
            METRICS.add("dropped_events_total")
            return
        api_version, kind = (gang.job.api_version, gang.job.kind) if gang.job else ("v1", "Pod")
        named = {"namespace": about.namespace, "name": about.name, "uid": about.uid}
        if not gang.job and (owner := gang.owner) and outlasts_pods:
            api_version, kind, named["name"], named["uid"] = (
                f"{owner[0]}/v1".lstrip("/"),
                *owner[1:],
            )
        event = {
            "metadata": {"generateName": f"{about.name[:200].rstrip('.-')}-"},
            "involvedObject": {"apiVersion": api_version, "kind": kind, **named},
            "reason": reason,
            "message": message[:_LONGEST_MESSAGE],
            "type": "Warning" if is_warning else "Normal",
            "source": {"component": labels.RECONCILER},
            "count": 1,
            **dict.fromkeys(("firstTimestamp", "lastTimestamp"), timestamp()),
        }
        path = f"/api/v1/namespaces/{about.namespace}/events"
        self._workers.put(Rank.EVENT, partial(self._client.create, path, event, ""))
