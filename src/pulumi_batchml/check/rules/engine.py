"""Running rules. Neither an unknown value nor a crash hides any other finding."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import (
    ERROR,
    UNDECIDED,
    WARNING,
    Fault,
    Finding,
    Severity,
    fault,
)
from pulumi_batchml.check.rules.rule import Rule
from pulumi_batchml.check.rules.subjects import OF_JOBS
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.unknown import UndecidedError, Unknown, is_unknown

CRASHED = "rule-crashed"
_BATCH = 200


def judge(snapshot: Snapshot, rules: Iterable[Rule]) -> list[Finding]:
    return Run(snapshot, rules).findings()


def crash(entry: Entry | None, what: str, error: BaseException) -> Fault:
    problem = f"was not checked, because {what} crashed: {type(error).__name__}: {error}"
    fix = "report this as a bug in pulumi-batchml, with the object"
    return fault(entry, problem, fix) if entry else Fault("Input/all", problem, fix)


class Run:
    def __init__(self, snapshot: Snapshot, rules: Iterable[Rule]) -> None:
        self.stopped: set[Entry | None] = set()
        """The jobs that cannot fit."""
        self._doubted: set[Entry | None] = set()
        self._snapshot = snapshot
        self._found: dict[tuple[str, object, str], Finding] = {}
        self._faulty: dict[str, dict[Entry | None, Severity]] = {}
        self._unknowns: dict[tuple[Entry | None, str], list[str]] = {}
        self._jobs = {gang.entry: number // _BATCH for number, gang in enumerate(snapshot.gangs)}
        self._last = len(snapshot.gangs) // _BATCH
        self._batches: dict[object, dict[int, list[Any]]] = {}
        self._apply_all(list(rules))

    def _apply_all(self, rules: Sequence[Rule]) -> None:
        """Jobs meet their rules in batches, which the processor's cache can hold."""
        batched: set[str] = set()
        for rule in reversed(rules) if self._last else ():  # Causes come before what they explain.
            if rule.subjects in OF_JOBS or rule.id in batched:
                batched.update((rule.id, *rule.unless))
        for batch in range(self._last + 1):
            for rule in rules:
                try:
                    if rule.id in batched:
                        self._apply(rule, self._in_batches(rule).get(batch, ()))
                    elif batch == self._last:
                        self._apply(rule, list(self._snapshot.once(rule.subjects)))
                except Exception as error:  # It has no subjects.
                    self._failed(rule, None, error)

    def _in_batches(self, rule: Rule) -> dict[int, list[Any]]:
        """The last also has the subjects that are no jobs."""
        if rule.subjects not in self._batches:
            batches = defaultdict(list)
            for subject in self._snapshot.once(rule.subjects):
                batches[self._jobs.get(subject.entry, self._last)].append(subject)
            self._batches[rule.subjects] = batches
        return self._batches[rule.subjects]

    def _apply(self, rule: Rule, subjects: Sequence[Any]) -> None:
        faulty = self._faulty.setdefault(rule.id, {})
        causes = [self._faulty[cause] for cause in rule.unless if self._faulty.get(cause)]
        snapshot, judge = self._snapshot, rule.judge
        for subject in subjects:
            earlier = [cause.get(subject.entry) for cause in causes] if causes else ()
            if ERROR in earlier:
                self._doubted.update([subject.entry] * rule.decides_fit)
                continue
            try:
                for found in judge(subject, snapshot):
                    severity = found.severity or rule.severity
                    if severity is ERROR or WARNING not in earlier:  # No warning hides an error.
                        self._add(Finding(rule.id, severity, found))
                    if severity is not UNDECIDED and faulty.get(subject.entry) is not ERROR:
                        faulty[subject.entry] = severity
                    if rule.decides_fit or severity is ERROR:
                        is_job = subject.entry in self._jobs
                        named = (subject.entry,) if is_job else (found.entry, *found.others)
                        is_sure = rule.decides_fit and severity is ERROR
                        (self.stopped if is_sure else self._doubted).update(filter(None, named))
            except Exception as error:
                self._failed(rule, subject.entry, error)

    def doubts(self, job: Entry) -> bool:
        """Whether it may not fit. A rule that failed before it had subjects doubts them all."""
        return job in self._doubted or None in self._doubted

    def findings(self) -> list[Finding]:
        """One for each cause, however many gangs or rules ran into it."""
        for (holder, what), rules in self._unknowns.items():
            problem = f"{what} is not known, which leaves {', '.join(rules)} undecided"
            fix = "check again once it is known, or write the value out"
            found = fault(holder, problem, fix) if holder else Fault("Input/all", problem, fix)
            self._add(Finding(rules[0], UNDECIDED, found))
        return [_located(finding) for finding in self._found.values()]

    def _add(self, finding: Finding) -> None:
        new = finding.fault
        key = (
            finding.rule,
            (new.object, new.entry and (new.entry.place or new.entry)),
            new.problem,
        )
        earlier = self._found.get(key)
        self._found[key] = earlier.joined(finding) if earlier else finding

    def _failed(self, rule: Rule, entry: Entry | None, error: Exception) -> None:
        if rule.decides_fit or not isinstance(error, UndecidedError):
            self._doubted.add(entry)
        if isinstance(error, UndecidedError):
            unknown: Unknown = error.unknown
            holder: Any = unknown.holder or entry
            rules = self._unknowns.setdefault((holder, unknown.what), [])
            rules += [] if rule.id in rules else [rule.id]
        else:
            self._add(Finding(CRASHED, ERROR, crash(entry, f"the rule {rule.id}", error)))


def _located(finding: Finding) -> Finding:
    entry = finding.fault.entry
    if entry is None or entry.place is None:
        return finding
    place, path = entry.place, finding.fault.path
    line = place.line(() if is_unknown(path) else path)
    return Finding(finding.rule, finding.severity, finding.fault, place.file, line)
