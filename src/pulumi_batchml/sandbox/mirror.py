"""A live copy of all objects of one kind."""

import threading
from collections.abc import Callable

from pulumi_batchml.core.kube.api import ApiError, KubeApi
from pulumi_batchml.core.kube.objects import Manifest, dig


class Mirror:
    """Follows a watch in the background, so that reading costs no request."""

    def __init__(
        self,
        api: KubeApi,
        api_version: str,
        kind: str,
        on_change: Callable[[Manifest], None] = lambda _: None,
    ) -> None:
        self._api, self._type, self._on_change = api, (api_version, kind), on_change
        self._objects: dict[tuple[str | None, str], Manifest] = {}
        self._closed = threading.Event()
        self.seen: set[str] = set()
        """The name of every object that has existed, however briefly."""
        threading.Thread(target=self._follow, args=(self._list(),), daemon=True).start()

    def all(self) -> list[Manifest]:
        return list(self._objects.copy().values())

    def get(self, name: str, namespace: str | None = None) -> Manifest | None:
        return self._objects.get((namespace, name))

    def close(self) -> None:
        self._closed.set()

    def _list(self) -> str:
        listing = self._api.request("GET", self._api.path(*self._type))
        header = dict(zip(("apiVersion", "kind"), self._type, strict=True))
        self._objects = {_key(item): header | item for item in listing["items"]}
        self.seen.update(name for _, name in self._objects)
        return str(listing["metadata"]["resourceVersion"])

    def _follow(self, version: str | None) -> None:
        while not self._closed.is_set():
            try:
                for event, obj in self._api.watch(*self._type, version or self._list()):
                    if self._closed.is_set():
                        return
                    self.seen.add(obj["metadata"]["name"])
                    self._on_change(obj)
                    if event == "DELETED":
                        self._objects.pop(_key(obj), None)
                    else:
                        self._objects[_key(obj)] = obj
            except ApiError:
                self._closed.wait(0.5)
            version = None


def _key(obj: Manifest) -> tuple[str | None, str]:
    return dig(obj, "metadata", "namespace"), obj["metadata"]["name"]
