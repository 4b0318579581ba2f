"""What the lock lists: the parts of a platform, each with the pods that would miss it."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

SEPARATOR = "|"


class Used(NamedTuple):
    """One line of the list. An empty field matches every gang pod."""

    what: str
    namespace: str = ""
    pool: str = ""
    label: str = ""

    def is_used_by(self, namespace: str, pool: str, labels: Collection[str]) -> bool:
        is_there = self.namespace in ("", namespace) and self.pool in ("", pool)
        return is_there and (not self.label or self.label in labels)


def as_lines(rows: Iterable[Iterable[str]]) -> str:
    """Admission has no JSON, and no name holds the separator."""
    return "\n".join(map(SEPARATOR.join, rows))


def parts_in(text: str) -> list[Used]:
    return [Used(*line.split(SEPARATOR)[: len(Used._fields)]) for line in text.splitlines()]
