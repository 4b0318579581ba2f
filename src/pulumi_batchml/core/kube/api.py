"""A small client for the Kubernetes API that speaks plain dictionaries."""

import copy
import json
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import urllib3
import yaml

from pulumi_batchml.core.kube.objects import Manifest, dig
from pulumi_batchml.errors import BatchmlError

_TIMEOUT = urllib3.Timeout(connect=5, read=30)
# The official client shares a certificate's file between threads before it has written it.
_LOGGING_IN = threading.Lock()


class ApiError(BatchmlError):
    """The API server refused a request, or (status 0) did not answer."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def context_namespace(context: str | None = None) -> str:
    """The namespace that kubectl uses in a context, which a KubeApi has already loaded."""
    from kubernetes.config import kube_config

    files = kube_config.KubeConfigMerger(kube_config.KUBE_CONFIG_DEFAULT_LOCATION)
    loader = kube_config.KubeConfigLoader(files.config, active_context=context)
    return str(dig(loader.current_context, "context", "namespace") or "default")


def _user_in(file: Manifest, context: str | None) -> Manifest:
    def entry(section: str, name: object) -> Manifest:
        # The client wraps some of the entries that it has merged.
        plain = (getattr(one, "value", one) for one in file.get(f"{section}s") or ())
        return next((one.get(section) for one in plain if one.get("name") == name), None) or {}

    return entry("user", entry("context", context or file.get("current-context")).get("user"))


class KubeApi:
    """One cluster. `kubeconfig` is a path or the text itself; unset, it is kubectl's."""

    def __init__(self, kubeconfig: Path | str | None = None, context: str | None = None) -> None:
        # The official client knows every way to log in, but takes a second to import.
        from kubernetes import client, config
        from kubernetes.config import kube_config

        self._settings = client.Configuration()
        options = {"context": context, "client_configuration": self._settings}
        try:
            with _LOGGING_IN:
                if isinstance(kubeconfig, str) and ("\n" in kubeconfig or kubeconfig[:1] == "{"):
                    file = yaml.safe_load(kubeconfig)
                    config.load_kube_config_from_dict(file, **options)
                else:
                    path = str(kubeconfig) if kubeconfig else None
                    config.load_kube_config(path, persist_config=False, **options)
                    path = path or kube_config.KUBE_CONFIG_DEFAULT_LOCATION
                    file = kube_config.KubeConfigMerger(path).config.value
        except (config.ConfigException, yaml.YAMLError, OSError) as error:
            reason = error if isinstance(error, config.ConfigException) else "it is not valid"
            raise ApiError(0, f"cannot use the kubeconfig: {reason}") from None
        self._http = client.ApiClient(self._settings).rest_client.pool_manager
        self._resources: dict[tuple[str, str], Manifest] = {}
        self._headers = urllib3.HTTPHeaderDict(Accept="application/json")
        # The official client ignores these, and would act with more rights than kubectl does.
        user = _user_in(file, context)
        if user.get("as"):
            self._headers["Impersonate-User"] = user["as"]
            for group in user.get("as-groups") or ():
                self._headers.add("Impersonate-Group", group)

    def as_user(self, name: str, group: str | None = None) -> "KubeApi":
        other = copy.copy(self)
        other._headers = self._headers | {"Impersonate-User": name}
        if group:
            other._headers["Impersonate-Group"] = group
        return other

    def request(
        self, method: str, path: str, body: Any = None, content_type: str = "application/json"
    ) -> Manifest:
        reply: Manifest = json.loads(self._send(method, path, body, content_type).data)
        return reply

    def text(self, path: str) -> str:
        """What is not JSON, such as /metrics."""
        return self._send("GET", path).data.decode()

    def get(
        self, api_version: str, kind: str, name: str, namespace: str | None = None
    ) -> Manifest | None:
        try:
            return self.request("GET", f"{self.path(api_version, kind, namespace)}/{name}")
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def list(
        self, api_version: str, kind: str, namespace: str | None = None, *, fields: str = ""
    ) -> list[Manifest]:
        """`fields` is a field selector."""
        query = f"?{urlencode({'fieldSelector': fields})}" if fields else ""
        items = self.request("GET", self.path(api_version, kind, namespace) + query)["items"]
        return [{"apiVersion": api_version, "kind": kind, **item} for item in items]

    def watch(self, api_version: str, kind: str, since: str) -> Iterator[tuple[str, Manifest]]:
        """Every change after a resource version, until the server ends the watch."""
        path = f"{self.path(api_version, kind)}?watch=1&resourceVersion={since}"
        try:
            pending = b""
            for chunk in self._send("GET", path, stream=True).stream():
                *lines, pending = (pending + chunk).split(b"\n")
                for event in map(json.loads, lines):
                    if event["type"] != "ERROR":
                        yield event["type"], event["object"]
        except urllib3.exceptions.HTTPError as error:
            raise ApiError(0, f"the watch on {kind} broke: {error}") from None

    def create(self, obj: Manifest, *, dry_run: bool = False) -> Manifest:
        """Creates the object. Unknown fields are errors, as with kubectl."""
        path = self.path(obj["apiVersion"], obj["kind"], dig(obj, "metadata", "namespace"))
        return self.request("POST", f"{path}?fieldValidation=Strict{'&dryRun=All' * dry_run}", obj)

    def patch(self, obj: Manifest, patch: Mapping[str, Any], subresource: str = "") -> Manifest:
        path = f"{self._path_of(obj)}/{subresource}".rstrip("/")
        return self.request("PATCH", path, patch, "application/merge-patch+json")

    def delete(self, obj: Manifest) -> None:
        try:
            self.request("DELETE", self._path_of(obj))
        except ApiError as error:
            if error.status != 404:
                raise

    def path(self, api_version: str, kind: str, namespace: str | None = None) -> str:
        """The collection that holds objects of a kind."""
        base = f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
        if (api_version, kind) not in self._resources:
            for resource in self.request("GET", base)["resources"]:
                if "/" not in resource["name"]:
                    self._resources[api_version, resource["kind"]] = resource
        if (resource := self._resources.get((api_version, kind))) is None:
            raise ApiError(404, f"the cluster does not serve {kind} in {api_version}")
        scope = f"/namespaces/{namespace}" if namespace and resource["namespaced"] else ""
        return f"{base}{scope}/{resource['name']}"

    def _path_of(self, obj: Manifest) -> str:
        collection = self.path(obj["apiVersion"], obj["kind"], dig(obj, "metadata", "namespace"))
        return f"{collection}/{obj['metadata']['name']}"

    def _send(
        self,
        method: str,
        path: str,
        body: Any = None,
        content_type: str = "application/json",
        stream: bool = False,
    ) -> urllib3.BaseHTTPResponse:
        headers = self._headers | {"Content-Type": content_type}
        for login in self._settings.auth_settings().values():
            headers[login["key"]] = login["value"]
        try:
            response: urllib3.BaseHTTPResponse = self._http.request(
                method,
                self._settings.host + path,
                body=None if body is None else json.dumps(body).encode(),
                headers=headers,
                timeout=urllib3.Timeout(connect=5, read=None) if stream else _TIMEOUT,
                retries=False,
                preload_content=not stream,
            )
        except urllib3.exceptions.HTTPError as error:
            raise ApiError(0, f"cannot reach {self._settings.host}: {error}") from None
        if response.status >= 400:
            try:
                message = json.loads(response.data)["message"]
            except (ValueError, KeyError):
                message = response.data.decode(errors="replace").strip()
            raise ApiError(response.status, message)
        return response
