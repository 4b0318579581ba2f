"""What is to be deployed, and in which order, as plain data."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from pulumi_batchml.kube.objects import Manifest

WAIT_FOR = "pulumi.com/waitFor"


@dataclass(frozen=True)
class Ref:
    """A value that is known only at deploy time."""

    name: str


@dataclass(frozen=True)
class Chart:
    """A controller that a Helm release installs."""

    release: str
    namespace: str
    chart: str
    repository: str | None
    version: str
    values: Mapping[str, Any]


@dataclass(frozen=True)
class Wait:
    """A pause until a cluster-wide object that a chart made meets a condition."""

    api_version: str
    kind: str
    name: str
    condition: str


Item = Manifest | Chart | Wait


@dataclass(frozen=True)
class Part:
    """What one component deploys. Each stage waits for the one before."""

    component: str
    name: str
    stages: tuple[tuple[Item, ...], ...]
    after: tuple[str, ...] = ()
    """The keys of the parts that come first, and are destroyed last."""

    @property
    def key(self) -> str:
        return f"{self.component}/{self.name}"

    def items(self) -> Iterator[Item]:
        return (item for stage in self.stages for item in stage)

    def changed(self, change: Callable[[Item], Item | None]) -> "Part":
        """The part with each item replaced, or dropped for None."""
        stages = (tuple(filter(None, map(change, stage))) for stage in self.stages)
        return replace(self, stages=tuple(stages))


@dataclass(frozen=True)
class Plan:
    """Parts in an order in which they can be deployed."""

    parts: tuple[Part, ...]

    def objects(self) -> list[Manifest]:
        return [item for part in self.parts for item in part.items() if isinstance(item, dict)]

    def charts(self) -> list[Chart]:
        return [item for part in self.parts for item in part.items() if isinstance(item, Chart)]

    def changed(self, change: Callable[[Item], Item | None]) -> "Plan":
        return Plan(tuple(part.changed(change) for part in self.parts))


def resolve(value: Any, look_up: Callable[[Ref], Any]) -> Any:
    """A copy of `value` with each Ref replaced."""
    if isinstance(value, Ref):
        return look_up(value)
    if isinstance(value, Mapping):
        return {key: resolve(item, look_up) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [resolve(item, look_up) for item in value]
    return value
