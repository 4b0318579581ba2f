"""Declaring a rule."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import Fault, Severity
from pulumi_batchml.core.jobs.family import Family, families
from pulumi_batchml.core.model import versions
from pulumi_batchml.core.release import Release
from pulumi_batchml.integrations.karmada.release import KARMADA_RELEASE

Subject = TypeVar("Subject")
Subjects = Callable[[Snapshot], Iterable[Subject]]
Judge = Callable[[Subject, Snapshot], Iterable[Fault]]

# The releases that rules hold for, unless one says more.
KUBERNETES = "any Kubernetes"
KARPENTER = f"Karpenter 1.0 to {versions.KARPENTER}"
KARMADA = f"Karmada 1.16 to {KARMADA_RELEASE.version}"
OURS = "platforms made by this package"
SCHEDULERS = families()


@dataclass(frozen=True)
class Rule:
    """Its id is public, and never changes."""

    id: str
    severity: Severity
    """The most that its findings have."""
    reason: str
    judge: Judge[Any]
    subjects: Subjects[Any]
    """What it judges, one at a time. Each has an `entry`."""
    fix: str
    holds_for: tuple[str, ...]
    unless: tuple[str, ...] = ()
    """Rules whose finding on a subject is the cause of whatever this one would say."""


def rule(
    rule_id: str,
    severity: Severity,
    subjects: Subjects[Subject],
    *holds_for: str | Release,
    unless: tuple[str, ...] = (),
) -> Callable[[Judge[Subject]], Rule]:
    """The function's docstring is the rule's reason and, after `Fix:`, its general remedy."""

    def declare(judge: Judge[Subject]) -> Rule:
        reason, _, fix = " ".join((inspect.getdoc(judge) or "").split()).partition(" Fix: ")
        releases = tuple(str(one.release if isinstance(one, Family) else one) for one in holds_for)
        return Rule(rule_id, severity, reason, judge, subjects, fix, releases, unless)

    return declare
