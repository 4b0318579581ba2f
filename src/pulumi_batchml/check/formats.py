"""A report for people, for programs and for GitHub."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from pulumi_batchml.check.report import Report
from pulumi_batchml.check.rules.finding import ERROR, UNDECIDED, WARNING, Finding
from pulumi_batchml.check.verdicts import CANNOT_FIT, FITS
from pulumi_batchml.messages import Lines, around, shown

_SHOWN_UNDECIDED = 3
_GITHUB_LEVELS = {ERROR: "error", WARNING: "warning", UNDECIDED: "notice"}


def as_text(report: Report) -> str:
    """Of many findings that are undecided for one reason, only the first few are shown."""
    lines: list[str] = []
    alike = Counter[tuple[str, str]]()
    for finding in report.findings:
        key = (finding.rule, finding.fault.fix)
        alike[key] += finding.severity is UNDECIDED
        if finding.severity is not UNDECIDED or alike[key] <= _SHOWN_UNDECIDED:
            lines.append(_paragraph(finding))
    lines += [
        f"and {count - _SHOWN_UNDECIDED:,} more undecided [{rule}]; --format json lists all"
        for (rule, _), count in alike.items()
        if count > _SHOWN_UNDECIDED
    ]
    return shown(Lines(*lines, *summary(report))) + "\n"


def as_json(report: Report) -> str:
    severities = report.severities
    document = {
        "findings": [_fields(finding) for finding in report.findings],
        "waived": [_fields(finding) | {"reason": reason} for finding, reason in report.waived],
        "baselined": [_fields(finding) for finding in report.baselined],
        "gangs": [
            {
                "object": verdict.fit.gang.reference,
                "namespace": verdict.fit.gang.namespace,
                "fit": verdict.answer,
                "nodes": verdict.nodes,
            }
            | ({} if verdict.members is None else {"members": verdict.members})
            | ({"cluster": verdict.cluster} if verdict.cluster else {})
            for verdict in report.verdicts
        ],
        "summary": report.counts | {s.value: severities[s] for s in (ERROR, WARNING, UNDECIDED)},
        "notes": report.remarks,
    }
    return json.dumps(document) + "\n"


def as_github(report: Report) -> str:
    """Workflow commands, which GitHub shows beside the lines of a pull request."""
    lines = []
    for finding in report.findings:
        fault = finding.fault
        properties = {
            "file": finding.file,
            "line": finding.line,
            "title": f"{finding.rule}: {fault.object}",
        }
        listed = ",".join(
            f"{key}={_escaped(str(value)).replace(':', '%3A').replace(',', '%2C')}"
            for key, value in properties.items()
            if value
        )
        problem = around(f"{fault.object} ", fault.problem)
        message = _escaped(Lines(problem, f"fix: {fault.fix}", *_company(finding)))
        lines.append(f"::{_GITHUB_LEVELS[finding.severity]} {listed}::{message}")
    return "\n".join([*lines, *map(shown, summary(report))]) + "\n"


def summary(report: Report) -> Iterator[str]:
    for verdict in (verdict for verdict in report.verdicts if verdict.members):
        gang, members = verdict.fit.gang, ", ".join(verdict.members or ())
        yield f"{gang.kind} {gang.namespace}/{gang.name} can run on {members}"
    yield from (f"note: {note}" for note in report.remarks)
    counts, severities = report.counts, report.severities
    read = f"{_count(counts['objects'], 'object')} in {_count(counts['files'], 'file')}"
    if counts["skipped"]:
        read += f" ({_count(counts['skipped'], 'other file')} skipped)"
    found = [
        _count(severities[ERROR], "error"),
        _count(severities[WARNING], "warning"),
        f"{severities[UNDECIDED]:,} undecided",
        *([f"{len(report.waived):,} waived"] if report.waived else []),
        *([f"{len(report.baselined):,} in the baseline"] if report.baselined else []),
    ]
    yield f"{read}: {', '.join(found)}"
    if report.verdicts:
        answers = Counter(verdict.answer for verdict in report.verdicts)
        yield (
            f"{_count(len(report.verdicts), 'gang')}: {answers[FITS]:,} can fit, "
            f"{answers[CANNOT_FIT]:,} cannot, {answers[UNDECIDED]:,} undecided"
        )


def _paragraph(finding: Finding) -> str:
    return Lines(finding, *(f"  {line}" for line in _company(finding)))


def _company(finding: Finding) -> Iterator[str]:
    named = (
        f"{one.reference} ({file}{f':{line}' if line else ''})" if file else one.reference
        for one, file, line in finding.others_at()
    )
    if others := ", ".join(dict.fromkeys(named)):
        yield f"with: {others}"
    if finding.clusters:
        yield f"in: {', '.join(finding.clusters)}"


def _fields(finding: Finding) -> dict[str, Any]:
    fault = finding.fault
    return {
        "rule": finding.rule,
        "severity": finding.severity.value,
        "object": fault.object,
        "namespace": fault.namespace,
        "related": fault.related,
        "relatedPlaces": [
            {"object": one.reference, "namespace": one.namespace, "file": file, "line": line}
            for one, file, line in finding.others_at()
        ],
        "file": finding.file,
        "line": finding.line,
        "problem": fault.problem,
        "fix": fault.fix,
    } | ({"clusters": finding.clusters} if finding.clusters else {})


def _escaped(text: str) -> str:
    return shown(text).replace("%", "%25").replace("\n", "%0A")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
