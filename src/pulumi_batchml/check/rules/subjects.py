"""What rules are run on, and how their faults name a gang."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from pulumi_batchml.check.analysis.fit import GangFit
from pulumi_batchml.check.analysis.snapshot import Complete, GangPool, Snapshot
from pulumi_batchml.check.rules.finding import ERROR, UNDECIDED, WARNING, Fault, Severity, fault
from pulumi_batchml.check.rules.rule import Subjects
from pulumi_batchml.core.jobs.family import Family
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import KeyPath
from pulumi_batchml.core.kube.unknown import UndecidedError, attempt
from pulumi_batchml.core.model.controller import Controller
from pulumi_batchml.core.model.gang import Gang, Role
from pulumi_batchml.core.model.queue import Queue
from pulumi_batchml.core.schedulers.setup import Setup

F = TypeVar("F")
S = TypeVar("S")

OF_JOBS: set[object] = set()
"""The subjects of the rules that judge one job, and so also run when it is prepared."""


def _of_jobs(subjects: F) -> F:
    OF_JOBS.add(subjects)
    return subjects


@_of_jobs
def gangs(snapshot: Snapshot) -> Sequence[Gang]:
    return snapshot.gangs


@_of_jobs
def gangs_and_runtimes(snapshot: Snapshot) -> Sequence[Gang]:
    return (*snapshot.gangs, *snapshot.runtimes)


@_of_jobs
def fits(snapshot: Snapshot) -> Sequence[GangFit]:
    return snapshot.fits


def gang_pools(snapshot: Snapshot) -> Sequence[GangPool]:
    return snapshot.gang_pools


@functools.cache
def gangs_on(family: Family) -> Callable[[Snapshot], list[Gang]]:
    return _of_jobs(lambda snapshot: [gang for gang in snapshot.gangs if gang.family is family])


@functools.cache
def fits_on(family: Family) -> Callable[[Snapshot], list[GangFit]]:
    return _of_jobs(lambda snapshot: [fit for fit in snapshot.fits if fit.gang.family is family])


@functools.cache
def gangs_of(*operators: str | None) -> Callable[[Snapshot], list[Gang]]:
    return _of_jobs(lambda snapshot: [g for g in snapshot.gangs if g.operator in operators])


def when(applies: Callable[[Snapshot], object], subjects: Subjects[S]) -> Subjects[S]:
    """Spares a rule thousands of jobs where the cluster gives it nothing to judge."""
    return _of_jobs(
        lambda snapshot: (
            snapshot.once(subjects) if attempt(lambda: bool(applies(snapshot))) is not False else ()
        )
    )


def controllers(*programs: str) -> Callable[[Snapshot], list[Controller]]:
    return lambda snapshot: [c for c in snapshot.controllers if c.program in programs]


@dataclass(frozen=True)
class DeclaredQueue:
    """A queue that is an object of its own."""

    entry: Entry
    queue: Queue


def declared_queues(setup: Setup) -> list[DeclaredQueue]:
    return [DeclaredQueue(queue.entry, queue) for queue in setup.queues.values() if queue.entry]


def gang_fault(
    gang: Gang,
    problem: str,
    fix: str,
    path: KeyPath = (),
    related: Iterable[Entry | None] = (),
    severity: Severity | None = None,
    role: Role | None = None,
) -> Fault:
    """With `role`, `path` starts at its template."""
    if role is not None:
        path = (*role.path, *path) if role.entry in (None, gang.entry) else ()
    return fault(gang.entry, problem, fix, path, (*related, *gang.related), severity)


def template_fault(
    gang: Gang, role: Role, problem: str, fix: str, path: KeyPath, severity: Severity | None = None
) -> Fault:
    """On the object that holds the role's template, which many jobs may share."""
    others = (gang.entry, *gang.related)
    return fault(role.entry or gang.entry, problem, fix, path, others, severity)


def worst_among(parts: Iterable[S], judge: Callable[[S], Fault | None]) -> Iterator[Fault]:
    """One fault for all of a gang's roles. What is unknown of one hides no fault of another."""
    faults, unknowns = [], []
    for part in parts:
        try:
            if found := judge(part):
                faults.append(found)
        except UndecidedError as error:
            unknowns.append(error)
    if faults:
        yield min(faults, key=lambda found: list(Severity).index(found.severity or ERROR))
    if unknowns:
        raise unknowns[0]


def severity_of_absence(snapshot: Snapshot, among: Complete, is_expected: bool) -> Severity:
    """For an object that is needed and not there. `is_expected`: others of its sort are."""
    return ERROR if among in snapshot.complete else WARNING if is_expected else UNDECIDED


def missing_cure(
    setup: Setup, gang: Gang, snapshot: Snapshot, problem: str, fix: str, most: Severity = ERROR
) -> Fault:
    """One finding for all the gangs that need it, on the scheduler or else on the first gang."""
    severity = severity_of_absence(snapshot, Complete.REST, setup.entry is not None)
    holder = setup.entry or snapshot.once(gangs_on(setup.family))[0].entry
    return fault(holder, problem, fix, (), [gang.entry], most if severity is ERROR else severity)


def is_ours(snapshot: Snapshot) -> bool:
    return bool(snapshot.queues) or any(pool.is_ours for pool in snapshot.pools.values())
