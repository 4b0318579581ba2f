"""Pulumi Outputs in a spec, which holds a placeholder for each and so stays plain data.

A Plan is rendered and checked with the placeholders. Being text, they survive formatting and JSON,
and the components put the Outputs back wherever one ends up.
"""

import functools
import itertools
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, GetCoreSchemaHandler, GetJsonSchemaHandler, SkipValidation
from pydantic_core import CoreSchema, core_schema

from pulumi_batchml.core.kube.objects import KeyPath, Manifest, spell
from pulumi_batchml.errors import InputError
from pulumi_batchml.spec.placeholders import HELD, PLACEHOLDER, dumped, placeholders_in

SCHEMA_KEY = "takesOutput"
"""Marks such a key in a JSON Schema."""

_numbers = itertools.count(1)


@dataclass(frozen=True)
class TakesOutput:
    """Marks a type for which an Output may be given. Its own checks wait for the value."""

    is_list: bool = False
    """Whether the Output is the whole list, which then holds one placeholder."""
    may_be_empty: bool = False
    check: Callable[[Any], object] | None = None
    """What is asked of an Output's value, and not of a plain one."""
    under: tuple[str, ...] = ()
    """For a mapping of patches: how the keys start of those that may hold Outputs at any depth."""

    def __get_pydantic_core_schema__(self, kind: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        def validate(value: Any, as_usual: Callable[[Any], Any]) -> Any:
            return value if isinstance(value, str) and holds_output(value) else as_usual(value)

        return core_schema.no_info_wrap_validator_function(validate, handler(kind))

    def __get_pydantic_json_schema__(self, core: Any, handler: GetJsonSchemaHandler) -> Manifest:
        return handler(core) | {SCHEMA_KEY: not self.under}


OUTPUT = TakesOutput()
LIST_OUTPUT = TakesOutput(is_list=True)

_LEFT_ALONE = TakesOutput()


def with_placeholders(model: type[BaseModel], value: Any, path: KeyPath = ()) -> Any:
    """The raw `value` of a `model`, without its Outputs.

    One at a key that takes none is an InputError, which pydantic lets through as it is.
    """
    if "pulumi" not in sys.modules:  # There can be none, and importing it is slow.
        return value
    if _is_output(value):
        if (mark := _mark_at(model, path)) is None:
            raise _must_be_known(model, path, "is an Output")
        if mark is _LEFT_ALONE:
            return value
        return (_placeholder(value, mark),) if mark.is_list else _placeholder(value, mark)
    if isinstance(value, Mapping):
        if any(map(_is_output, value)):
            raise _must_be_known(model, path, "has an Output as a name")
        return {key: with_placeholders(model, one, (*path, key)) for key, one in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        items = [with_placeholders(model, one, (*path, n)) for n, one in enumerate(value)]
        return value if items == list(value) else items
    return value


def mapped(text: str, function: Callable[[str], Any], may_be_empty: bool = False) -> Any:
    """`function` of the text, or a placeholder for that. It must take any text without failing."""
    if text not in HELD:
        return function(text)
    output = HELD[text][0].apply(lambda one: function(one) if isinstance(one, str) else one)
    return _placeholder(output, TakesOutput(may_be_empty=may_be_empty))


def holds_output(value: Any) -> bool:
    return any(placeholders_in(value))


def shown(text: str) -> str:
    """For a message."""
    return "an Output" if holds_output(text) else text


def is_list_output(value: Any) -> bool:
    """Whether it stands for one Output that is a whole list."""
    first = value[0] if isinstance(value, list | tuple) and len(value) == 1 else None
    return isinstance(first, str) and first in HELD and HELD[first][1].is_list


def filled(value: Any, values: Mapping[str, Any]) -> Any:
    """A copy with the `values` of placeholders. A spec that gets one is validated again."""
    if isinstance(value, str):
        if value in values:
            return values[value]
        return PLACEHOLDER.sub(lambda found: str(values.get(found[0], found[0]) or ""), value)
    if isinstance(value, BaseModel) and holds_output(value):
        return type(value).model_validate(filled(dumped(value), values))
    if isinstance(value, Mapping):
        return {key: filled(one, values) for key, one in value.items()}
    if is_list_output(value) and value[0] in values:
        whole = values[value[0]]
        return [whole] if isinstance(whole, str) else whole
    return [filled(one, values) for one in value] if isinstance(value, list | tuple) else value


def _is_output(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules["pulumi"], "Output", ()))


@functools.cache
def _placeholder(output: Any, mark: TakesOutput) -> str:
    HELD[text := f"pulumi-output-{next(_numbers)}-unknown"] = output, mark
    return text


def _mark_at(kind: Any, path: KeyPath) -> TakesOutput | None:
    """That of the type which `path` leads to from `kind`."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Annotated:
        if any(one is SkipValidation or isinstance(one, SkipValidation) for one in parts[1:]):  # type: ignore[misc]
            return _LEFT_ALONE
        for mark in [one for one in parts[1:] if isinstance(one, TakesOutput)]:
            if len(path) > 1 and str(path[0]).startswith(mark.under) if mark.under else not path:
                return mark
        return _mark_at(parts[0], path)
    if origin in (Union, UnionType):
        return next(filter(None, (_mark_at(one, path) for one in parts)), None)
    if origin in (tuple, dict):
        return _mark_at(parts[origin is dict], path[1:]) if path else None
    if not (isinstance(kind, type) and issubclass(kind, BaseModel)):
        return None
    key = path[0] if path else getattr(kind, "short_form", None)
    for name, field in kind.model_fields.items():
        if key in (name, field.alias):
            return _mark_at(field.rebuild_annotation(), path[1:])
    return _LEFT_ALONE if isinstance(key, str) else None  # It is reported as an unknown key.


def _must_be_known(model: type[BaseModel], path: KeyPath, fault: str) -> InputError:
    fix = "give a plain value. An Output may stand for an id, an ARN or a name that AWS gives"
    if _mark_at(model, (*path, 0)):
        fix = "give a plain list, any entry of which may be an Output"
    return InputError(
        f"{spell((model.__name__, *path))}: {fault}, but the checks need it before anything is "
        f"deployed\n  fix: {fix}"
    )
