"""Publishing why gangs wait: on one pod of each, and as an Event."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from pulumi_batchml.agent.gate.actions import Wait
from pulumi_batchml.agent.gate.model import Gang, Key, Pod
from pulumi_batchml.agent.gate.stored import wait_in, wait_text
from pulumi_batchml.agent.reconciler.client import Client
from pulumi_batchml.agent.reconciler.cluster import Cluster
from pulumi_batchml.agent.reconciler.events import Events
from pulumi_batchml.agent.reconciler.workers import Rank, Workers
from pulumi_batchml.core.model import labels

LASTING_SECONDS = 1
"""Most gangs wait for a moment while their pods are made, which is not worth a write."""

_MOST_A_ROUND = 50


@dataclass
class _Waiting:
    gang: Gang
    wait: Wait
    since: float
    """When it got its cause."""
    told_at: float = 0


class Waits:
    """One job that ends can change the reason of a thousand, so new causes go first."""

    def __init__(self, client: Client, cluster: Cluster, workers: Workers, events: Events) -> None:
        self._client, self._cluster, self._workers, self._events = client, cluster, workers, events
        self._waiting: dict[Key, _Waiting] = {}
        self._is_settled = True

    def take(self, waits: Mapping[Key, Wait], gangs: Mapping[Key, Gang]) -> None:
        earlier, self._waiting, now = self._waiting, {}, time.monotonic()
        for key, wait in waits.items():
            if (one := earlier.get(key)) and one.wait.cause == wait.cause and key in gangs:
                one.gang, one.wait, self._waiting[key] = gangs[key], wait, one
            elif key in gangs:
                self._waiting[key] = _Waiting(gangs[key], wait, now)
        self._is_settled = False

    def publish(self) -> None:
        """Once a second."""
        if self._is_settled:
            return
        now, published = time.monotonic(), dict(self._cluster.waits)
        due, self._is_settled = [], True
        for one in self._waiting.values():
            pods = (*(one.gang.wanted or ()), *one.gang.spare)
            if pod := next((p for p in pods if p.uid in published), pods[0] if pods else None):
                shown = wait_in(published.pop(pod.uid).waits) if pod.uid in published else None
                if shown != one.wait:
                    self._is_settled = False
                    due += [(one, pod, shown)] if now - one.since >= LASTING_SECONDS else []
        due.sort(key=lambda entry: entry[0].told_at)
        room = max(_MOST_A_ROUND - self._workers.backlog, 0)
        for one, pod, shown in due[:room]:
            is_news = not shown or (shown.cause, shown.until) != (one.wait.cause, one.wait.until)
            if self._write(pod, wait_text(one.wait)):
                if is_news and not (one.told_at and shown is None):
                    self._events.tell(one.gang, "Waiting", one.wait.message)
                one.told_at = now
        outdated = [pod.core for pod in published.values() if pod.core.gates and not pod.is_ending]
        for pod in outdated[:room]:
            self._write(pod, None)
        self._is_settled &= not outdated

    def _write(self, pod: Pod, text: str | None) -> bool:
        patch = {"metadata": {"uid": pod.uid, "annotations": {labels.WAITS: text}}}
        work = partial(self._client.patch, pod.path, patch, "")
        return self._workers.attempt(("wait", pod.uid), Rank.WAIT, work)
