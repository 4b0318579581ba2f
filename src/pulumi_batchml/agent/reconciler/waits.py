"""Publishing why gangs wait: on one pod of each, and as an Event."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache, partial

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

_MOST_A_SECOND, _MOST_REWORDED = 100, 10


@dataclass
class _Waiting:
    gang: Gang
    wait: Wait
    since: float
    """When it got its cause."""
    text: str
    written_at: float = 0


class Waits:
    """One job that ends can change the words of a thousand, so new causes go first."""

    def __init__(self, client: Client, cluster: Cluster, workers: Workers, events: Events) -> None:
        self._client, self._cluster, self._workers, self._events = client, cluster, workers, events
        self._waiting: dict[Key, _Waiting] = {}
        self._is_settled = True

    def take(self, waits: Mapping[Key, Wait], gangs: Mapping[Key, Gang]) -> None:
        earlier, self._waiting, now = self._waiting, {}, time.monotonic()
        for key in waits.keys() & gangs.keys():
            one, wait = earlier.get(key), waits[key]
            if one is None or one.wait.cause != wait.cause:
                one = _Waiting(gangs[key], wait, now, _text_of(wait))
            elif one.wait != wait:
                one.wait, one.text = wait, _text_of(wait)
            one.gang, self._waiting[key] = gangs[key], one
        self._is_settled = False

    def publish(self) -> None:
        """Once a second."""
        if self._is_settled:
            return
        now, published = time.monotonic(), dict(self._cluster.waits)
        new: list[tuple[_Waiting, Pod, str | None]] = []
        reworded: list[tuple[_Waiting, Pod, str | None]] = []
        for one in self._waiting.values():
            pods = (*(one.gang.wanted or ()), *one.gang.spare)
            if pod := next((p for p in pods if p.uid in published), pods[0] if pods else None):
                shown = published.pop(pod.uid).waits if pod.uid in published else None
                if shown != one.text:
                    (reworded if one.written_at else new).append((one, pod, shown))
        outdated = [pod.core for pod in published.values() if pod.core.gates and not pod.is_ending]
        self._is_settled = not (new or reworded or outdated)

        room = max(_MOST_A_SECOND - self._workers.backlog, 0)
        new = [entry for entry in new if now - entry[0].since >= LASTING_SECONDS]
        new.sort(key=lambda entry: (-entry[0].since, entry[0].gang.created))
        reworded.sort(key=lambda entry: (entry[0].written_at, entry[0].gang.created))
        for one, pod, shown in [*new, *reworded[:_MOST_REWORDED]][:room]:
            if self._write(pod, one.text):
                if not one.written_at and getattr(wait_in(shown), "cause", None) != one.wait.cause:
                    self._events.tell(one.gang, "Waiting", one.wait.message)
                one.written_at = now
        for pod in outdated[:room]:
            self._write(pod, None)

    def _write(self, pod: Pod, text: str | None) -> bool:
        patch = {"metadata": {"uid": pod.uid, "annotations": {labels.WAITS: text}}}
        work = partial(self._client.patch, pod.path, patch, "")
        return self._workers.attempt(("wait", pod.uid), Rank.WAIT, work)


_text_of = lru_cache(maxsize=1024)(wait_text)
