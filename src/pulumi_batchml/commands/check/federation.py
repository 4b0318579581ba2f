"""Checking files against a federation: each job on the members, then on the control plane."""

from collections.abc import Sequence
from dataclasses import replace

from pulumi_batchml.check import report as reports
from pulumi_batchml.check.analysis.snapshot import Complete, planned_entries
from pulumi_batchml.check.report import Report
from pulumi_batchml.check.rules.finding import Finding, errors_in
from pulumi_batchml.check.rules.registry import RULES, TOPICS
from pulumi_batchml.check.verdicts import CANNOT_FIT, FITS, Verdict
from pulumi_batchml.commands.check.stack import read_jobs
from pulumi_batchml.commands.prepare.federated import FederatedView, not_carried
from pulumi_batchml.commands.prepare.members import fleet_of
from pulumi_batchml.commands.prepare.refusal import outcome
from pulumi_batchml.commands.prepare.team import Option
from pulumi_batchml.core.federation import control_plane
from pulumi_batchml.core.jobs.kinds import is_preparable, kind_of
from pulumi_batchml.core.jobs.readers import GANG_KINDS
from pulumi_batchml.core.kube.inventory import Entry, FixedPlace
from pulumi_batchml.errors import InputError, suggest
from pulumi_batchml.spec.parse import FEDERATION_KEY, explained
from pulumi_batchml.spec.stack_file import FederationStack


def check_federation(
    stack: FederationStack, paths: Sequence[str], team: str | None, exclude: Sequence[str]
) -> Report:
    """Jobs are prepared for `team`, or for each team that lists them. Others count as they are."""
    fleet = fleet_of(stack)
    inputs, owners_of = read_jobs(stack, paths, team, exclude)
    views = {name: FederatedView(fleet.describe(name)) for name in stack.spec.teams}
    entries, findings, verdicts = [], [], []
    for entry in inputs.entries:
        if entry.kind not in GANG_KINDS and not is_preparable(entry.value):
            entries.append(entry)
            continue
        try:
            answers = _answers(entry, owners_of(entry), views)
        except InputError as error:
            inputs.refused[entry] = error
            continue
        for best, found in answers:
            entries.append(Entry(best.job, entry.place))
            findings += [_at(entry, finding) for finding in found]
            verdicts.append(Verdict(best.fit, FITS if best.fits else CANNOT_FIT, best.members))
    with explained(FEDERATION_KEY):
        plan = control_plane().render(fleet, stack.folder)
    for part in (part for part in plan.parts if not control_plane().is_on_member(part)):
        entries += planned_entries(part.items(), FixedPlace(str(stack.path), stack.line(())))
    inputs.entries, inputs.files = entries, inputs.files + 1
    own = (*TOPICS[control_plane().rule_topic], *TOPICS["Input"])
    report = reports.check(inputs, Complete.NOTHING, rules=[rule for rule in RULES if rule in own])
    report.findings, report.verdicts = reports.in_order([*report.findings, *findings]), verdicts
    return report


def _answers(
    entry: Entry, owners: Sequence[str], views: dict[str, FederatedView]
) -> list[tuple[Option, list[Finding]]]:
    if (kind := kind_of(entry.value)) is None:
        raise InputError(not_carried(entry.kind[1]))
    if owners:
        return [outcome(views[owner], entry.value, kind) for owner in owners]
    if entry.namespace not in views:
        fix = suggest(entry.namespace, views) if entry.namespace else "name its team with --team"
        raise InputError(f"it is in no team's namespace\n  fix: {fix}")
    option = views[entry.namespace].judge(entry.value, kind)
    return [(option, option.findings if option.fits else errors_in(option.findings))]


def _at(entry: Entry, finding: Finding) -> Finding:
    if entry.place is None:
        return finding
    return replace(finding, file=entry.place.file, line=entry.place.line(finding.fault.path))
