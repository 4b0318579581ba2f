"""What a rule reports."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from pulumi_batchml.errors import BatchmlError
from pulumi_batchml.kube.objects import KeyPath


class Severity(StrEnum):
    """An error will fail. A warning depends on use."""

    ERROR = "error"
    WARNING = "warning"


@dataclass(frozen=True)
class Fault:
    """What a rule's function yields. The engine adds the rule and the place."""

    object: str
    """Kind/name."""
    problem: str
    fix: str
    namespace: str | None = None
    path: KeyPath = ()
    related: tuple[str, ...] = ()


@dataclass(frozen=True)
class Finding:
    """A fault, the rule that found it, and where it is."""

    rule: str
    severity: Severity
    fault: Fault
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        kind, _, name = self.fault.object.partition("/")
        where = f"{self.file}:{self.line}: " if self.file else ""
        scope = f"{self.fault.namespace}/" if self.fault.namespace else ""
        return (
            f"{where}{self.severity} [{self.rule}] {kind} {scope}{name}\n"
            f"  {self.fault.problem}\n  fix: {self.fault.fix}"
        )


class RefusedError(BatchmlError):
    """The rules found errors."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        self.findings = tuple(findings)
        super().__init__("\n".join(map(str, self.findings)))


def errors_in(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity is Severity.ERROR]


def refuse_errors(findings: Sequence[Finding]) -> None:
    if errors_in(findings):
        raise RefusedError(findings)
