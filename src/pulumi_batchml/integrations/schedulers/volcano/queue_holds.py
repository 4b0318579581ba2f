"""Keeping a queue for a gang that later jobs have passed for long enough.

Volcano admits whatever fits. An admitted PodGroup with no pods fills the queue until the gang has
room, and Volcano then takes the oldest first. Admitting the gang itself would let its pods take
quota one by one, from a running gang that is replacing a pod.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime

from pulumi_batchml.agent.reconciler.client import Client
from pulumi_batchml.agent.reconciler.view import View
from pulumi_batchml.core.kube.objects import Manifest, dig, label, manifest, name_of
from pulumi_batchml.core.kube.quantity import parse_quantity
from pulumi_batchml.core.model import labels
from pulumi_batchml.integrations.schedulers.volcano.keys import VOLCANO_API


def keep_turns(client: Client, view: View, now: float) -> None:
    is_asked = any(view.seconds(pool, labels.OVERTAKE_FOR) is not None for pool in view.pools)
    only_holds = {} if is_asked else {"labelSelector": labels.HOLDS_FOR}
    groups = list(client.list(f"/apis/{VOLCANO_API}/podgroups", **only_holds))
    holds = {label(g, labels.HOLDS_FOR): g for g in groups if label(g, labels.HOLDS_FOR)}
    due = _due(client, view, [g for g in groups if not label(g, labels.HOLDS_FOR)], now)
    for hold in (hold for uid, hold in due.items() if uid not in holds):
        client.create(_path(hold), hold, f"holds {hold['spec']['queue']} for an older gang")
    for hold in (hold for uid, hold in holds.items() if uid not in due):
        client.delete(f"{_path(hold)}/{name_of(hold)}", "no longer holds its queue")


def _due(client: Client, view: View, groups: list[Manifest], now: float) -> dict[str, Manifest]:
    """The holds that should exist, by the uid of the group that each is for."""
    if not any(map(_is_pending, groups)):
        return {}
    classes = client.list("/apis/scheduling.k8s.io/v1/priorityclasses")
    priorities = {name_of(one): one["value"] for one in classes}
    members = defaultdict(list)
    for group in groups:
        members[dig(group, "spec", "queue")].append(group)
    holds = {}
    for queue in client.list(f"/apis/{VOLCANO_API}/queues", labelSelector=labels.POOL):
        patience = view.seconds(label(queue, labels.POOL), labels.OVERTAKE_FOR)
        first = _kept_waiting(view, queue, members[name_of(queue)], priorities)
        if patience is not None and first and now - _created(first) >= patience:
            holds[first["metadata"]["uid"]] = _hold(queue, first)
    return holds


def _kept_waiting(
    view: View, queue: Manifest, groups: list[Manifest], priorities: Mapping[str, int]
) -> Manifest | None:
    """The next in Volcano's order, if it could fit the queue and does not yet."""
    ceiling = _sum([dig(queue, "spec", "capability")])

    def fits(group: Manifest, beside: Iterable[Manifest | None] = ()) -> bool:
        used, wanted = _sum(beside), _sum([_size(group)])
        return all(used.get(key, 0) + n <= ceiling.get(key, 0) for key, n in wanted.items() if n)

    def order(group: Manifest) -> tuple[int, float, str, str]:
        priority = priorities.get(dig(group, "spec", "priorityClassName"), 0)
        return -priority, _created(group), *_gang(group)

    pending = [group for group in groups if _is_pending(group) and fits(group)]
    # One that has lost a pod must get back in, or it would keep the others' quota for ever.
    if not pending or any(pod.node for g in pending for pod in view.gangs.get(_gang(g), ())):
        return None
    admitted = [_size(group) for group in groups if dig(group, "status", "phase") == "Inqueue"]
    first = min(pending, key=order)
    return None if fits(first, [dig(queue, "status", "allocated"), *admitted]) else first


def _hold(queue: Manifest, group: Manifest) -> Manifest:
    uid, size = group["metadata"]["uid"], queue["spec"]["capability"]
    hold = manifest(
        VOLCANO_API,
        "PodGroup",
        f"batchml-hold-{uid}",
        namespace=group["metadata"]["namespace"],
        labels={labels.HOLDS_FOR: uid},
        spec={"queue": name_of(queue), "minMember": 1, "minResources": size},
        status={"phase": "Inqueue"},
    )
    # So that it ends with the job even while the reconciler is down.
    owner = {"apiVersion": VOLCANO_API, "kind": "PodGroup", "name": name_of(group), "uid": uid}
    hold["metadata"]["ownerReferences"] = [owner]
    return hold


def _sum(amounts: Iterable[Manifest | None]) -> dict[str, int]:
    """A group also lists its size as a ResourceQuota would, which its queue ignores."""
    total: dict[str, int] = defaultdict(int)
    for key, amount in (pair for one in amounts for pair in (one or {}).items()):
        if key != "pods" and not key.startswith(("count/", "limits.", "requests.")):
            total[key] += parse_quantity(amount)
    return total


def _size(group: Manifest) -> Manifest | None:
    size: Manifest | None = dig(group, "spec", "minResources")
    return size


def _is_pending(group: Manifest) -> bool:
    return dig(group, "status", "phase") in (None, "Pending")


def _gang(group: Manifest) -> tuple[str, str]:
    return group["metadata"]["namespace"], name_of(group)


def _created(group: Manifest) -> float:
    return datetime.fromisoformat(group["metadata"]["creationTimestamp"]).timestamp()


def _path(group: Manifest) -> str:
    return f"/apis/{VOLCANO_API}/namespaces/{group['metadata']['namespace']}/podgroups"
