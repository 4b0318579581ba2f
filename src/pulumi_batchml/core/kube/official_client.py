"""The official dynamic client, with the timeouts, impersonation and errors that it lacks."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import urllib3
from kubernetes.client import ApiClient, ApiException, Configuration
from kubernetes.client.rest import RESTClientObject
from kubernetes.dynamic import DynamicClient, Resource, ResourceList
from kubernetes.dynamic.discovery import Discoverer

from pulumi_batchml.core.kube.api import ApiError

CONNECT_SECONDS, READ_SECONDS = 5, 30


class Client(DynamicClient):  # type: ignore[misc]
    """Acts as `user`, if one is given. It asks nothing until it is used."""

    def __init__(self, settings: Configuration, user: str | None, groups: Iterable[str]) -> None:
        client = ApiClient(settings)
        if user:
            client.rest_client = _Impersonating(settings, user, groups)
        super().__init__(client, discoverer=_Discovery)

    def request(self, method: str, path: str, body: Any = None, **params: Any) -> Any:
        timeout = CONNECT_SECONDS, None if params.get("watch") else READ_SECONDS
        with self.api_errors():
            return super().request(method, path, body, _request_timeout=timeout, **params)

    @contextmanager
    def api_errors(self) -> Iterator[None]:
        try:
            yield
        except urllib3.exceptions.HTTPError as error:
            raise ApiError(0, f"cannot reach {self.configuration.host}: {error}") from None
        except ApiException as error:
            if not error.status:  # A failed handshake, after the name of its class.
                cause = error.reason.partition("\n")[2]
                raise ApiError(0, f"cannot reach {self.configuration.host}: {cause}") from None
            raise ApiError(error.status, _message(error)) from None


def _message(error: ApiException) -> str:
    """A proxy before the API server answers in words of its own."""
    text = os.fsdecode(error.body or error.reason)  # Bytes in older releases.
    try:
        return str(json.loads(text)["message"]).strip()
    except (ValueError, KeyError, TypeError):
        return text.strip()


class _Impersonating(RESTClientObject):  # type: ignore[misc]
    """Below the client, which cannot repeat a header as several groups need."""

    def __init__(self, settings: Configuration, user: str, groups: Iterable[str]) -> None:
        super().__init__(settings)
        self._headers = urllib3.HTTPHeaderDict({"Impersonate-User": user})
        for group in groups:
            self._headers.add("Impersonate-Group", group)

    def request(self, method: str, url: str, headers: dict[str, str], **rest: Any) -> Any:
        return super().request(method, url, headers=self._headers | headers, **rest)


class _Discovery(Discoverer):  # type: ignore[misc]
    """The client's own begin with every group, and keep them in a file that all users share."""

    def __init__(self, client: Client, _cache_file: None) -> None:
        self.client = client

    def served_in(self, api_version: str) -> dict[tuple[str, str], Resource]:
        """By API version and kind."""
        group, _, version = api_version.rpartition("/")
        kinds = self.get_resources_for_api_version(
            "apis" if group else "api", group, version, False
        )
        found = (one for named in kinds.values() for one in named)
        return {(api_version, one.kind): one for one in found if not isinstance(one, ResourceList)}
