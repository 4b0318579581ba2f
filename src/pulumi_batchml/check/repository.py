"""Checking files that may describe several clusters, or none."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from pulumi_batchml.check.belonging import Context, Layout, grouped
from pulumi_batchml.check.inputs import Inputs, file_of
from pulumi_batchml.check.report import Report, check, in_order, notes_on, softened
from pulumi_batchml.check.rules.finding import ERROR, UNDECIDED, Finding, errors_in
from pulumi_batchml.check.rules.objects import defined_twice
from pulumi_batchml.check.verdicts import CANNOT_FIT, FITS, Verdict

_IF_TOGETHER = "if these files describe one cluster, as .batchml.yaml can say"
_FITS_IF_TOGETHER = (
    "some gangs are undecided because their pools or queues may be meant for another cluster; "
    "name the clusters in .batchml.yaml"
)


def check_loose(inputs: Inputs, gang_pools: Collection[str]) -> Report:
    """An error or a fit stands only on objects that surely belong together."""
    layout = Layout(inputs.entries, inputs.given)

    def run(context: Context, files: Sequence[str]) -> Report:
        return check(replace(inputs, entries=layout.objects(context, files)), gang_pools=gang_pools)

    parts = []
    for context, files in layout.by_what_they_meet().items():
        part = _about(set(files), run(context, files))
        if faulty := {file for error in errors_in(part.findings) for file in _files(error)}:
            groups = grouped(layout.sure_of, files)
            if list(groups) != [context]:
                touched = (pair for pair in groups.items() if not faulty.isdisjoint(pair[1]))
                _keep_sure_errors(part, [run(*pair) for pair in touched])
        if len(inputs.given) > 1:
            _keep_sure_fits(part, layout)
        parts.append(part)
    return merged(parts or [run(frozenset(), ())], inputs, gang_pools)


def merged(parts: Sequence[Report], inputs: Inputs, gang_pools: Collection[str]) -> Report:
    found: dict[tuple[object, ...], Finding] = {}
    for part in parts:
        for finding in part.findings:
            key = (*_subject(finding), finding.line, finding.fault.problem)
            found[key] = found[key].joined(finding) if key in found else finding
    is_empty = all(part.is_empty for part in parts)
    return Report(
        in_order(found.values()),
        [verdict for part in parts for verdict in part.verdicts],
        inputs.counts,
        notes=notes_on(inputs, gang_pools, is_empty),
        doubts={doubt for part in parts for doubt in part.doubts},
        is_empty=is_empty,
    )


def _about(files: set[str], report: Report) -> Report:
    """The other files' objects are judged where they are at home."""
    report.verdicts = [one for one in report.verdicts if file_of(one.fit.entry) in files]
    report.findings = [
        one
        for one in report.findings
        if _is_of_no_object(one)
        or not files.isdisjoint(_files(one))
        or (one.rule == defined_twice.id and report.verdicts)
    ]
    return report


def _keep_sure_errors(whole: Report, alone: Sequence[Report]) -> None:
    sure = grouped(_subject, (error for part in alone for error in errors_in(part.findings)))
    said = {finding.fault.problem for finding in whole.findings}

    def judged(finding: Finding) -> Finding:
        if finding.severity is not ERROR or _is_of_no_object(finding):
            return finding
        same = sure.get(_subject(finding), ())
        if any(one.fault.problem == finding.fault.problem for one in same):
            return finding
        # Objects from elsewhere may have changed only its words.
        reworded = (one for one in same if one.fault.problem not in said)
        return next(reworded, None) or softened(finding, _IF_TOGETHER)

    whole.findings = [judged(finding) for finding in whole.findings]
    stopped = {_job(one) for part in alone for one in part.verdicts if one.answer == CANNOT_FIT}
    whole.verdicts = [
        _undecided(one) if one.answer == CANNOT_FIT and _job(one) not in stopped else one
        for one in whole.verdicts
    ]


def _keep_sure_fits(report: Report, layout: Layout) -> None:
    for number, verdict in enumerate(report.verdicts):
        if verdict.answer == FITS:
            file = file_of(verdict.fit.entry)
            if not all(layout.is_sure(entry, file) for entry in verdict.grounds):
                report.verdicts[number] = _undecided(verdict)
                report.doubts.add(_FITS_IF_TOGETHER)


def _undecided(verdict: Verdict) -> Verdict:
    return replace(verdict, answer=UNDECIDED.value)


def _is_of_no_object(finding: Finding) -> bool:
    return finding.fault.entry is None or finding.fault.entry.kind == ("", "File")


def _files(finding: Finding) -> Iterator[str]:
    return map(file_of, filter(None, (finding.fault.entry, *finding.fault.others)))


def _subject(finding: Finding) -> tuple[object, ...]:
    return finding.rule, finding.fault.object, finding.fault.namespace, finding.file


def _job(verdict: Verdict) -> tuple[object, ...]:
    entry = verdict.fit.entry
    return entry.reference, entry.namespace, file_of(entry)
