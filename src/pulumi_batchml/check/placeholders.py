"""Values that are still to be filled in, such as $NODES and "{{ pool }}", taken as unknown."""

import re
import zlib
from typing import Any

from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import KeyPath, spell
from pulumi_batchml.core.kube.shapes import FieldError
from pulumi_batchml.core.kube.unknown import UndecidedError, Unknown

_ONE = r"\$\{[^{}]+\}|\$[A-Za-z_]\w*+|\{\{[^{}]+\}\}"
_PLACEHOLDER = re.compile(_ONE)
# Among several words, as in a script, a shell may be meant to expand it.
_IN_ONE_WORD = re.compile(rf"(?:[^\s${{]*(?:{_ONE}))+[^\s${{]*")
_HEADER = {("apiVersion",), ("kind",)}
_NAMES = {("metadata", "name"), ("metadata", "generateName")}
_LONGEST = 200


def has_placeholder(text: object) -> bool:
    return isinstance(text, str) and bool(_PLACEHOLDER.search(text))


def with_unknowns(entry: Entry) -> Entry:
    may_hold_any = getattr(entry.place, "may_hold_placeholders", False)
    if not may_hold_any or entry.kind[1] == "CustomResourceDefinition":
        return entry
    unknowns: list[Unknown] = []
    value = _filled(entry.value, (), unknowns)
    if unknowns or has_placeholder(f"{entry.name} {entry.namespace}"):
        entry = Entry(value, entry.place, reference=entry.reference)
    for unknown in unknowns:
        unknown.holder = entry
    return entry


def unless_unfilled(entry: Entry, error: Exception) -> Exception:
    """A job that `prepare` refused for such a value is undecided too."""
    path = error.path if isinstance(error, FieldError) else ()
    texts = [str(error), *(entry.at(*path[: end + 1]) for end in range(len(path)))]
    if found := next((_PLACEHOLDER.search(one) for one in texts if has_placeholder(one)), None):
        return UndecidedError(Unknown(f"the unrendered template {found[0]}", entry))
    return error


def _filled(value: Any, path: KeyPath, unknowns: list[Unknown]) -> Any:
    if isinstance(value, list):
        return [_filled(item, (*path, n), unknowns) for n, item in enumerate(value)]
    if isinstance(value, dict):
        if len(path) > 1 and (key := next(filter(_is_one_word, value), None)):
            return _unknown(path, key, unknowns)
        return {key: _filled(item, (*path, key), unknowns) for key, item in value.items()}
    if not has_placeholder(value) or path in _HEADER:
        return value
    if path in _NAMES:
        return _PLACEHOLDER.sub(_as_letters, value)
    if path in (("metadata",), ("metadata", "namespace")):
        return None  # It goes to whichever namespace it is applied in.
    # Programs are known by their images, and may expand their variables themselves.
    if path[-1] == "image" or (path[-3:-2], path[-1]) == (("env",), "value"):
        return value
    return _unknown(path, value, unknowns) if path[0] == "data" or _is_one_word(value) else value


def _as_letters(placeholder: re.Match[str]) -> str:
    """So that a name is neither misspelt, nor too long, nor another's."""
    return f"x{zlib.crc32(placeholder[0].strip('${} ').encode()) % 16**4:04x}"


def _is_one_word(text: object) -> bool:
    return isinstance(text, str) and len(text) < _LONGEST and bool(_IN_ONE_WORD.fullmatch(text))


def _unknown(path: KeyPath, text: str, unknowns: list[Unknown]) -> Unknown:
    first = next(_PLACEHOLDER.finditer(text))[0]
    unknowns.append(Unknown(f"{spell(path)}, which holds the unrendered template {first},"))
    return unknowns[-1]
