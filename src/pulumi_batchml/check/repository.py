"""Checking files that may describe several clusters, or none."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from pulumi_batchml.check.analysis.snapshot import Complete
from pulumi_batchml.check.belonging import Layout
from pulumi_batchml.check.inputs import Inputs, file_of
from pulumi_batchml.check.report import CANNOT_FIT, Report, Verdict, check, in_order, notes_on
from pulumi_batchml.check.rules.finding import ERROR, UNDECIDED, WARNING, Finding, errors_in
from pulumi_batchml.check.rules.objects import defined_twice
from pulumi_batchml.messages import around

_IF_TOGETHER = ". That is an error if these files describe one cluster, as .batchml.yaml can say"


def check_loose(inputs: Inputs, gang_pools: Collection[str]) -> Report:
    """An error stands only if the objects that surely belong together give it by themselves."""
    layout = Layout(inputs.entries, inputs.given)
    parts = []
    for context, files in layout.by_what_they_meet().items():
        entries = layout.objects(context, files)
        part = check(replace(inputs, entries=entries), gang_pools=gang_pools)
        part.verdicts = [one for one in part.verdicts if file_of(one.fit.entry) in files]
        part.findings = [
            one
            for one in part.findings
            if _concerns(one, files) or (one.rule == defined_twice.id and part.verdicts)
        ]
        faulty = {file for error in errors_in(part.findings) for file in _files(error)} & files
        groups = layout.by_what_is_sure(files if faulty else ())
        if groups and list(groups) != [context]:
            alone = [
                check(Inputs(layout.objects(sure, own)), gang_pools=gang_pools)
                for sure, own in groups.items()
                if own & faulty
            ]
            _keep_sure_errors(part, alone)
        parts.append(part)
    return merged(parts or [check(inputs, Complete.NOTHING, gang_pools)], inputs, gang_pools)


def merged(parts: Sequence[Report], inputs: Inputs, gang_pools: Collection[str]) -> Report:
    if len(parts) == 1:
        return replace(parts[0], counts=inputs.counts)
    found: dict[tuple[object, ...], Finding] = {}
    for part in parts:
        for finding in part.findings:
            key = (*_subject(finding), finding.line, finding.fault.problem)
            found[key] = found[key].joined(finding) if key in found else finding
    verdicts = [verdict for part in parts for verdict in part.verdicts]
    is_empty = all(part.is_empty for part in parts)
    notes = notes_on(inputs, gang_pools, is_empty)
    return Report(in_order(found.values()), verdicts, inputs.counts, notes=notes, is_empty=is_empty)


def _concerns(finding: Finding, files: set[str]) -> bool:
    return _is_of_no_object(finding) or not files.isdisjoint(_files(finding))


def _is_of_no_object(finding: Finding) -> bool:
    return finding.fault.entry is None or finding.fault.entry.kind == ("", "File")


def _files(finding: Finding) -> Iterator[str]:
    return map(file_of, filter(None, (finding.fault.entry, *finding.fault.others)))


def _subject(finding: Finding) -> tuple[object, ...]:
    return finding.rule, finding.fault.object, finding.fault.namespace, finding.file


def _keep_sure_errors(whole: Report, alone: Iterable[Report]) -> None:
    sure: dict[tuple[object, ...], list[Finding]] = {}
    stopped = set()
    for part in alone:
        for error in errors_in(part.findings):
            sure.setdefault(_subject(error), []).append(error)
        stopped |= {_job(verdict) for verdict in part.verdicts if verdict.answer == CANNOT_FIT}
    said = {finding.fault.problem for finding in whole.findings}

    def judged(finding: Finding) -> Finding:
        if finding.severity is not ERROR or _is_of_no_object(finding):
            return finding
        same = sure.get(_subject(finding), ())
        if any(one.fault.problem == finding.fault.problem for one in same):
            return finding
        # Objects from elsewhere may have changed only its words.
        if reworded := next((one for one in same if one.fault.problem not in said), None):
            return reworded
        problem = around("", finding.fault.problem, _IF_TOGETHER)
        return replace(finding, severity=WARNING, fault=replace(finding.fault, problem=problem))

    whole.findings = [judged(finding) for finding in whole.findings]
    whole.verdicts = [
        replace(one, answer=UNDECIDED.value)
        if one.answer == CANNOT_FIT and _job(one) not in stopped
        else one
        for one in whole.verdicts
    ]


def _job(verdict: Verdict) -> tuple[object, ...]:
    entry = verdict.fit.entry
    return entry.reference, entry.namespace, file_of(entry)
