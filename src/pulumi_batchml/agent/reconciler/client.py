"""The API server, as a pod reaches it."""

import http.client
import json
import os
import ssl
import sys
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlencode

from pulumi_batchml.core.kube.objects import Manifest

_PAGE = 250
_CHANGED_MEANWHILE = (404, 409)


class RequestError(Exception):
    """It was refused, or not answered."""


class RefusedError(RequestError):
    """The server has answered, so other requests may still pass."""


class Client:
    """`account` is the folder of the ServiceAccount's token."""

    def __init__(self, account: Path) -> None:
        self._token = account / "token"
        # Python's default context refuses the authorities of older clusters for their form.
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.load_verify_locations(account / "ca.crt")
        host, port = (os.environ[f"KUBERNETES_SERVICE_{key}"] for key in ("HOST", "PORT"))
        self._connection = http.client.HTTPSConnection(host, int(port), context=tls, timeout=30)

    def get(self, path: str) -> Manifest | None:
        return self._send("GET", path, tolerated=(404,))

    def list(self, path: str, **selectors: str) -> Iterator[Manifest]:
        """Page by page, so that thousands of pods need little memory."""
        query = {"limit": str(_PAGE), **selectors}
        while page := self._send("GET", f"{path}?{urlencode(query)}", tolerated=()):
            yield from page["items"]
            if not (token := page["metadata"].get("continue")):
                return
            query["continue"] = token

    def create(self, path: str, obj: Manifest, why: str) -> None:
        self._write("POST", path, obj, why)

    def patch(self, path: str, patch: Manifest, why: str) -> None:
        self._write("PATCH", path, patch, why)

    def delete(self, path: str, why: str) -> None:
        self._write("DELETE", path, None, why)

    def _write(self, method: str, path: str, body: Manifest | None, why: str) -> None:
        try:
            if self._send(method, path, body, tolerated=_CHANGED_MEANWHILE) is not None and why:
                print(f"{path}: {why}", flush=True)
        except RefusedError as error:  # One object must not hold up the work on the others.
            print(f"failed: {error}", file=sys.stderr, flush=True)

    def _send(
        self, method: str, path: str, body: Manifest | None = None, *, tolerated: tuple[int, ...]
    ) -> Manifest | None:
        form = "merge-patch+json" if method == "PATCH" else "json"
        try:
            # The kubelet renews the token in its file.
            login = f"Bearer {self._token.read_text().strip()}"
            headers = {"Authorization": login, "Content-Type": f"application/{form}"}
            self._connection.request(
                method, path, None if body is None else json.dumps(body), headers
            )
            response = self._connection.getresponse()
            text = response.read()
        except (OSError, http.client.HTTPException) as error:
            self._connection.close()
            raise RequestError(f"{method} {path}: {error}") from None
        if response.status in tolerated:
            return None
        if response.status >= 400:
            raise RefusedError(f"{method} {path}: {text[:600].decode(errors='replace')}")
        answer: Manifest = json.loads(text)
        return answer
