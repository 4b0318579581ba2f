"""The findings that a repository already had, so that only new ones fail it."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from pulumi_batchml.check.rules.finding import ERROR, UNDECIDED, WARNING, Finding
from pulumi_batchml.check.rules.objects import FILE_READABLE
from pulumi_batchml.core.kube.source import FileError, read_source
from pulumi_batchml.errors import InputError

FORMAT = 1

# No file, line or wording, so that neither an edit nor an upgrade revives a finding.
_FIELDS = ("rule", "severity", "object", "namespace")

Baseline = Counter[tuple[str, ...]]


def fingerprint(finding: Finding) -> tuple[str, ...]:
    return finding.rule, finding.severity.value, finding.fault.object, finding.fault.namespace or ""


def write_baseline(path: Path, findings: Iterable[Finding]) -> int:
    kept = sorted(
        fingerprint(f) for f in findings if f.severity is not UNDECIDED and f.rule != FILE_READABLE
    )
    lines = ",".join(f"\n  {json.dumps(dict(zip(_FIELDS, one, strict=True)))}" for one in kept)
    if path.is_file() and path.stat().st_size:
        read_baseline(path)  # Or a slip of the hand would overwrite a manifest.
    try:
        path.write_text(f'{{"format": {FORMAT}, "findings": [{lines}\n]}}\n', encoding="utf-8")
    except OSError as error:
        raise FileError(str(path), None, f"cannot write it: {error.strerror}") from None
    return len(kept)


def read_baseline(path: Path) -> Baseline:
    text = read_source(path).text
    try:
        data = json.loads(text)
        if data["format"] > FORMAT:
            raise InputError(
                f"{path}: has format {data['format']}, and this version reads up to {FORMAT}\n"
                "  fix: upgrade pulumi-batchml"
            )
        return Counter(tuple(str(one[key]) for key in _FIELDS) for one in data["findings"])
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError(
            f"{path}: is not a baseline\n  fix: name another file, or remove it and write it again"
        ) from None


def split_by(
    baseline: Baseline, findings: Sequence[Finding]
) -> tuple[list[Finding], list[Finding]]:
    """The new findings, and the old. Each line of the baseline stands for one."""
    left = baseline.copy()
    new: list[Finding] = []
    old: list[Finding] = []
    for finding in findings:
        key = fingerprint(finding)
        if finding.severity is WARNING and not left[key]:  # What was an error is no news as less.
            key = fingerprint(replace(finding, severity=ERROR))
        if is_old := finding.rule != FILE_READABLE and left[key] > 0:
            left[key] -= 1
        (old if is_old else new).append(finding)
    return new, old
