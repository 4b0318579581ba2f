"""Writes the types that a spec's constructor takes, which are wider than those of its fields.

Type checkers give both the same type, unless the constructor is spelt out for them.
"""

import subprocess
import sys
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BeforeValidator
from pydantic_core import PydanticUndefined

import pulumi_batchml
from pulumi_batchml.spec.base import Spec
from pulumi_batchml.spec.controllers import OperatorName, SchedulerName
from pulumi_batchml.spec.outputs import TakesOutput

STUB = Path(__file__).parents[1] / "src/pulumi_batchml/spec/keywords.pyi"

# The registry has these only at run time.
_NAMES: dict[Any, str] = {SchedulerName: "SchedulerName", OperatorName: "OperatorName"}

_HEAD = '''\
# Written by ./dev generate. Edit the specs.
"""What each spec's constructor takes. Only type checkers read this."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, Protocol, Required, TypeAlias, TypedDict, TypeVar

from pulumi import Output

{imports}

{names}

_T = TypeVar("_T")
_T_co = TypeVar("_T_co", covariant=True)

class _NoText(Protocol[_T_co]):
    """A Sequence that is no str, whose `in` takes only text."""

    def __iter__(self) -> Iterator[_T_co]: ...
    def __contains__(self, value: object, /) -> bool: ...
    def __getitem__(self, index: int, /) -> _T_co: ...
    def __len__(self) -> int: ...

# The first two let pyright infer the entries of a list that is written in place.
Listed: TypeAlias = list[_T] | tuple[_T, ...] | _NoText[_T]

'''


def stub() -> str:
    public = (getattr(pulumi_batchml, name) for name in pulumi_batchml.__all__)
    specs = [one for one in public if isinstance(one, type) and issubclass(one, Spec)]
    imports = "\n".join(f"from {one.__module__} import {one.__name__}" for one in specs)
    names = "\n".join(f"{name}: TypeAlias = {_literal(kind)}" for kind, name in _NAMES.items())
    text = _HEAD.format(imports=imports, names=names) + "\n".join(map(_keys, specs))
    for task in (["check", "--select=I,F401", "--fix"], ["format"]):
        command = [sys.executable, "-m", "ruff", *task, "--quiet", f"--stdin-filename={STUB}"]
        text = subprocess.run(
            command, input=text, stdout=subprocess.PIPE, text=True, check=True
        ).stdout
    return text


def _keys(spec: type[Spec]) -> str:
    lines = [f"class {_keys_name(spec)}(TypedDict, total=False):"]
    for name, field in spec.model_fields.items():
        taken = _union(field.rebuild_annotation())
        lines.append(f"    {name}: {f'Required[{taken}]' if field.is_required() else taken}")
    return "\n".join(lines) + "\n"


def _keys_name(spec: type[Spec]) -> str:
    return f"{spec.__name__.removesuffix('Spec')}Keys"


def _union(kind: Any) -> str:
    return " | ".join(dict.fromkeys(_forms(kind)))


def _forms(kind: Any) -> list[str]:
    """Each way in which a value of that type may be written."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return _annotated(parts[0], parts[1:])
    if origin in (Union, UnionType):
        return [form for part in parts for form in _forms(part)]
    if origin is Literal:
        return [_NAMES.get(kind) or _literal(kind)]
    if origin is tuple:
        return [f"Listed[{_union(parts[0])}]"]
    if origin is dict:
        return [f"Mapping[{_union(parts[0])}, {_union(parts[1])}]"]
    if isinstance(kind, type) and issubclass(kind, Spec):
        short = [kind.model_fields[kind.short_form]] if kind.short_form else []
        bare = (form for field in short for form in _forms(field.rebuild_annotation()))
        return [kind.__name__, _keys_name(kind), *bare]
    return ["None" if kind is NoneType else kind.__name__]


def _literal(kind: Any) -> str:
    return f"Literal[{', '.join(map(repr, get_args(kind)))}]"


def _annotated(kind: Any, notes: tuple[Any, ...]) -> list[str]:
    outputs = []
    for note in notes:
        if (
            isinstance(note, BeforeValidator)
            and note.json_schema_input_type is not PydanticUndefined
        ):
            kind = note.json_schema_input_type
        if isinstance(note, TakesOutput) and not note.under:
            outputs.append("Output[Sequence[str]]" if note.is_list else "Output[str]")
    return [*_forms(kind), *outputs]
