"""Telling the lock which jobs use the platform, and carrying out a removal that was forced."""

from collections import defaultdict

from pulumi_batchml.agent.reconciler.client import Client
from pulumi_batchml.agent.reconciler.view import KARPENTER, View, is_going
from pulumi_batchml.core.kube.objects import annotation, label, name_of, timestamp
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.lock import Used, as_lines, parts_in

_PATH = f"/api/v1/namespaces/{labels.SYSTEM_NAMESPACE}/configmaps/{labels.LOCK}"
_END_AT = "karpenter.sh/nodeclaim-termination-timestamp"
_MOST_JOBS = 200  # An object's annotations end at 256 KiB.


class Lock:
    """A pool that it never saw in the lock was not forced out of it, and keeps its gangs."""

    def __init__(self) -> None:
        self._once_listed: set[str] = set()

    def serve(self, client: Client, view: View) -> None:
        lock = client.get(_PATH) or {}
        parts = parts_in(annotation(lock, labels.PARTS) or "")
        listed = {part.pool for part in parts}
        self._once_listed = (self._once_listed & set(view.pools)) | listed
        users = _users(view, parts)
        if lock and users != (annotation(lock, labels.USERS) or ""):
            client.patch(_PATH, {"metadata": {"annotations": {labels.USERS: users or None}}}, "")
        _empty_removed_pools(client, view, self._once_listed - listed)


def _users(view: View, parts: list[Used]) -> str:
    used: dict[str, set[str]] = defaultdict(set)
    for pod in {(pod.job, pod.pool): pod for pod in view.pods}.values():
        used[pod.job] |= {
            p.what for p in parts if p.is_used_by(pod.namespace, pod.pool, pod.labels)
        }
    return as_lines([job, *sorted(used[job])] for job in sorted(used)[:_MOST_JOBS])


def _empty_removed_pools(client: Client, view: View, let_go: set[str]) -> None:
    """Karpenter would wait for their gangs to end. A pool that the lock has let go, and that Pulumi
    is deleting, has gangs only if its removal was forced."""
    for claim in view.claims:
        name = label(claim, labels.POOL)
        is_removed = name in let_go and is_going(view.pools[name])
        if is_removed and is_going(claim) and not annotation(claim, _END_AT):
            patch = {"metadata": {"annotations": {_END_AT: timestamp()}}}
            client.patch(f"{KARPENTER}/nodeclaims/{name_of(claim)}", patch, "its pool was removed")
