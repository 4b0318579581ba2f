"""One kind of object, listed once and then watched. Only a slim record of each is kept."""

import math
import threading
import time
from collections.abc import Callable, Mapping
from http import HTTPStatus
from types import MappingProxyType
from typing import Generic, NamedTuple, TypeVar

from pulumi_batchml.agent.reconciler.client import Client, RefusedError, RequestError
from pulumi_batchml.agent.reconciler.inbox import Inbox
from pulumi_batchml.agent.reconciler.log import METRICS, complain, surviving
from pulumi_batchml.core.kube.objects import Manifest, dig, name_of

Record = TypeVar("Record")

STALE_SECONDS = 10
"""A cache whose watch has been broken for longer is not decided from."""

_PROOF_SECONDS = 1
"""A watch that lasts this long has caught up, and is not one that fails at the same event again."""
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5


class Source(NamedTuple):
    api_version: str
    kind: str
    plural: str
    selectors: Mapping[str, str] = MappingProxyType({})
    namespace: str | None = None

    @property
    def path(self) -> str:
        root = "apis" if "/" in self.api_version else "api"
        inside = f"namespaces/{self.namespace}/" if self.namespace else ""
        return f"/{root}/{self.api_version}/{inside}{self.plural}"


class _Seen(NamedTuple, Generic[Record]):
    uid: str
    version: int
    record: Record | None
    is_readable: bool = True


class Cache(Generic[Record]):
    """`read` gives None for an object of no interest. If it raises, the last record stays.

    `on_change` is given a uid, its last record and its new one. A kind that the server does not
    have counts as empty, and is looked for again after `absent_seconds`.
    """

    def __init__(
        self,
        source: Source,
        read: Callable[[Manifest], Record | None],
        on_change: Callable[[str, Record | None, Record | None], None],
        absent_seconds: float = 1,
    ) -> None:
        self.source = source
        self.records: dict[str, Record] = {}
        """By uid."""
        self.version = 0
        """The server's, up to which all has been taken in."""
        self.is_absent = False
        self.was_tried = False
        """Whether its first list has come, or has failed."""
        self.on_listed: Callable[[], None] = lambda: None
        self._read, self._on_change, self._absent_seconds = read, on_change, absent_seconds
        self._written: dict[str, int] = {}
        """The versions that our own writes made, until the watch has caught up with them."""
        self._broken_since, self._resumed_at = -math.inf, math.inf
        self._resume_at = ""
        self._is_wanted = threading.Event()

    @property
    def is_fresh(self) -> bool:
        now = time.monotonic()
        return now - self._broken_since < STALE_SECONDS or now - self._resumed_at > _PROOF_SECONDS

    def start(self, client: Client, inbox: Inbox) -> None:
        threading.Thread(target=self._follow, args=(client, inbox), daemon=True).start()

    def look_now(self) -> None:
        """For a kind that was absent."""
        self._is_wanted.set()

    def take_reply(self, inbox: Inbox, obj: Manifest) -> None:
        """From any thread. A deletion's reply has no version if another came just before it."""
        if "resourceVersion" in obj["metadata"]:
            inbox.post(self._put_written, self._seen(obj))

    # The watch's own thread.

    def _follow(self, client: Client, inbox: Inbox) -> None:
        pause = _FIRST_PAUSE
        while True:
            began, is_absent = time.monotonic(), False
            with surviving(f"watching {self.source.plural}"):
                is_absent = not self._follow_once(client, inbox)
            if is_absent:
                inbox.post(self._replace, [], None)
                self._is_wanted.wait(self._absent_seconds)
                self._is_wanted.clear()
            else:
                inbox.post(self._mark_broken, time.monotonic())
            is_well = is_absent or time.monotonic() - began > _LONGEST_PAUSE
            pause = _FIRST_PAUSE if is_well else min(pause * 2, _LONGEST_PAUSE)
            time.sleep(pause)

    def _follow_once(self, client: Client, inbox: Inbox) -> bool:
        """Whether the server has the kind."""
        try:
            self._resume_at = self._resume_at or self._list(client, inbox)
            self._watch(client, inbox)
        except RequestError as error:
            # After etcd was restored from a backup, our version is one that is yet to come.
            is_ahead = "Too large resource version" in str(error)
            if not (is_ahead or error.status in (HTTPStatus.GONE, HTTPStatus.NOT_FOUND)):
                raise
            self._resume_at = ""
            return error.status != HTTPStatus.NOT_FOUND
        return True

    def _list(self, client: Client, inbox: Inbox) -> str:
        seen, version = [], ""
        for page in client.pages(self.source.path, **self.source.selectors):
            version = page["metadata"]["resourceVersion"]
            for obj in page["items"] or ():
                with surviving(f"reading one of the {self.source.plural}"):
                    seen.append(self._seen(obj))
        METRICS.add("lists_total", resource=self.source.plural)
        inbox.post(self._replace, seen, int(version))
        return version

    def _watch(self, client: Client, inbox: Inbox) -> None:
        for event in client.watch(self.source.path, self._resume_at, **self.source.selectors):
            if event is None:
                inbox.post(self._mark_resumed, time.monotonic())
                continue
            obj = event["object"]
            if event["type"] == "ERROR":
                raise RefusedError(str(obj.get("message")), obj.get("code", 0))
            with surviving(f"reading one of the {self.source.plural}"):
                version = int(obj["metadata"]["resourceVersion"])
                if event["type"] in ("BOOKMARK", "DELETED"):
                    seen: _Seen[Record] = _Seen(obj["metadata"].get("uid", ""), version, None)
                else:
                    seen = self._seen(obj)
                inbox.post(self._put_watched, seen, event["type"] == "DELETED")
                self._resume_at = str(version)

    def _seen(self, obj: Manifest) -> _Seen[Record]:
        uid, version = obj["metadata"]["uid"], int(obj["metadata"]["resourceVersion"])
        try:
            return _Seen(uid, version, self._read(obj))
        except Exception as error:
            report_unreadable(self.source.kind, obj, error)
            return _Seen(uid, version, None, is_readable=False)

    # The main thread.

    def _replace(self, listed: list[_Seen[Record]], version: int | None) -> None:
        if version is None or version < self.version:
            self._written.clear()
        for uid in self.records.keys() - {seen.uid for seen in listed}:
            self._put_watched(_Seen(uid, 0, None), is_gone=True)
        for seen in listed:
            self._put_watched(seen, is_gone=False)
        self.version, self.is_absent, self._resumed_at = version or 0, version is None, -math.inf
        self.was_tried = True
        self.on_listed()

    def _put_watched(self, seen: _Seen[Record], is_gone: bool) -> None:
        self.version = seen.version
        if is_gone or seen.version >= self._written.get(seen.uid, 0):
            self._written.pop(seen.uid, None)
            self._put(seen)

    def _put_written(self, seen: _Seen[Record]) -> None:
        is_news = seen.version > max(self.version, self._written.get(seen.uid, 0))
        if is_news and seen.uid in self.records:
            self._written[seen.uid] = seen.version
            self._put(seen)

    def _put(self, seen: _Seen[Record]) -> None:
        earlier = self.records.get(seen.uid)
        if seen.is_readable and seen.record != earlier:
            if seen.record is None:
                del self.records[seen.uid]
            else:
                self.records[seen.uid] = seen.record
            with surviving(f"taking in one of the {self.source.plural}"):
                self._on_change(seen.uid, earlier, seen.record)

    def _mark_broken(self, since: float) -> None:
        if since - self._resumed_at > _PROOF_SECONDS:
            self._broken_since = since
        self._resumed_at, self.was_tried = math.inf, True

    def _mark_resumed(self, since: float) -> None:
        self._resumed_at = min(self._resumed_at, since)


def report_unreadable(kind: str, obj: Manifest, error: Exception) -> None:
    METRICS.add("unreadable_objects_total", kind=kind)
    name = f"{dig(obj, 'metadata', 'namespace') or ''}/{name_of(obj)}".lstrip("/")
    complain(f"reading {kind} {name}: {type(error).__name__}: {error}")
