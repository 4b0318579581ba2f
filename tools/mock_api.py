"""A Kubernetes API server in memory, on loopback, with what the reconciler uses of one."""

import itertools
import json
import ssl
import threading
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl

from pulumi_batchml.core.kube.objects import Manifest, dig, label, merge_patch, timestamp
from pulumi_batchml.plan.guard.certificate import self_signed


class Request(NamedTuple):
    user: str
    """Its token."""
    verb: str
    api_version: str
    plural: str
    namespace: str
    name: str
    query: Mapping[str, str]
    body: Manifest

    @property
    def is_write(self) -> bool:
        return self.verb in ("create", "patch", "delete")


class Reply(NamedTuple):
    """With the status 0, the connection is closed without an answer."""

    status: int
    body: Manifest | bytes = b""
    retry_after: int | None = None


@dataclass
class _Kind:
    objects: dict[tuple[str, str], Manifest] = field(default_factory=dict)
    history: list[tuple[int, str, Manifest]] = field(default_factory=list)
    forgotten: int = 0
    """The version before which a watch has expired."""
    cuts: int = 0


def refusal(status: int, message: str = "refused", retry_after: int | None = None) -> Reply:
    return Reply(status, {"kind": "Status", "code": status, "message": message}, retry_after)


def plural_of(kind: str) -> str:
    return f"{kind.lower()}{'es' if kind.endswith('s') else 's'}"


class MockApi(ThreadingHTTPServer):
    """Objects are never changed in place, so thousands can share their parts."""

    request_queue_size = 128

    def __init__(self, folder: Path) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        pair = self_signed("127.0.0.1")
        (folder / "server.pem").write_text(pair.certificate + pair.key)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(folder / "server.pem")
        self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.certificate = pair.certificate
        self.absent: set[str] = set()
        """The plurals whose CRD is not installed."""
        self.before: Callable[[Request], Reply | None] = lambda _: None
        """It may answer in the server's place."""
        self.after: Callable[[Request], None] = lambda _: None
        """For each write that was made, before it is answered and before any other."""
        self.requests: list[Request] = []
        self.changed = threading.Condition()
        self.muted: set[str] = set()
        """The plurals whose watches fall behind."""
        self._kinds: dict[tuple[str, str], _Kind] = defaultdict(_Kind)
        self._version, self._is_closed = 1, False
        self._lists: dict[str, tuple[int, Iterator[Manifest]]] = {}
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self) -> None:
        with self.changed:
            self._is_closed = True
            self.changed.notify_all()
        self.shutdown()
        self.server_close()

    def put(self, obj: Manifest) -> Manifest:
        """Creates or replaces it."""
        with self.changed:
            kind, key = self._place(obj)
            made = {"uid": str(uuid.uuid4()), "creationTimestamp": timestamp()}
            event = "MODIFIED" if key in kind.objects else "ADDED"
            kind.objects[key] = self._record(event, obj | {"metadata": made | obj["metadata"]})
            return kind.objects[key]

    def patch(self, obj: Manifest, patch: Manifest) -> Manifest:
        with self.changed:
            return self.put(merge_patch(self.now(obj), patch))

    def remove(self, obj: Manifest) -> None:
        with self.changed:
            kind, key = self._place(obj)
            if key in kind.objects:
                self._record("DELETED", kind.objects.pop(key))

    def now(self, obj: Manifest) -> Manifest | None:
        kind, key = self._place(obj)
        return kind.objects.get(key)

    def all(self, plural: str, api_version: str = "v1") -> list[Manifest]:
        with self.changed:
            return list(self._kinds[api_version, plural].objects.values())

    def cut_watches(self, plural: str, *, has_forgotten: bool = False) -> None:
        with self.changed:
            for kind in (kind for (_, own), kind in self._kinds.items() if own == plural):
                kind.cuts += 1
                kind.forgotten = self._version if has_forgotten else kind.forgotten
            self.changed.notify_all()

    def mute(self, *plurals: str) -> None:
        with self.changed:
            self.muted = set(plurals)
            self.changed.notify_all()

    def answer(self, request: Request) -> Reply:
        with self.changed:
            if request.verb == "list":
                return Reply(200, self._page(request))
            reply = self._change(request)
            if request.is_write and reply.status < 300:
                self.after(request)
            return reply

    def events(self, request: Request) -> Iterator[list[Manifest]]:
        """In batches, until the watch is cut."""
        with self.changed:
            kind = self._kinds[request.api_version, request.plural]
            version, cuts = int(request.query["resourceVersion"]), kind.cuts
            sent = sum(own <= version for own, _, _ in kind.history)
        if version < kind.forgotten:
            yield [{"type": "ERROR", "object": refusal(410, "too old resource version").body}]
            return
        while True:
            with self.changed:
                while len(kind.history) == sent or request.plural in self.muted:
                    if self._is_closed or kind.cuts != cuts:
                        return
                    self.changed.wait()
                if kind.cuts != cuts:
                    return
                news, sent = kind.history[sent:], len(kind.history)
            yield [{"type": what, "object": obj} for _, what, obj in news if _is_for(obj, request)]

    def _place(self, obj: Manifest) -> tuple[_Kind, tuple[str, str]]:
        key = (obj["metadata"].get("namespace", ""), obj["metadata"]["name"])
        return self._kinds[obj["apiVersion"], plural_of(obj["kind"])], key

    def _record(self, event: str, obj: Manifest) -> Manifest:
        self._version += 1
        obj = obj | {"metadata": obj["metadata"] | {"resourceVersion": str(self._version)}}
        self._place(obj)[0].history.append((self._version, event, obj))
        if obj["kind"] != "Event":
            self.changed.notify_all()
        return obj

    def _page(self, request: Request) -> Manifest:
        if not (token := request.query.get("continue")):
            token, objects = str(uuid.uuid4()), self.all(request.plural, request.api_version)
            self._lists[token] = (self._version, (o for o in objects if _is_for(o, request)))
        (version, rest), limit = self._lists[token], int(request.query["limit"])
        if len(items := list(itertools.islice(rest, limit))) < limit:
            del self._lists[token]
            token = ""
        return {"metadata": {"resourceVersion": str(version), "continue": token}, "items": items}

    def _change(self, request: Request) -> Reply:
        objects, body = self._kinds[request.api_version, request.plural].objects, request.body
        if request.verb == "create":
            name = (
                body["metadata"].get("name") or f"{body['metadata']['generateName']}{uuid.uuid4()}"
            )
            if (request.namespace, name) in objects:
                return refusal(409, "it exists")
            place = {"metadata": {"namespace": request.namespace, "name": name}}
            return Reply(
                201, self.put({"apiVersion": "v1", "kind": "Event"} | merge_patch(body, place))
            )
        if not (obj := objects.get((request.namespace, request.name))):
            return refusal(404, "not found")
        expected = body.get("preconditions") or body.get("metadata") or {}
        if any(
            expected.get(k) not in (None, obj["metadata"][k]) for k in ("uid", "resourceVersion")
        ):
            return refusal(409, "it has changed")
        if request.verb == "patch":
            obj = self.patch(obj, body)
        elif request.verb == "delete" and obj["kind"] == "Pod" and obj["spec"].get("nodeName"):
            obj = self.patch(obj, {"metadata": {"deletionTimestamp": timestamp()}})
        elif request.verb == "delete":
            self.remove(obj)
        return Reply(200, obj)


class _Handler(BaseHTTPRequestHandler):
    server: MockApi
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(OSError, json.JSONDecodeError):  # Its client was killed.
            super().handle()

    def log_message(self, *_: object) -> None:
        """It has `requests`."""

    def _serve(self) -> None:
        api, request = self.server, self._request()
        api.requests.append(request)
        reply = (
            refusal(404, "no such kind") if request.plural in api.absent else api.before(request)
        )
        if reply is None and request.verb == "watch":
            self._stream(api.events(request))
        else:
            self._send(reply or api.answer(request))

    do_GET = do_POST = do_PATCH = do_DELETE = _serve  # noqa: N815

    def _request(self) -> Request:
        path, _, text = self.path.partition("?")
        root, *steps = path.strip("/").split("/")
        api_version = "/".join(steps.pop(0) for _ in range(1 if root == "api" else 2))
        namespace, steps = (steps[1], steps[2:]) if len(steps) > 2 else ("", steps)
        query, name = dict(parse_qsl(text)), steps[1] if len(steps) > 1 else ""
        reads = "get" if name else "watch" if "watch" in query else "list"
        verb = {"GET": reads, "POST": "create"}.get(self.command, self.command.lower())
        size = int(self.headers.get("Content-Length", 0))
        body = json.loads(self.rfile.read(size)) if size else {}
        user = self.headers["Authorization"].removeprefix("Bearer ")
        return Request(user, verb, api_version, steps[0], namespace, name, query, body)

    def _send(self, reply: Reply) -> None:
        if not reply.status:
            self.close_connection = True
            return
        body = reply.body if isinstance(reply.body, bytes) else _text(reply.body)
        self.send_response(reply.status)
        self.send_header("Content-Length", str(len(body)))
        if reply.retry_after:
            self.send_header("Retry-After", str(reply.retry_after))
        self.end_headers()
        self.wfile.write(body)

    def _stream(self, batches: Iterator[list[Manifest]]) -> None:
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for line in map(_text, itertools.chain.from_iterable(batches)):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(line), line))
        self.wfile.write(b"0\r\n\r\n")


def _text(value: Manifest) -> bytes:
    return f"{json.dumps(value, separators=(',', ':'))}\n".encode()


def _is_for(obj: Manifest, request: Request) -> bool:
    if (key := request.query.get("labelSelector")) and label(obj, key) is None:
        return False
    for term in filter(None, request.query.get("fieldSelector", "").split(",")):
        path, _, value = term.partition("=")
        if (dig(obj, *path.removesuffix("!").split(".")) == value) == path.endswith("!"):
            return False
    return request.namespace in ("", obj["metadata"].get("namespace"))
