"""The objects in a file. One broken document hides no other."""

import json
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from pulumi_batchml.core.kube.aliases import Allowance
from pulumi_batchml.core.kube.documents import Document, parse_documents
from pulumi_batchml.core.kube.fast_yaml import UNSURE, parse_quickly
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.lines import BlockText
from pulumi_batchml.core.kube.objects import KeyPath, Manifest, objects_in
from pulumi_batchml.core.kube.source import FileError, Source

# YAML lets nothing else start a line like this, not even a block of text.
_START = re.compile(r"\n(?=---(?:\s|$))")
_DIRECTIVES = re.compile(r"(?:\s*(?:#.*|%.*)\n)*\s*")
_OBJECT_KEYS = {"apiVersion", "metadata"}
_JOINT = re.compile(r"\}\s*\{")
_GAP = re.compile(r"\s*")
_HEADER_KEYS = (
    re.compile(r"\bapi[Vv]ersion\b"),
    re.compile(r"""\b(?:kind|metadata)["']?\s*:"""),
)


class _Text:
    """One document's part of a file. Lines are looked for only when a finding needs one."""

    def __init__(self, source: Source, start: int, end: int, lines_before: int) -> None:
        self.source, self.lines_before = source, lines_before
        self._span = slice(start, end)

    @property
    def text(self) -> str:
        return self.source.text[self._span]

    def values(self, allowance: Allowance) -> list[Any]:
        value = parse_quickly(self.text)
        return [one.value for one in self._parse(allowance)] if value is UNSURE else [value]

    def line(self, path: KeyPath) -> int:
        line = self._block.line(path) or self._documents[0].line(path)
        return self.lines_before + line

    def _parse(self, allowance: Allowance) -> list[Document]:
        try:
            return parse_documents(Source(self.source.name, self.text), allowance)
        except FileError as error:
            problem = re.sub(
                r"(?<= on line )\d+",
                lambda n: str(int(n[0]) + self.lines_before),
                error.problem,
            )
            raise FileError(
                error.file, self.lines_before + (error.line or self._first_line), problem
            ) from None

    @property
    def _first_line(self) -> int:
        return 2 if self.text.startswith("---\n") else 1

    @cached_property
    def _block(self) -> BlockText:
        return BlockText(self.text)

    @cached_property
    def _documents(self) -> list[Document]:
        return self._parse(Allowance(self.source.text))


class FilePlace:
    """An object's place in a file."""

    __slots__ = ("_path", "_text")

    def __init__(self, text: _Text, path: KeyPath) -> None:
        self._text, self._path = text, path

    @property
    def file(self) -> str:
        return self._text.source.name

    @property
    def document(self) -> str:
        return self._text.text

    @property
    def may_hold_placeholders(self) -> bool:
        return "$" in (text := self.document) or "{{" in text

    def line(self, path: KeyPath) -> int:
        try:
            return self._text.line((*self._path, *path))
        except FileError:  # JSON that is not also YAML, as with a surrogate pair.
            return self._text.lines_before + 1


def looks_like_manifests(text: str) -> bool:
    return all(key.search(text) for key in _HEADER_KEYS)


def read_entries(source: Source) -> Iterator[Entry | FileError]:
    allowance = Allowance(source.text)
    for text in _split(source):
        try:
            values = text.values(allowance)
        except FileError as error:
            error.document = text.text
            yield error
            continue
        for value in values:
            if isinstance(value, dict) and value.keys() >= _OBJECT_KEYS and not _has_kind(value):
                yield FileError(source.name, text.line(()), "holds an object with no kind; add it")
            for path, obj in _objects(value):
                yield Entry(obj, FilePlace(text, path))


def _has_kind(value: Manifest) -> bool:
    return isinstance(value.get("kind"), str)


def _objects(value: Any) -> Iterator[tuple[KeyPath, Manifest]]:
    if isinstance(value, list):  # As jq prints a List's items.
        for index, item in enumerate(value):
            yield from (((index, *path), obj) for path, obj in objects_in(item))
        return
    if isinstance(value, dict) and isinstance(value.get("items"), list):
        # The API server's own lists state their items' kind only once.
        kind = str(value.get("kind")).removesuffix("List")
        for item in value["items"] if kind and kind != value.get("kind") else ():
            if isinstance(item, dict) and "kind" not in item:
                item.update(kind=kind, apiVersion=value.get("apiVersion"))
    yield from objects_in(value)


def _split(source: Source) -> Iterator[_Text]:
    text, start, lines = source.text, 0, 0
    starts = [match.end() for match in _START.finditer(text)] or _json_starts(text)
    for end in [*starts, len(text)]:
        if start == 0 and end < len(text) and _DIRECTIVES.match(text).end() >= end:  # type: ignore[union-attr]
            continue  # %YAML belongs to the document that follows.
        yield _Text(source, start, end, lines)
        start, lines = end, lines + text.count("\n", start, end)


def _json_starts(text: str) -> list[int]:
    """Where each object but the first begins, if they follow each other as kubectl prints them."""
    if not (text.startswith("{") and _JOINT.search(text)):
        return []
    starts, decoder = [0], json.JSONDecoder()
    while starts[-1] < len(text):
        try:
            end = decoder.raw_decode(text, starts[-1])[1]
        except (ValueError, RecursionError):  # The next one starts a line.
            end = text.find("\n{", starts[-1]) + 1 or len(text)
        starts.append(_GAP.match(text, end).end())  # type: ignore[union-attr]
    return starts[1:-1]
