"""A Pulumi resource's properties, as they come from the engine, read as Kubernetes objects."""

import re
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pulumi_policy import deserialize, proxy

from pulumi_batchml.check.analysis.releases import installed_by
from pulumi_batchml.core.kube.inventory import Entry, FixedPlace
from pulumi_batchml.core.kube.objects import KeyPath, dig, objects_in, spell
from pulumi_batchml.core.kube.unknown import Unknown, is_unknown, otherwise
from pulumi_batchml.core.model.plan import Chart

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
    is_provider_known: bool = True
    """Otherwise it has not yet filled in names, or merged a release's files into its values."""

    @property
    def is_relevant(self) -> bool:
        """A Patch holds only part of an object, and a CRD is large and says nothing of gangs."""
        ends = ("Patch", ":CustomResourceDefinition")
        return self.type.startswith("kubernetes:") and not self.type.endswith(ends)

    @property
    def is_named(self) -> bool:
        return self.type == _RELEASE or not has_unknowns(dig(self.wire, "metadata", "name"))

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
            # Nothing can be looked up by a name that is not known, and no rule judges it.
            written = obj["metadata"] if isinstance(obj.get("metadata"), dict) else {}
            metadata = {k: v for k, v in written.items() if k not in _NAMES or isinstance(v, str)}
            if "name" not in metadata:
                plain = re.sub(r"[^a-z0-9]+", "-", self.name.lower())[-30:].lstrip("-0123456789")
                metadata["generateName"] = f"{plain or 'x'}-{zlib.crc32(self.urn.encode()):x}"
            kind = _text(dig(public, *path, "kind"), "Object")
            yield Entry(
                obj | {"metadata": metadata},
                FixedPlace(self.urn),
                reference=f"{kind}/{_text(dig(public, *path, 'metadata', 'name'), self.name)}",
                runs_hooks=False if _HOOKLESS_PARENT in self.urn else None,
            )

    def _release(self, props: Any, public: Any) -> Iterator[Entry]:
        if is_unknown(props.get("chart")):
            return
        values: Any = otherwise(props.get("values"), {})
        if not self.is_provider_known and otherwise(props.get("valueYamlFiles"), None) is not None:
            values = Unknown("what valueYamlFiles holds")
        chart = Chart(
            release=_text(public.get("name"), self.name),
            namespace=_text(props.get("namespace"), "default"),
            chart=str(props.get("chart")),
            repository=None,
            version=_text(props.get("version"), "latest"),
            values=values,
        )
        yield from installed_by(
            chart, FixedPlace(self.urn), props.get("disableWebhooks") is not True
        )


def has_unknowns(wire: Any) -> bool:
    unknowns: list[Unknown] = []
    _plain(wire, (), True, unknowns)
    return bool(unknowns)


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
