"""Finding a key's line in YAML that is laid out by indentation, without parsing it again."""

import bisect
import functools
import re
from functools import cached_property

from pulumi_batchml.core.kube.objects import KeyPath

_CONTENT = re.compile(r"^(?!---) *(?=[^\s#])", re.MULTILINE)
_SPACES = re.compile(r" *")
_LONG = 2**14

Span = tuple[int, int, int]
"""Where a key or an item stands, where its value starts, and where the next one does."""


class BlockText:
    """One document."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._items: dict[int, list[int]] = {}
        self._long_spans: dict[tuple[int, str], Span | None] = {}

    def line(self, path: KeyPath) -> int | None:
        """The line (from 1) of `path`, or of as much of it as there is. None: a parser must say."""
        text = self._text
        first = _CONTENT.search(text)
        if first is None or text.startswith(("--- {", "--- [")):
            return None
        found = start = first.end()
        end = len(text)
        for step in path:
            if text[start] in "[{*&!":
                is_one_line = text.find("\n", start, end) in (-1, end - 1)
                return self._line_at(found) if is_one_line else None
            span = (
                self._item(start, end, step)
                if isinstance(step, int)
                else self._key(start, end, step)
            )
            if span is None:
                break
            found, start, end = span
            if start >= end:
                break
        return self._line_at(found)

    def _key(self, start: int, end: int, key: str) -> Span | None:
        if end - start < _LONG:
            return self._search(start, end, key)
        if (start, key) not in self._long_spans:
            self._long_spans[start, key] = self._search(start, end, key)
        return self._long_spans[start, key]

    def _search(self, start: int, end: int, key: str) -> Span | None:
        column = self._column(start)
        here, below = _key_patterns(key, column)
        match = here.match(self._text, start, end) or below.search(self._text, start, end)
        if match is None:
            return None
        following = _next_key(column).search(self._text, match.end(), end)
        end = following.start() + 1 if following else end
        return match.start(1), self._content(match.end(), end), end

    def _item(self, start: int, end: int, index: int) -> Span | None:
        if self._text[start] != "-":
            return None
        if start not in self._items:
            others = _dash(self._column(start)).finditer(self._text, start, end)
            self._items[start] = [start, *(match.end() - 1 for match in others), end]
        dashes = self._items[start]
        if index >= len(dashes) - 1:
            return None
        content = self._content(dashes[index] + 1, dashes[index + 1])
        return min(content, dashes[index + 1] - 1), content, dashes[index + 1]

    def _content(self, position: int, end: int) -> int:
        """Where the value after a colon or a dash begins."""
        position = _SPACES.match(self._text, position).end()  # type: ignore[union-attr]
        if self._text[position] not in "#\n":
            return position
        below = _CONTENT.search(self._text, self._text.index("\n", position) + 1, end)
        return below.end() if below else end

    def _column(self, position: int) -> int:
        return position - self._text.rfind("\n", 0, position) - 1

    def _line_at(self, position: int) -> int:
        if position < _LONG:
            return self._text.count("\n", 0, position) + 1
        return bisect.bisect_left(self._line_ends, position) + 1

    @cached_property
    def _line_ends(self) -> list[int]:
        return [match.start() for match in re.finditer("\n", self._text)]


@functools.lru_cache(maxsize=1024)
def _key_patterns(key: str, column: int) -> tuple[re.Pattern[str], re.Pattern[str]]:
    name = rf"""(["']?{re.escape(key)}["']?) *:(?=\s)"""
    return re.compile(name), re.compile(rf"\n {{{column}}}{name}")


@functools.cache
def _next_key(column: int) -> re.Pattern[str]:
    return re.compile(rf"\n {{{column}}}(?!-\s)[^\s#]")


@functools.cache
def _dash(column: int) -> re.Pattern[str]:
    return re.compile(rf"\n {{{column}}}-(?=\s)")
