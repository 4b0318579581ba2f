"""The API server, as a pod reaches it. Any thread may use a client."""

import copy
import json
import os
import queue
import socket
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse, HTTPSConnection
from pathlib import Path
from urllib.parse import urlencode

from pulumi_batchml.agent.reconciler.log import METRICS, ExpectedError, complain, say
from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.core.model import labels

CHANGED_MEANWHILE = (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT)
WATCH_SECONDS = 240

_PAGE = 250
_TRIES = 4
_LONGEST_PAUSE = 60
_BROKEN = (OSError, HTTPException, ValueError, RecursionError)
# So that a watch whose server has vanished ends in 20 s, and does not pass for a quiet one.
_KEEP_ALIVE = {"TCP_KEEPIDLE": 10, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 2}


class RequestError(ExpectedError):
    """It was refused, or not answered. A write may then have been made all the same."""

    status = 0


class RefusedError(RequestError):
    """It had no effect."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class Strategic(dict[str, object]):
    """A patch that merges lists by their keys, which only Kubernetes' own kinds can take."""


class Client:
    """`account` is the folder of the ServiceAccount's token."""

    def __init__(self, account: Path, timeout: float = 30) -> None:
        self.may_write: Callable[[], bool] = lambda: True
        self.on_written: Callable[[Manifest], None] = lambda _: None
        """It is given each object as a write left it."""
        self._token, self._timeout = account / "token", timeout
        # Python's default context refuses the authorities of older clusters for their form.
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._tls.load_verify_locations(account / "ca.crt")
        self._host, self._port = (os.environ[f"KUBERNETES_SERVICE_{k}"] for k in ("HOST", "PORT"))
        self._idle: queue.LifoQueue[HTTPSConnection] = queue.LifoQueue()
        self._paused_until, self._tries = 0.0, _TRIES

    def apart(self) -> "Client":
        """One that tries nothing twice, and whose pauses do not hold up this one's requests."""
        other = copy.copy(self)
        other._tries = 1
        return other

    def request(self, method: str, path: str, body: Manifest | None = None) -> Manifest:
        """The server's answer. It raises for any but success."""
        for tries_left in reversed(range(self._tries)):
            try:
                answer = self._exchange(method, path, body)
                break
            except RequestError as error:
                if not tries_left or error.status != HTTPStatus.TOO_MANY_REQUESTS:
                    raise
        if method != "GET":
            self.on_written(answer)
        return answer

    def get(self, path: str) -> Manifest | None:
        try:
            return self.request("GET", path)
        except RefusedError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            return None

    def pages(self, path: str, **selectors: str) -> Iterator[Manifest]:
        """So that thousands of pods need little memory."""
        query = {"limit": str(_PAGE), **selectors}
        while True:
            page = self.request("GET", f"{path}?{urlencode(query)}")
            yield page
            if not (token := page["metadata"].get("continue")):
                return
            query["continue"] = token

    def list(self, path: str, **selectors: str) -> Iterator[Manifest]:
        for page in self.pages(path, **selectors):
            yield from page["items"] or ()

    def watch(self, path: str, version: str, **selectors: str) -> Iterator[Manifest | None]:
        """None once the server has agreed, and then the events after that version."""
        query = {"watch": "true", "allowWatchBookmarks": "true", "resourceVersion": version}
        path = f"{path}?{urlencode(query | selectors | {'timeoutSeconds': str(WATCH_SECONDS)})}"
        try:
            with closing(self._connect(WATCH_SECONDS + 30)) as connection:
                response = self._send(connection, "GET", path, None)
                yield None
                for line in response:
                    yield _object_in(line)
        except _BROKEN as error:
            raise _unanswered("GET", path, error) from None

    def create(self, path: str, obj: Manifest, why: str) -> bool:
        return self._write("POST", path, obj, why)

    def patch(self, path: str, patch: Manifest, why: str) -> bool:
        return self._write("PATCH", path, patch, why)

    def delete(self, path: str, why: str, options: Manifest | None = None) -> bool:
        return self._write("DELETE", path, options, why)

    def _write(self, method: str, path: str, body: Manifest | None, why: str) -> bool:
        """False for a refusal, since one object must not hold up the work on the others."""
        try:
            self.request(method, path, body)
        except RefusedError as error:
            if error.status not in CHANGED_MEANWHILE:
                complain(str(error))
            return False
        if why:
            say(f"{path}: {why}")
        return True

    def _exchange(self, method: str, path: str, body: Manifest | None) -> Manifest:
        try:
            connection, is_reused = self._idle.get_nowait(), True
        except queue.Empty:
            connection, is_reused = None, False
        try:
            connection = connection or self._connect(self._timeout)
            answer = _object_in(self._send(connection, method, path, body).read())
        except _BROKEN as error:
            if connection:
                connection.close()
            if is_reused and isinstance(error, ConnectionError | ssl.SSLEOFError):
                return self._exchange(method, path, body)  # The server closed it while it was idle.
            raise _unanswered(method, path, error) from None
        except RequestError:
            if connection:
                self._idle.put(connection)
            raise
        self._idle.put(connection)
        return answer

    def _connect(self, timeout: float) -> HTTPSConnection:
        connection = HTTPSConnection(self._host, int(self._port), context=self._tls, timeout=5)
        connection.connect()
        connection.timeout = timeout
        connection.sock.settimeout(timeout)
        connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _KEEP_ALIVE.items():
            if hasattr(socket, name):
                connection.sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
        return connection

    def _send(
        self, connection: HTTPSConnection, method: str, path: str, body: Manifest | None
    ) -> HTTPResponse:
        while (pause := self._paused_until - time.monotonic()) > 0:
            time.sleep(pause)
        if method != "GET" and not self.may_write():
            raise RefusedError(f"{method} {path}: this replica does not lead")
        merge = f"{'strategic-' * isinstance(body, Strategic)}merge-patch+json"
        headers = {
            # The kubelet renews the token in its file.
            "Authorization": f"Bearer {self._token.read_text().strip()}",
            "Content-Type": f"application/{merge if method == 'PATCH' else 'json'}",
            "User-Agent": labels.RECONCILER,
        }
        connection.request(method, path, None if body is None else json.dumps(body), headers)
        response = connection.getresponse()
        if response.status < HTTPStatus.MULTIPLE_CHOICES:
            return response
        message, status = f"{method} {path}: {_message_in(response.read())}", response.status
        if status not in CHANGED_MEANWHILE:
            METRICS.add("api_errors_total", code=str(status))
        if (asked := response.getheader("Retry-After")) or status == HTTPStatus.TOO_MANY_REQUESTS:
            seconds = min(int(asked), _LONGEST_PAUSE) if asked and asked.isdecimal() else 1
            self._paused_until = max(self._paused_until, time.monotonic() + seconds)
        if status >= HTTPStatus.INTERNAL_SERVER_ERROR:
            raise RequestError(message)
        raise RefusedError(message, status)


def _object_in(text: bytes) -> Manifest:
    if not isinstance(value := json.loads(text), dict):
        raise ValueError("the answer is no object")
    return value


def _message_in(text: bytes) -> str:
    try:
        return str(_object_in(text)["message"])[:600]
    except (ValueError, KeyError, RecursionError):
        return text[:600].decode(errors="replace")


def _unanswered(method: str, path: str, error: Exception) -> RequestError:
    METRICS.add("api_errors_total", code="none")
    return RequestError(f"{method} {path}: {type(error).__name__}: {error}")
