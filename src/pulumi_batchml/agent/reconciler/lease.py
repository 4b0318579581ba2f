"""The Lease by which one replica leads."""

import math
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime

from pulumi_batchml.agent.reconciler.client import CHANGED_MEANWHILE, Client, RefusedError
from pulumi_batchml.agent.reconciler.log import say, surviving
from pulumi_batchml.core.kube.objects import Manifest, annotation, dig, manifest
from pulumi_batchml.core.model import labels

_API = "coordination.k8s.io/v1"
_LEASES = f"/apis/{_API}/namespaces/{labels.SYSTEM_NAMESPACE}/leases"
_PATH = f"{_LEASES}/{labels.RECONCILER}"


class Lease:
    """No two clocks are compared: it has lapsed once this replica has seen it unchanged for long.

    A container that restarts keeps its pod's name, and so leads again at once.
    """

    def __init__(
        self, client: Client, name: str, seconds: float, on_change: Callable[[], None]
    ) -> None:
        self._client, self._name, self._seconds, self._on_change = client, name, seconds, on_change
        self.term = ""
        """New each time that this replica takes the lead."""
        self.pods_version = 0
        """That of the last pod that a leader let in. The next one first waits to see it."""
        self.inherited_version = 0
        self._held_until = self._seen_at = -math.inf
        self._seen_version: str | None = None
        self._is_candidate, self._is_ending = False, threading.Event()
        self._thread = threading.Thread(target=self._contend, daemon=True)

    def is_held(self) -> bool:
        return time.monotonic() < self._held_until

    def doubt(self) -> None:
        """Until the server has confirmed it again."""
        self._held_until = -math.inf

    def contend(self) -> None:
        self._is_candidate = True
        if self._thread.ident is None:
            self._thread.start()

    def withdraw(self) -> None:
        """Leaves the lead to another replica, until the next `contend`."""
        self._is_candidate = False

    def release(self) -> None:
        self._is_ending.set()
        if self._thread.ident is not None:
            self._thread.join()
        with surviving("giving up the lead"):
            self._give_up()

    def _give_up(self) -> None:
        self._held_until = -math.inf
        lease = self._client.get(_PATH)
        if lease and dig(lease, "spec", "holderIdentity") == self._name:
            self._write(lease, {"holderIdentity": None})
            say(f"{self._name} gives up the lead")

    def _contend(self) -> None:
        while not self._is_ending.is_set():
            with surviving("keeping the lease"):
                try:
                    (self._try if self._is_candidate else self._give_up)()
                except RefusedError as error:
                    if error.status not in CHANGED_MEANWHILE:
                        raise
            self._is_ending.wait(self._seconds / (7.5 if self.is_held() else 30))

    def _try(self) -> None:
        began, lease = time.monotonic(), self._client.get(_PATH)
        version, holder = (
            dig(lease, "metadata", "resourceVersion"),
            dig(lease, "spec", "holderIdentity"),
        )
        if version != self._seen_version:
            self._seen_version, self._seen_at = version, time.monotonic()
        if holder and holder != self._name:
            self._held_until = -math.inf
            if began - self._seen_at < self._seconds:
                return
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = {
            "holderIdentity": self._name,
            "leaseDurationSeconds": math.ceil(self._seconds),
            "renewTime": now,
        }
        is_new = holder != self._name or not self.is_held()
        self._write(lease, spec | ({"acquireTime": now} if is_new else {}))
        if is_new:
            inherited = (
                str(annotation(lease or {}, labels.LAST_LIFT)) if holder != self._name else ""
            )
            self.inherited_version = int(inherited) if inherited.isdecimal() else 0
            self.term = f"{self._name} since {now}"
            say(f"{self._name} leads")
        # It stops writing well before another may begin.
        self._held_until = began + self._seconds * 2 / 3
        if is_new:
            self._on_change()

    def _write(self, lease: Manifest | None, spec: Manifest) -> None:
        notes = {labels.LAST_LIFT: str(self.pods_version)}
        if lease is None:
            new = manifest(_API, "Lease", labels.RECONCILER, annotations=notes, spec=spec)
            self._client.request("POST", _LEASES, new)
            return
        metadata = {"resourceVersion": lease["metadata"]["resourceVersion"], "annotations": notes}
        self._client.request("PATCH", _PATH, {"metadata": metadata, "spec": spec})
