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

Subject = TypeVar("Subject")
Subjects = Callable[[Snapshot], Iterable[Subject]]
Judge = Callable[[Subject, Snapshot], Iterable[Fault]]

# The releases that rules hold for, unless one says more.
KUBERNETES = "any Kubernetes"
KARPENTER = f"Karpenter 1.0 to {versions.KARPENTER}"
OURS = "platforms made by this package"
SCHEDULERS = families()
INTEGRATIONS = "the integrations that list it"
"""Gives way to each release whose folder names the rule in a `HoldsFor`."""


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
    explains: tuple[str, ...] = ()
    """Rules that get this one into their `unless`, since they may not name its integration."""
    is_self_contained: bool = False
    """Whether no other object can cure its error in one object."""
    decides_fit: bool = False
    """Whether a job that it names may never get all of its pods placed."""


def rule(
    rule_id: str,
    severity: Severity,
    subjects: Subjects[Subject],
    *holds_for: str | Release,
    unless: tuple[str, ...] = (),
    explains: tuple[str, ...] = (),
    is_self_contained: bool = False,
    decides_fit: bool = False,
) -> Callable[[Judge[Subject]], Rule]:
    """The function's docstring is the rule's reason and, after `Fix:`, its general remedy."""

    def declare(judge: Judge[Subject]) -> Rule:
        reason, _, fix = " ".join((inspect.getdoc(judge) or "").split()).partition(" Fix: ")
        releases = tuple(str(one.release if isinstance(one, Family) else one) for one in holds_for)
        return Rule(
            rule_id,
            severity,
            reason,
            judge,
            subjects,
            fix,
            releases,
            unless,
            explains,
            is_self_contained,
            decides_fit,
        )

    return declare
