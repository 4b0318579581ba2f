"""Reading a cluster with whatever rights the user has, and noting what those hide."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pulumi_batchml.core.kube.api import ApiError, KubeApi
from pulumi_batchml.core.kube.objects import Manifest

Type = tuple[str, str]
"""An apiVersion and a kind."""

POD = ("v1", "Pod")
NODE = ("v1", "Node")
CONFIG_MAP = ("v1", "ConfigMap")
NODE_POOL = ("karpenter.sh/v1", "NodePool")

EVERYWHERE = "*"


@dataclass(frozen=True)
class Refusal:
    """A request that the user has no right to."""

    verb: str
    resource: str
    namespace: str | None
    """None for what belongs to no namespace."""


class Reader:
    """Asks for each thing once, so that all checks judge the same moment."""

    def __init__(self, api: KubeApi) -> None:
        self.api = api
        self.refusals: list[Refusal] = []
        self._answers: dict[tuple[Any, ...], Any] = {}

    def find(self, of: Type, name: str, namespace: str | None = None) -> Manifest | None:
        """Empty if there is none. None if the user may not see it."""
        found: Manifest | None = self._ask(
            "get", of, namespace, name, lambda: self.api.get(*of, name, namespace) or {}
        )
        return found

    def all(
        self, of: Type, namespace: str | None = None, fields: str = ""
    ) -> list[Manifest] | None:
        """None if the user may not see them."""

        def listed() -> list[Manifest]:
            try:
                scope = None if namespace == EVERYWHERE else namespace
                return self.api.list(*of, scope, fields=fields)
            except ApiError as error:
                if error.status == 404:  # The cluster does not serve the kind.
                    return []
                raise

        found: list[Manifest] | None = self._ask("list", of, namespace, fields, listed)
        return found

    def dry_run(self, pod: Manifest) -> Manifest | None:
        """The pod as admission would change it. Nothing is created. None if that is refused."""
        namespace = pod["metadata"]["namespace"]
        try:
            found: Manifest | None = self._ask(
                "create", POD, namespace, "", lambda: self.api.create(pod, dry_run=True)
            )
        except ApiError:
            return None
        return found

    def _ask(
        self, verb: str, of: Type, namespace: str | None, detail: str, request: Callable[[], Any]
    ) -> Any:
        if (key := (verb, of, namespace, detail)) not in self._answers:
            try:
                self._answers[key] = request()
            except ApiError as error:
                # Admission also refuses a pod with this status, which is no matter of rights.
                if error.status != 403 or (verb == "create" and "cannot create" not in str(error)):
                    raise
                self._answers[key] = None
                if (refusal := Refusal(verb, resource_name(of), namespace)) not in self.refusals:
                    self.refusals.append(refusal)
        return self._answers[key]


def resource_name(of: Type) -> str:
    """As kubectl and RBAC spell it."""
    return f"{of[1].lower()}s.{of[0].rpartition('/')[0]}".rstrip(".")
