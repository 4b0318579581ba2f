"""A report as SARIF 2.1.0, for code scanning."""

import json
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pulumi_batchml.check.baseline import fingerprint
from pulumi_batchml.check.report import Report
from pulumi_batchml.check.rules.finding import ERROR, UNDECIDED, WARNING, Finding
from pulumi_batchml.check.rules.registry import BY_ID

_LEVELS = {ERROR: "error", WARNING: "warning", UNDECIDED: "note"}


def as_sarif(report: Report) -> str:
    suppressed = [*report.waived, *((finding, "In the baseline.") for finding in report.baselined)]
    results = [_result(finding) for finding in report.findings] + [
        _result(finding) | {"suppressions": [{"kind": "external", "justification": reason}]}
        for finding, reason in suppressed
    ]
    rules = [
        {
            "id": rule.id,
            "shortDescription": {"text": f"{rule.reason.split('. ')[0].removesuffix('.')}."},
            "fullDescription": {"text": rule.reason},
            "help": {"text": f"Fix: {rule.fix} Holds for {', '.join(rule.holds_for)}."},
            "defaultConfiguration": {"level": _LEVELS[rule.severity]},
        }
        for rule in BY_ID.values()
    ]
    notes = [{"level": "note", "message": {"text": note}} for note in report.remarks]
    invocation = {
        "executionSuccessful": report.exit_status(strict=False) != 2,
        "toolExecutionNotifications": notes,
    }
    driver = {"name": "batchml", "version": metadata.version("pulumi-batchml"), "rules": rules}
    run = {"tool": {"driver": driver}, "invocations": [invocation], "results": results}
    return json.dumps({"version": "2.1.0", "runs": [run]}) + "\n"


def _result(finding: Finding) -> dict[str, Any]:
    fault = finding.fault
    others = [_location(one.reference, file, line) for one, file, line in finding.others_at()]
    return {
        "ruleId": finding.rule,
        "level": _LEVELS[finding.severity],
        "message": {"text": f"{fault.object} {fault.problem}. Fix: {fault.fix}"},
        "locations": [_location(fault.object, finding.file, finding.line)],
        "relatedLocations": [one | {"id": number} for number, one in enumerate(others)],
        "partialFingerprints": {"batchml/v1": "|".join(fingerprint(finding))},
    }


def _location(name: str, file: str | None, line: int | None) -> dict[str, Any]:
    location: dict[str, Any] = {"logicalLocations": [{"name": name, "kind": "resource"}]}
    if file:
        location["physicalLocation"] = {
            "artifactLocation": {"uri": _uri(Path(file))},
            "region": {"startLine": line or 1},
        }
    return location


def _uri(file: Path) -> str:
    """Relative where it can be, since code scanning matches paths from the repository's root."""
    if file.is_absolute() and not file.is_relative_to(Path.cwd()):
        return file.as_uri()
    relative = file.relative_to(Path.cwd()) if file.is_absolute() else file
    return quote(relative.as_posix(), errors="surrogateescape")
