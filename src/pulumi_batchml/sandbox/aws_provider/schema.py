"""Terraform's types. Its attributes and blocks are both fields of an object here."""

import json
from dataclasses import dataclass
from typing import Any

from pulumi_batchml.sandbox.aws_provider.protocol import MESSAGES

_NESTINGS = {2: "list", 3: "set", 4: "map"}


@dataclass(frozen=True)
class Collection:
    kind: str
    """`list`, `set` or `map`."""
    element: "Type"


@dataclass(frozen=True)
class Field:
    type: "Type"
    is_settable: bool = True
    is_computed: bool = False
    is_sensitive: bool = False
    is_block: bool = False
    is_single: bool = False
    """A list of at most one item, which Pulumi shows as that item."""


Object = dict[str, Field]
Type = str | Collection | Object
"""Text is `string`, `number`, `bool` or `dynamic`."""


def parse_schema(serialized: bytes) -> Object:
    return _block(MESSAGES["Schema"].FromString(serialized).block)


def _block(block: Any) -> Object:
    fields = {
        attribute.name: Field(
            _type(json.loads(attribute.type)),
            is_settable=attribute.required or attribute.optional,
            is_computed=attribute.computed,
            is_sensitive=attribute.sensitive,
        )
        for attribute in block.attributes
    }
    for nested in block.blocks:
        inner, kind = _block(nested.block), _NESTINGS.get(nested.nesting)
        whole = Collection(kind, inner) if kind else inner
        fields[nested.name] = Field(whole, is_block=True, is_single=nested.max_items == 1)
    return fields


def _type(written: Any) -> Type:
    if isinstance(written, str):
        return written
    kind, inner = written[:2]
    if kind == "object":
        return {name: Field(_type(one)) for name, one in inner.items()}
    return Collection(kind, _type(inner))
