"""Telling the lock which jobs use the platform, and carrying out a removal that was forced."""

import heapq
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from pulumi_batchml.agent.reconciler.client import Client
from pulumi_batchml.agent.reconciler.jobs import ListedJob
from pulumi_batchml.agent.reconciler.view import KARPENTER, View, is_going
from pulumi_batchml.core.kube.objects import Manifest, annotation, label, name_of, timestamp
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.lock import (
    JOB_NAME,
    ROOM_FOR_SUSPENDED,
    ROOM_FOR_USERS,
    Listing,
    as_entries,
    as_lines,
    parts_in,
)

_PATH = f"/api/v1/namespaces/{labels.SYSTEM_NAMESPACE}/configmaps/{labels.LOCK}"
MANY_PODS = 1000
"""From here, a listed job answers for the pods like its own, though the list is seconds old."""
_MOST_NAMED = 10  # The API server drops a message of over 5 KiB.


class Lock:
    """A pool that it never saw in the lock was not forced out of it, and keeps its gangs."""

    def __init__(self) -> None:
        self._once_listed: set[str] = set()
        self._told: tuple[View | None, Manifest] = (None, {})

    def serve(self, client: Client, view: View) -> None:
        lock = client.get(_PATH) or {}
        listing = Listing(parts_in(annotation(lock, labels.PARTS) or ""))
        pools = {label(pool, labels.POOL) for pool in view.pools.values()}
        self._once_listed = (self._once_listed & pools) | listing.pools
        _empty_removed_pools(client, view, self._once_listed - listing.pools)

        if self._told[0] is view and self._told[1] == lock:
            return
        deployed = {part.what for part in listing.common}
        if deployed & view.stale_parts:
            return
        jobs = [job for job in view.jobs if job.is_unfinished and job.kind.part in deployed]
        notes = {
            labels.USERS: _users(listing, view, jobs) or None,
            labels.SUSPENDED: _holders(listing, jobs, len(view.pods) >= MANY_PODS) or None,
        }
        if any(annotation(lock, key) != text for key, text in notes.items()):
            client.patch(_PATH, {"metadata": {"annotations": notes}}, "")
        else:
            self._told = (view, lock)


def _users(listing: Listing, view: View, jobs: Sequence[ListedJob]) -> str:
    """By part, for a refusal to name. Those with the most jobs come first."""
    alike: dict[tuple[str, str, frozenset[str]], set[str]] = defaultdict(set)
    unlike = {
        (p.core.namespace, p.core.owner or p.core.uid, p.pool, p.labels): p for p in view.pods
    }
    for pod in unlike.values():
        alike[pod.namespace, pod.pool, pod.labels].add(pod.job)
    for job in jobs:
        namespace, marks = job.core.namespace, frozenset([job.kind.pod_label])
        for pool in job.pools:
            alike[namespace, pool, marks].add(f"{job.kind.kind} {namespace}/{job.core.name}")
    users: dict[str, set[str]] = defaultdict(set)
    for use, names in alike.items():
        if sound := set(filter(re.compile(JOB_NAME).fullmatch, names)):
            for what in listing.used_by(*use):
                users[what] |= sound

    def named(names: set[str]) -> str:
        more = [f"and {len(names) - _MOST_NAMED} more"] if len(names) > _MOST_NAMED else []
        return ", ".join([*heapq.nsmallest(_MOST_NAMED, names), *more])

    busiest = sorted(users, key=lambda what: (-len(users[what]), what))
    return _within(ROOM_FOR_USERS, {what: named(users[what]) for what in busiest})


def _holders(listing: Listing, jobs: Sequence[ListedJob], is_busy: bool) -> str:
    """By namespace. One job stands for all of its operator on its pool.

    The suspended come first, since admission can know of them in no other way.
    """
    rows: dict[str, dict[tuple[str, str], list[str]]] = defaultdict(dict)
    for job in sorted(
        jobs, key=lambda job: (not job.is_suspended, job.core.namespace, job.core.name)
    ):
        if (job.is_suspended or is_busy) and job.core.namespace in listing.teams:
            for pool in sorted(job.pools & listing.pools):
                row = [job.kind.kind, job.core.name, pool]
                rows[job.core.namespace].setdefault((job.kind.part, pool), row)
    return _within(ROOM_FOR_SUSPENDED, {key: as_lines(own.values()) for key, own in rows.items()})


def _within(room: int, entries: Mapping[str, str]) -> str:
    kept = {}
    for key, text in entries.items():
        if (size := len(as_entries({key: text})) + 1) <= room:
            kept[key], room = text, room - size
    return as_entries(kept)


def _empty_removed_pools(client: Client, view: View, let_go: set[str]) -> None:
    """Karpenter would wait for their gangs to end. A pool that the lock has let go, and that Pulumi
    is deleting, has gangs only if its removal was forced."""
    removed = let_go & {label(pool, labels.POOL) for pool in view.pools.values() if is_going(pool)}
    for claim in view.claims:
        is_removed = label(claim, labels.POOL) in removed
        if is_removed and is_going(claim) and not annotation(claim, labels.END_AT):
            patch = {"metadata": {"annotations": {labels.END_AT: timestamp()}}}
            client.patch(f"{KARPENTER}/nodeclaims/{name_of(claim)}", patch, "its pool was removed")
