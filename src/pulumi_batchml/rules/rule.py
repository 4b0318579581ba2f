"""Declaring a rule."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from pulumi_batchml.analysis.snapshot import Snapshot
from pulumi_batchml.rules.finding import Fault, Finding, Severity

Judge = Callable[[Snapshot], Iterable[Fault]]


@dataclass(frozen=True)
class Rule:
    """Its id is public, and never changes."""

    id: str
    severity: Severity
    reason: str
    judge: Judge

    def __call__(self, snapshot: Snapshot) -> list[Finding]:
        return [Finding(self.id, self.severity, fault) for fault in self.judge(snapshot)]


def rule(rule_id: str, severity: Severity) -> Callable[[Judge], Rule]:
    """The function's docstring is the rule's reason, and its entry in the reference."""
    return lambda judge: Rule(rule_id, severity, inspect.getdoc(judge) or "", judge)
