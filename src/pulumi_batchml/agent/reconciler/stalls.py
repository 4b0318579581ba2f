"""Waking the gangs that stalled while the guard was down."""

from pulumi_batchml.agent.reconciler.client import Client
from pulumi_batchml.agent.reconciler.view import View
from pulumi_batchml.core.model import labels

# While the guard is still down, each write can wait 2 s for it.
_MOST_WHILE_DOWN = 3


class Stalls:
    """The guard acts on writes, and a scheduler does not write again what has not changed."""

    def __init__(self) -> None:
        self._tried: set[str] = set()

    def wake(self, client: Client, view: View) -> None:
        paths = [pod.status_path for pod in view.pods if pod.missed_guard]
        is_down = bool(self._tried) and self._tried <= set(paths)
        self._tried = set(paths[:_MOST_WHILE_DOWN] if is_down or not self._tried else paths)
        for path in self._tried:
            client.patch(path, {}, "" if is_down else "sent past the guard again")


def clear_retry_times(client: Client, view: View) -> None:
    """By these, release 0.1.0 hid a gang from Karpenter after a missed deadline."""
    for pod in view.unplaced:
        if pod.nominated.startswith(labels.RETRY_AT):
            patch = {"status": {"nominatedNodeName": None}}
            client.patch(pod.status_path, patch, "asks for a node again")
