"""Running the rules over some input, and what came of it."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import TYPE_CHECKING

from pulumi_batchml.check.analysis.fit import GangFit
from pulumi_batchml.check.analysis.integration_kinds import own_kinds
from pulumi_batchml.check.analysis.pool_versions import POOL_KINDS
from pulumi_batchml.check.analysis.snapshot import Complete, Snapshot
from pulumi_batchml.check.baseline import Baseline, split_by
from pulumi_batchml.check.inputs import Inputs
from pulumi_batchml.check.placeholders import unless_unfilled, with_unknowns
from pulumi_batchml.check.rules.engine import Run
from pulumi_batchml.check.rules.finding import (
    ERROR,
    UNDECIDED,
    WARNING,
    Finding,
    Severity,
    errors_in,
)
from pulumi_batchml.check.rules.objects import FILE_READABLE, UnreadFileError, UnreadTemplateError
from pulumi_batchml.check.rules.registry import RULES
from pulumi_batchml.check.rules.rule import Rule
from pulumi_batchml.check.unread import could_change, header_of, still_complete
from pulumi_batchml.core.kube.inventory import Entry, FixedPlace
from pulumi_batchml.core.kube.source import FileError
from pulumi_batchml.core.kube.unknown import attempt, is_unknown
from pulumi_batchml.messages import Lines

if TYPE_CHECKING:
    from pulumi_batchml.check.settings import Waiver

FITS, CANNOT_FIT = "fits", "cannot fit"


@dataclass(frozen=True)
class Verdict:
    """Whether one gang fits its pools and quotas."""

    fit: GangFit
    answer: str
    members: Sequence[str] | None = None
    """In a federation, those that can run it, the chosen one first."""
    cluster: str | None = None
    """Where the settings name clusters."""

    @property
    def nodes(self) -> Mapping[str, int] | None:
        """By pool, where that is known."""
        nodes = attempt(lambda: self.fit.nodes) if self.answer != UNDECIDED else None
        return None if is_unknown(nodes) else nodes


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
    is_empty: bool = False
    """Whether there was nothing to judge."""

    @property
    def severities(self) -> Counter[Severity]:
        return Counter(finding.severity for finding in self.findings)

    def waive(self, waivers: Sequence["Waiver"]) -> None:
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
            if waiver not in used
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
    findings = in_order(run.findings())
    unread += [*inputs.patches, *(entry for entry in unreadable if entry not in files)]
    verdicts = [Verdict(one, _answer(one, run, unread, snapshot)) for one in snapshot.fits]
    is_empty = not (findings or _holds_subjects(snapshot))
    notes = notes_on(inputs, gang_pools, is_empty)
    return Report(findings, verdicts, inputs.counts, notes=notes, is_empty=is_empty)


def notes_on(inputs: Inputs, gang_pools: Iterable[str], is_empty: bool) -> list[str]:
    notes = []
    if is_empty:
        has_any = inputs.counts["objects"]
        held = "no job, gang pool, queue or scheduler" if has_any else "no Kubernetes object"
        notes.append(f"nothing was checked: the input holds {held}")
    if inputs.patches:
        notes.append("kustomize patches were not applied; name their overlays in .batchml.yaml")
    pools = {entry.name for entry in inputs.entries if entry.kind in POOL_KINDS}
    absent = (name for name in gang_pools if name not in pools)
    return notes + [
        f"{one} is configured as a gang pool, but is not in the input" for one in absent
    ]


def _as_entry(failure: FileError) -> Entry:
    file = {"kind": "File", "metadata": {"name": PurePath(failure.file).name}}
    return Entry(file, FixedPlace(failure.file, failure.line or 1))


def _answer(fit: GangFit, run: Run, unread: Sequence[Entry | None], snapshot: Snapshot) -> str:
    if run.stopped.get(fit.entry):
        return CANNOT_FIT
    is_in_doubt = fit.entry in run.stopped or None in run.stopped
    if is_in_doubt or any(could_change(one, fit, snapshot) for one in unread):
        return UNDECIDED.value
    return FITS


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
