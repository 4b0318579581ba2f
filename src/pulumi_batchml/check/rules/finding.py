"""What a rule reports."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import field, replace
from enum import StrEnum

from pulumi_batchml.cheap import record
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import KeyPath
from pulumi_batchml.errors import BatchmlError
from pulumi_batchml.messages import MOST_PROBLEMS, Lines, around, first_few


class Severity(StrEnum):
    """An error will fail. A warning depends on use. Undecided: something needed is not known."""

    ERROR = "error"
    WARNING = "warning"
    UNDECIDED = "undecided"


ERROR, WARNING, UNDECIDED = Severity.ERROR, Severity.WARNING, Severity.UNDECIDED
MAX_RELATED = 20


@record
class Fault:
    """What a rule's function yields. The engine adds the rule and the place."""

    object: str
    """Kind/name."""
    problem: str
    fix: str
    namespace: str | None = None
    path: KeyPath = ()
    related: tuple[str, ...] = ()
    severity: Severity | None = None
    """Where it is less than its rule's."""
    entry: Entry | None = field(default=None, compare=False)
    others: tuple[Entry, ...] = field(default=(), compare=False)
    """The objects of which `related` names the first."""


def fault(
    entry: Entry,
    problem: str,
    fix: str,
    path: KeyPath = (),
    related: Iterable[Entry | None] = (),
    severity: Severity | None = None,
) -> Fault:
    others = tuple(dict.fromkeys(other for other in related if other and other is not entry))
    names = _names(others)
    return Fault(
        entry.reference, problem, fix, entry.namespace, path, names, severity, entry, others
    )


def _names(others: Sequence[Entry]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(other.reference for other in others[:MAX_RELATED]))


def error_if(is_certain: bool) -> Severity:
    return ERROR if is_certain else WARNING


@record
class Finding:
    """A fault, the rule that found it, and where it is."""

    rule: str
    severity: Severity
    fault: Fault
    file: str | None = None
    line: int | None = None
    paste: tuple[str, ...] = ()
    """The lines of a snippet that mends it."""
    clusters: tuple[str, ...] = ()
    """Those that it holds in, where the settings name clusters."""

    def others_at(self) -> Iterator[tuple[Entry, str | None, int | None]]:
        """The first of its other objects, each with its file and line."""
        for other in self.fault.others[:MAX_RELATED]:
            place = other.place
            yield other, place.file if place else None, place.line(()) if place else None

    def joined(self, other: "Finding") -> "Finding":
        """One for two of the same cause."""
        kept = other if other.severity is ERROR and self.severity is not ERROR else self
        others = self.fault.others
        if len(others) < MAX_RELATED:
            others = tuple(dict.fromkeys(others + other.fault.others))
        clusters = tuple(dict.fromkeys(self.clusters + other.clusters))
        if kept is self and (len(others), clusters) == (len(self.fault.others), self.clusters):
            return self
        both = replace(kept.fault, related=_names(others), others=others)
        return replace(kept, fault=both, clusters=clusters)

    def __str__(self) -> str:
        kind, _, name = self.fault.object.partition("/")
        where = f"{self.file}{f':{self.line}' if self.line else ''}: " if self.file else ""
        scope = f"{self.fault.namespace}/" if self.fault.namespace else ""
        return Lines(
            f"{where}{self.severity} [{self.rule}] {kind} {scope}{name}",
            around("  ", self.fault.problem),
            f"  fix: {self.fault.fix}",
            *(f"  {line}" for line in self.paste),
        )


class RefusedError(BatchmlError):
    """The rules found errors."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        self.findings = tuple(findings)
        # Warnings must not crowd the errors out.
        is_long = len(self.findings) > MOST_PROBLEMS
        super().__init__(first_few(errors_in(self.findings) if is_long else self.findings))


def errors_in(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity is Severity.ERROR]


def decided(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity is not UNDECIDED]


def refuse_errors(findings: Sequence[Finding]) -> None:
    if errors_in(findings):
        raise RefusedError(findings)
