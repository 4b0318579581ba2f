"""What the controllers say of a job that waits, or of a pod that has gone."""

from collections.abc import Iterable

from pulumi_batchml.core.kube.api import KubeApi
from pulumi_batchml.core.kube.objects import Manifest, dig, name_of
from pulumi_batchml.sandbox.observer import Observer

_MOST_REASONS = 3
_LONGEST_REASON = 300


def why_waiting(cluster: Observer, job: Manifest) -> str:
    events = _events(cluster.api, [job, *cluster.owned_by(job)])
    # A scheduler may give a queue's refusal as a Normal event.
    telling = [
        e for e in events if e.get("type") == "Warning" or e.get("reason") == "Unschedulable"
    ]
    return _summary(telling) or "no controller gave a reason"


def why_gone(api: KubeApi, pod: Manifest) -> str:
    said = _summary(event for event in _events(api, [pod]) if "Evict" in event.get("reason", ""))
    return f"lost pod {name_of(pod)} while it ran" + f": {said}" * bool(said)


def _events(api: KubeApi, objects: list[Manifest]) -> list[Manifest]:
    """Oldest first."""
    uids = {obj["metadata"]["uid"] for obj in objects}
    events = api.list("v1", "Event", objects[0]["metadata"]["namespace"])
    own = (event for event in events if dig(event, "involvedObject", "uid") in uids)
    return sorted(own, key=lambda event: int(event["metadata"]["resourceVersion"]))


def _summary(events: Iterable[Manifest]) -> str:
    """The last word of each controller on each kind of object."""
    last = {}
    for event in events:
        who = dig(event, "source", "component") or event.get("reportingComponent") or "Kubernetes"
        message = " ".join(event.get("message", "").split())[:_LONGEST_REASON]
        last[who, event["involvedObject"]["kind"], event.get("type")] = f"{who} says: {message}"
    return "; ".join(list(dict.fromkeys(last.values()))[:_MOST_REASONS])
