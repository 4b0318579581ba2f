"""A diagnosis as text, and as JSON."""

import json
from collections.abc import Sequence
from dataclasses import asdict

from pulumi_batchml.commands.why.answer import Cause, JobAhead
from pulumi_batchml.commands.why.diagnose import Diagnosis
from pulumi_batchml.commands.why.reader import EVERYWHERE, Refusal
from pulumi_batchml.core.kube.objects import name_of, reference
from pulumi_batchml.messages import Lines

_MOST_LINES = 6
_LONGEST_LINE = 600


def as_json(found: Diagnosis) -> str:
    answer = found.answer
    fields = {
        "object": reference(found.job),
        "apiVersion": found.job["apiVersion"],
        "namespace": found.job["metadata"]["namespace"],
        "cause": answer.cause,
        "state": answer.cause.state,
        "certain": answer.is_certain,
        "summary": answer.summary,
        "fix": answer.fix,
        "rule": answer.rule,
        "behind": [
            {"object": one.object, "namespace": one.namespace, "holds": one.holds}
            for one in answer.behind
        ],
        "evidence": list(answer.evidence),
        "notAllowed": list(map(asdict, found.refusals)),
    }
    return json.dumps(fields, indent=2)


def as_text(found: Diagnosis) -> Lines:
    answer, namespace = found.answer, found.job["metadata"]["namespace"]
    doubt = "" if answer.is_certain or answer.cause is Cause.UNKNOWN else "probably "
    lines = [answer.summary]
    lines += _some("behind", [_job_ahead(one, namespace) for one in answer.behind])
    lines += _some("seen", answer.evidence)
    if answer.rule:
        lines.append(f"rule: batchml explain {answer.rule}")
    if answer.fix:
        lines.append(f"fix: {answer.fix}")
    if found.refusals:
        lines.append(f"not allowed to: {', '.join(map(_refusal, found.refusals))}")
    head = f"{found.job['kind']} {namespace}/{name_of(found.job)}: {doubt}{answer.cause}"
    return Lines(head, *(f"  {_brief(line)}" for line in lines))


def _some(title: str, items: Sequence[str]) -> list[str]:
    more = [f"and {len(items) - _MOST_LINES} more"] if len(items) > _MOST_LINES else []
    return [f"{title}: {item}" for item in (*items[:_MOST_LINES], *more)]


def _job_ahead(one: JobAhead, namespace: str) -> str:
    where = f" in {one.namespace}" if one.namespace != namespace else ""
    return f"{one.object}{where}, which {f'holds {one.holds}' if one.holds else 'also waits'}"


def _refusal(one: Refusal) -> str:
    scope = "all namespaces" if one.namespace == EVERYWHERE else one.namespace
    return f"{one.verb} {one.resource}" + (f" in {scope}" if scope else "")


def _brief(line: str) -> str:
    """An event, or a container's last message, may run to many lines."""
    line = " ".join(line.split())
    return line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}..."
