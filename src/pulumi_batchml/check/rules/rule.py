"""Declaring a rule."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import Fault, Severity
from pulumi_batchml.core.model import versions

Subject = TypeVar("Subject")
Subjects = Callable[[Snapshot], Iterable[Subject]]
Judge = Callable[[Subject, Snapshot], Iterable[Fault]]

# The releases that rules hold for, unless one says more.
KUBERNETES = "any Kubernetes"
KARPENTER = f"Karpenter 1.0 to {versions.KARPENTER}"
VOLCANO = f"Volcano {versions.VOLCANO}"
YUNIKORN = f"YuniKorn {versions.YUNIKORN}"
KAI = f"KAI {versions.KAI}"
COSCHEDULING = f"scheduler-plugins {versions.COSCHEDULING}"
KUEUE = f"Kueue {versions.KUEUE}"
TRAINING = f"training operator {versions.TRAINING_OPERATOR}"
MPI = f"MPI operator {versions.MPI_OPERATOR}"
TRAINER = f"Trainer {versions.TRAINER}"
KUBERAY = f"KubeRay {versions.KUBERAY}"
SPARK = f"Spark operator {versions.SPARK_OPERATOR}"
KARMADA = f"Karmada 1.16 to {versions.KARMADA}"
OURS = "platforms made by this package"
SCHEDULERS = (VOLCANO, YUNIKORN, KAI, COSCHEDULING)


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
    *holds_for: str,
    unless: tuple[str, ...] = (),
) -> Callable[[Judge[Subject]], Rule]:
    """The function's docstring is the rule's reason and, after `Fix:`, its general remedy."""

    def declare(judge: Judge[Subject]) -> Rule:
        reason, _, fix = " ".join((inspect.getdoc(judge) or "").split()).partition(" Fix: ")
        return Rule(rule_id, severity, reason, judge, subjects, fix, holds_for, unless)

    return declare
