"""A Pulumi resource's properties, as they come from the engine, read as Kubernetes objects."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pulumi_policy import deserialize, proxy

from pulumi_batchml.analysis.releases import installed_by
from pulumi_batchml.kube.inventory import Entry, FixedPlace
from pulumi_batchml.kube.objects import KeyPath, dig, objects_in, spell
from pulumi_batchml.kube.unknown import Unknown, is_unknown, otherwise
from pulumi_batchml.model.plan import Chart

_RELEASE = "kubernetes:helm.sh/v3:Release"
_HOOKLESS_PARENT = "kubernetes:helm.sh/v4:Chart$"
_NAMES = ("name", "generateName", "namespace")
_UNKNOWN_VALUES = {value for name, value in vars(proxy).items() if name.startswith("UNKNOWN_")}


@dataclass(frozen=True)
class Resource:
    """`wire` still has the marks of its secrets and its unknown values."""

    urn: str
    type: str
    name: str
    wire: Mapping[str, Any]
    provider: str | None = None

    @property
    def is_relevant(self) -> bool:
        """A Patch holds only part of an object."""
        ends = ("Patch", ":CustomResourceDefinition")
        return self.type.startswith("kubernetes:") and not self.type.endswith(ends)

    def entries(self, with_secrets: bool) -> list[Entry]:
        """Without secrets, each stands as an unknown value."""
        unknowns: list[Unknown] = []
        props = _plain(self.wire, (), with_secrets, unknowns)
        public = _plain(self.wire, (), False, []) if with_secrets else props
        read = self._release if self.type == _RELEASE else self._objects
        entries = list(read(props, public))
        for unknown in unknowns:
            unknown.holder = entries[0] if entries else None
        return entries

    def _objects(self, props: Any, public: Any) -> Iterator[Entry]:
        if not isinstance(props.get("apiVersion"), str):  # A component, whose children follow.
            return
        for path, obj in objects_in(props):
            metadata = obj.get("metadata") if isinstance(obj.get("metadata"), dict) else {}
            # Nothing can be looked up by a name that is not known, and no rule judges it.
            named = {
                key: value
                for key, value in dict(metadata or {}).items()
                if key not in _NAMES or isinstance(value, str)
            }
            shown = _text(dig(public, *path, "metadata", "name"), self.name)
            yield Entry(
                obj
                | {"metadata": {"generateName": "x", **named} if "name" not in named else named},
                FixedPlace(self.urn),
                reference=f"{obj['kind']}/{shown}",
                runs_hooks=False if _HOOKLESS_PARENT in self.urn else None,
            )

    def _release(self, props: Any, public: Any) -> Iterator[Entry]:
        if is_unknown(props.get("chart")):
            return
        chart = Chart(
            release=_text(public.get("name"), self.name),
            namespace=_text(props.get("namespace"), "default"),
            chart=str(props.get("chart")),
            repository=None,
            version=_text(props.get("version"), "latest"),
            values=otherwise(props.get("values"), {}),
        )
        yield from installed_by(
            chart, FixedPlace(self.urn), props.get("disableWebhooks") is not True
        )


def _text(value: object, default: str) -> str:
    return value if isinstance(value, str) and value else default


def _plain(value: Any, path: KeyPath, with_secrets: bool, unknowns: list[Unknown]) -> Any:
    is_secret = dig(value, deserialize.SPECIAL_SIG_KEY) == deserialize.SPECIAL_SECRET_SIG
    if (is_secret and not with_secrets) or (isinstance(value, str) and value in _UNKNOWN_VALUES):
        unknowns.append(Unknown(spell(path)))
        return unknowns[-1]
    if is_secret:
        return _plain(value.get("value"), path, with_secrets, unknowns)
    if isinstance(value, dict):
        return {k: _plain(item, (*path, k), with_secrets, unknowns) for k, item in value.items()}
    if isinstance(value, list):
        return [_plain(item, (*path, n), with_secrets, unknowns) for n, item in enumerate(value)]
    return int(value) if isinstance(value, float) and value.is_integer() else value
