"""Running the rules over some input, and what came of it."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import TYPE_CHECKING

from pulumi_batchml.check.analysis.integration_kinds import own_kinds
from pulumi_batchml.check.analysis.pool_versions import POOL_KINDS
from pulumi_batchml.check.analysis.snapshot import Complete, Snapshot
from pulumi_batchml.check.baseline import Baseline, split_by
from pulumi_batchml.check.inputs import Inputs
from pulumi_batchml.check.placeholders import unless_unfilled, with_unknowns
from pulumi_batchml.check.rules.engine import Run
from pulumi_batchml.check.rules.finding import (
    ERROR,
    WARNING,
    Finding,
    Severity,
    errors_in,
)
from pulumi_batchml.check.rules.objects import FILE_READABLE, UnreadFileError, UnreadTemplateError
from pulumi_batchml.check.rules.registry import RULES
from pulumi_batchml.check.rules.rule import Rule
from pulumi_batchml.check.unread import header_of, still_complete
from pulumi_batchml.check.verdicts import Verdict, verdicts_on
from pulumi_batchml.core.kube.inventory import Entry, FixedPlace, Place
from pulumi_batchml.core.kube.source import FileError
from pulumi_batchml.core.kube.unknown import is_unknown
from pulumi_batchml.messages import Lines, around

if TYPE_CHECKING:
    from pulumi_batchml.check.settings import Waiver


@dataclass
class Report:
    """`findings` are those that count."""

    findings: list[Finding]
    verdicts: list[Verdict]
    counts: dict[str, int]
    """Of files, skipped files and objects."""
    waived: list[tuple[Finding, str]] = field(default_factory=list)
    """Each with its reason."""
    baselined: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    doubts: set[str] = field(default_factory=set)
    """Why gangs are undecided that have no finding to say so."""
    is_empty: bool = False
    """Whether there was nothing to judge."""

    @property
    def remarks(self) -> list[str]:
        return [*self.notes, *sorted(self.doubts)]

    @property
    def severities(self) -> Counter[Severity]:
        return Counter(finding.severity for finding in self.findings)

    def waive(self, waivers: Sequence["Waiver"], are_its_own: bool = True) -> None:
        """Those of a folder above may be meant for other files."""
        by_object: dict[str, list[Waiver]] = {}
        for waiver in waivers:
            by_object.setdefault(waiver.object, []).append(waiver)
        kept, used = [], set()
        for finding in self.findings:
            covering = [w for w in by_object.get(finding.fault.object, ()) if w.covers(finding)]
            used.update(covering)
            if covering:
                self.waived.append((finding, covering[0].reason))
            else:
                kept.append(finding)
        self.findings = kept
        self.notes += [
            f"the waiver of {waiver.rule} for {waiver.object} matches no finding"
            for waiver in waivers
            if are_its_own and waiver not in used
        ]

    def apply_baseline(self, baseline: Baseline) -> None:
        self.findings, self.baselined = split_by(baseline, self.findings)
        if gone := baseline.total() - len(self.baselined):
            self.notes.append(f"{gone} of the baseline's findings are gone; write it again")

    def exit_status(self, strict: bool) -> int:
        if any(finding.rule == FILE_READABLE for finding in errors_in(self.findings)):
            return 2
        severities = self.severities
        is_doubtful = severities[WARNING] or not self.counts["objects"]
        return int(bool(severities[ERROR] or (strict and is_doubtful)))


def check(
    inputs: Inputs,
    complete: Complete = Complete.NOTHING,
    gang_pools: Collection[str] = (),
    rules: Sequence[Rule] = RULES,
) -> Report:
    """With all of the input taken for one cluster."""
    failures = {
        **dict.fromkeys(inputs.problems, UnreadFileError),
        **dict.fromkeys(inputs.templates, UnreadTemplateError),
    }
    unread = [header_of(failure.document) for failure in failures]
    entries = map(with_unknowns, inputs.entries)
    snapshot = Snapshot(entries, still_complete(complete, unread), gang_pools)
    unreadable = snapshot.inventory.unreadable
    unreadable.update({job: unless_unfilled(job, why) for job, why in inputs.refused.items()})
    files = {_as_entry(one): error(Lines(one.problem)) for one, error in failures.items()}
    unreadable.update(files)
    run = Run(snapshot, rules)
    patched = {place for place, is_aimed_at in inputs.overlaid.items() if is_aimed_at}
    findings = in_order(_unless_patched(one, patched) for one in run.findings())
    unread += [entry for entry in unreadable if entry not in files]
    verdicts, doubts = verdicts_on(snapshot, run, unread, inputs.overlaid)
    is_empty = not (findings or _holds_subjects(snapshot))
    notes = notes_on(inputs, gang_pools, is_empty)
    return Report(findings, verdicts, inputs.counts, notes=notes, doubts=doubts, is_empty=is_empty)


def softened(error: Finding, condition: str) -> Finding:
    problem = around("", error.fault.problem, f". That is an error {condition}")
    return replace(error, severity=WARNING, fault=replace(error.fault, problem=problem))


def _unless_patched(finding: Finding, patched: Collection[Place | None]) -> Finding:
    objects = filter(None, (finding.fault.entry, *finding.fault.others))
    if patched and finding.severity is ERROR and any(one.place in patched for one in objects):
        return softened(finding, "unless a kustomize patch mends it")
    return finding


def notes_on(inputs: Inputs, gang_pools: Iterable[str], is_empty: bool) -> list[str]:
    notes = []
    if is_empty:
        has_any = inputs.counts["objects"]
        held = "no job, gang pool, queue or scheduler" if has_any else "no Kubernetes object"
        notes.append(f"nothing was checked: the input holds {held}")
    pools = {entry.name for entry in inputs.entries if entry.kind in POOL_KINDS}
    absent = (name for name in gang_pools if name not in pools)
    return notes + [
        f"{one} is configured as a gang pool, but is not in the input" for one in absent
    ]


def _as_entry(failure: FileError) -> Entry:
    file = {"kind": "File", "metadata": {"name": PurePath(failure.file).name}}
    return Entry(file, FixedPlace(failure.file, failure.line or 1))


def _holds_subjects(snapshot: Snapshot) -> bool:
    things = [snapshot.gangs, snapshot.runtimes, snapshot.gang_pools, snapshot.controllers]
    settings = sum(
        bool(s.config_entry or (not is_unknown(s.queues) and s.queues)) for s in snapshot.setups
    )
    domains = tuple(one.judged_domain for one in own_kinds() if one.judged_domain)
    others = [entry for entry in snapshot.inventory.entries if entry.kind[0].endswith(domains)]
    return any([*things, settings, others])


def in_order(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=_order)


def _order(finding: Finding) -> tuple[str, int, str, str, str]:
    fault = finding.fault
    return finding.file or "", finding.line or 0, fault.object, finding.rule, fault.problem
