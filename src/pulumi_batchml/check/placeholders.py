"""Values that are still to be filled in, such as $NODES and "{{ pool }}", taken as unknown."""

import re
from typing import Any

from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import KeyPath, spell
from pulumi_batchml.core.kube.shapes import FieldError
from pulumi_batchml.core.kube.unknown import UndecidedError, Unknown

_ONE = r"\$\{[^{}]+\}|\$[A-Za-z_]\w*+|\{\{[^{}]+\}\}"
_PLACEHOLDER = re.compile(_ONE)
_IN_ONE_WORD = re.compile(rf"(?:[^\s${{]*(?:{_ONE}))+[^\s${{]*")
# A shell or a program may be meant to expand these, and objects are found by their names.
_STAY_TEXT = {"command", "args", "env", "data", "stringData", "image", "name"}
_HEADER = {("apiVersion",), ("kind",), ("metadata", "namespace")}
# A few plain letters stand for the rest, so that a name is neither misspelt nor too long for it.
_NAMES = {("metadata", "name"), ("metadata", "generateName")}
_LONGEST = 200


def has_placeholder(text: object) -> bool:
    return isinstance(text, str) and bool(_PLACEHOLDER.search(text))


def with_unknowns(entry: Entry) -> Entry:
    text = getattr(entry.place, "document", "")
    if ("$" not in text and "{{" not in text) or entry.kind[1] == "CustomResourceDefinition":
        return entry
    unknowns: list[Unknown] = []
    value = _filled(entry.value, (), unknowns)
    if unknowns or has_placeholder(entry.name):
        entry = Entry(value, entry.place, reference=entry.reference)
    for unknown in unknowns:
        unknown.holder = entry
    return entry


def unless_unfilled(entry: Entry, error: Exception) -> Exception:
    """A job that `prepare` refused for such a value is undecided too."""
    if isinstance(error, FieldError) and has_placeholder(text := entry.at(*error.path)):
        return UndecidedError(Unknown(_what(error.path, text), entry))
    return error


def _filled(value: Any, path: KeyPath, unknowns: list[Unknown]) -> Any:
    if path in _NAMES and isinstance(value, str):
        return _PLACEHOLDER.sub(lambda one: re.sub("[^a-z]", "", one[0].lower())[-8:] or "x", value)
    if path in _HEADER or (path and path[-1] in _STAY_TEXT):
        return value
    if isinstance(value, list):
        return [_filled(item, (*path, n), unknowns) for n, item in enumerate(value)]
    texts = value if isinstance(value, dict) and len(path) > 1 else [value]
    if found := next(filter(_is_unfilled, texts), None):
        unknowns.append(Unknown(_what(path, found)))
        return unknowns[-1]
    if isinstance(value, dict):
        return {key: _filled(item, (*path, key), unknowns) for key, item in value.items()}
    return value


def _is_unfilled(text: object) -> bool:
    return isinstance(text, str) and len(text) < _LONGEST and bool(_IN_ONE_WORD.fullmatch(text))


def _what(path: KeyPath, text: str) -> str:
    return f"{spell(path)}, which holds the unrendered template {text},"
