"""Values that are known only at deploy time, and what is worked out from them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pulumi_batchml.spec.placeholders import HELD, placeholders_in


@dataclass(frozen=True)
class Ref:
    """A value that is known only at deploy time."""

    name: str
    stand_in: Any = field(default=None, compare=False)
    """What is checked and printed in its place."""


@dataclass(frozen=True)
class Attribute(Ref):
    """An output of the AWS resource of that name."""

    key: str = "id"


@dataclass(frozen=True, eq=False)
class Derived:
    """A pure function of values, some of which are late."""

    function: Callable[..., Any]
    inputs: Sequence[Any]


Late = Ref | Derived
Text = str | Late
Combine = Callable[[Callable[..., Any], list[Any]], Any]


def derive(function: Callable[..., Any], *inputs: Any) -> Any:
    """The result itself if all inputs are known, so that previews and policies see it.

    Text from a spec may be an Output's placeholder. That can be copied into other text as it is,
    but whatever looks at it, cuts it or hashes it must be derived.
    """
    return Derived(function, inputs) if any(refs_in(inputs)) else function(*inputs)


def refs_in(value: Any) -> Iterator[Ref]:
    if isinstance(value, Ref):
        yield value
    elif isinstance(value, Derived):
        yield from refs_in(value.inputs)
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from refs_in(item)
    else:
        yield from (Ref(placeholder) for _, placeholder in placeholders_in(value))


def _call(function: Callable[..., Any], inputs: Sequence[Any]) -> Any:
    """An Output's placeholder is its own stand-in."""
    is_late = any(ref.name not in HELD for ref in refs_in(inputs))
    return Derived(function, inputs) if is_late else function(*inputs)


def resolve(value: Any, look_up: Callable[[Ref], Any], combine: Combine = _call) -> Any:
    """A copy of `value` with each Ref replaced. `combine` applies a function to its inputs."""
    if isinstance(value, str):  # Most of a CRD, and the test for a Mapping is slow.
        return value
    if isinstance(value, Ref):
        return look_up(value)
    if isinstance(value, Derived):
        return combine(value.function, resolve(value.inputs, look_up, combine))
    if isinstance(value, Mapping):
        return {key: resolve(item, look_up, combine) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [resolve(item, look_up, combine) for item in value]
    return value


def sketch(value: Any) -> Any:
    """With stand-ins for the Refs that have one."""
    return resolve(value, lambda ref: ref if ref.stand_in is None else ref.stand_in)
