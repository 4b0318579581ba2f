"""The images that a chart starts, and the values that name them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pulumi_batchml.core.kube.objects import Manifest, branch, dig


@dataclass(frozen=True)
class Value:
    """One of a chart's values. Keys are paths with slashes, since a key may hold dots."""

    key: str
    default: str | None
    """That of the published chart. None: only that chart knows."""
    outranked_by: str | None = None
    """A key that the chart prefers, where it is set."""

    def read(self, values: Mapping[str, Any]) -> str | None:
        keys = filter(None, (self.outranked_by, self.key))
        given = next(filter(None, (dig(values, *key.split("/")) for key in keys)), None)
        return self.default if given is None else str(given)


@dataclass(frozen=True)
class ChartImage:
    """An image that a chart starts, or that its controller does."""

    name: tuple[Value, ...]
    """Joined by slashes. The first starts with the registry."""
    tag: Value | None = None
    """None: the name ends with it."""
    digest: Value | None = None
    only_with: str | None = None
    """The key that turns on what runs it, which is off by default."""

    def repository(self, values: Mapping[str, Any]) -> str:
        return "/".join(str(part.read(values)) for part in self.name)

    def reference(self, values: Mapping[str, Any]) -> str | None:
        """None if its tag is not known."""
        tag, digest = (part.read(values) if part else "" for part in (self.tag, self.digest))
        if tag is None:
            return None
        return self.repository(values) + f":{tag}" * bool(tag) + f"@{digest}" * bool(digest)

    def is_started(self, values: Mapping[str, Any]) -> bool:
        return self.only_with is None or bool(dig(values, *self.only_with.split("/")))

    def values_below(self, prefix: str) -> Manifest:
        """With its tag, so that the chart asks for just what was listed and copied."""
        values: Manifest = {}
        for part in filter(None, (*self.name, self.tag)):
            *section, last = part.key.split("/")
            moved = f"{prefix}/{part.default}" if part is self.name[0] else part.default
            if moved is not None:
                branch(values, *section)[last] = moved
        return values


def image_at(section: str, repository: str, tag: str | None) -> ChartImage:
    """For the usual values `repository` and `tag`."""
    return ChartImage((Value(f"{section}/repository", repository),), Value(f"{section}/tag", tag))


def split_image_at(
    section: str, repository: str, tag: str | None, global_registry: str | None = None
) -> ChartImage:
    """For a chart that has `registry` as a value of its own."""
    registry, _, path = repository.partition("/")
    name = (
        Value(f"{section}/registry", registry, global_registry),
        Value(f"{section}/repository", path),
    )
    return ChartImage(name, Value(f"{section}/tag", tag))
