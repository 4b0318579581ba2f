"""Text for people, in which a user's or a cluster's words cannot pass for ours.

Whatever is printed goes through `shown`. A plain string is one line there, whatever it holds, so a
message needs no escaping where it is written. Only `Lines` can break a line.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Self, TypeVar

LONGEST_LINE = 2000
MOST_PROBLEMS = 20

_FIX = "\n  fix: "
_KEPT_END = 300
_ACTIVE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028\u2029"  # Controls and line ends.
    r"\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"  # These reorder what follows.
    r"\u200b\u2060-\u2064\ufeff\U000e0000-\U000e007f"  # These cannot be seen.
    r"\ud800-\udfff]"  # These cannot be encoded.
)
# GitHub's and Azure's runners obey the first two anywhere in a line, and Pulumi the third.
_MARKERS = {"##[": r"##\x5b", "##vso[": r"##vso\x5b", "<{%": r"<{\x25"}

Item = TypeVar("Item")


class Lines(str):
    """The exact text, which knows its own line breaks. What is derived from it is a plain str."""

    lines: tuple[str, ...]

    def __new__(cls, *parts: object) -> Self:
        """Each part is one line, unless it is Lines, or a finding or an error."""
        lines: list[str] = []
        for text in map(str, parts):
            lines += text.lines if isinstance(text, Lines) else (text,)
        self = super().__new__(cls, "\n".join(lines))
        self.lines = tuple(lines)
        return self

    def __str__(self) -> str:
        return self

    def each(self, change: Callable[[str], str]) -> "Lines":
        return Lines(*map(change, self.lines))


def shown(message: object) -> str:
    """Safe for a terminal or a log, and with no line of great length."""
    lines = _lines_of(message)
    whole = " ".join(lines)
    if "::" in whole or max(map(len, lines), default=0) > LONGEST_LINE or escaped(whole) != whole:
        lines = tuple(_inert_start(escaped(_shortened(line))) for line in lines)
    return "\n".join(lines)


def escaped(text: str) -> str:
    """For a part of a line. It loses nothing, and leaves letters of any script as they are."""
    for marker, inert in _MARKERS.items():
        text = text.replace(marker, inert)
    return text if text.isprintable() else _ACTIVE.sub(lambda one: ascii(one[0])[1:-1], text)


def with_fix(message: str) -> Lines:
    r"""Reads `cause\n  fix: remedy`. With two fixes, one is not ours, so neither gets a line."""
    if isinstance(message, Lines) or message.count(_FIX) != 1:
        return Lines(message)
    cause, _, fix = message.partition(_FIX)
    return Lines(cause, f"  fix: {fix}")


def around(before: str, message: object, after: str = "") -> Lines:
    """The message, with words put before its first line and after its last."""
    lines = list(_lines_of(message))
    lines[0] = before + lines[0]
    lines[-1] += after
    return Lines(*lines)


def in_words(items: Iterable[str]) -> str:
    """`a, b and c`."""
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last


def first_few(problems: Sequence[Item], describe: Callable[[Item], object] = str) -> Lines:
    left = len(problems) - MOST_PROBLEMS
    more = [f"and {left:,} more; correct these first"] if left > 0 else []
    return Lines(*map(describe, problems[:MOST_PROBLEMS]), *more)


def _lines_of(message: object) -> tuple[str, ...]:
    text = str(message)
    return text.lines if isinstance(text, Lines) else (text,)


def _shortened(line: str) -> str:
    """In the middle, since a line begins with the place and ends with the cause."""
    if (cut := len(line) - LONGEST_LINE) <= 0:
        return line
    start, end = line[: LONGEST_LINE - _KEPT_END], line[-_KEPT_END:]
    return f"{start}[... {cut:,} characters ...]{end}"


def _inert_start(line: str) -> str:
    """GitHub takes a line that begins with two colons for a command, however it is indented."""
    return line.replace(":", r"\x3a", 1) if line.lstrip().startswith("::") else line
