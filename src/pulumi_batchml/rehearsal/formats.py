"""A report as text, and as JSON."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from pulumi_batchml.messages import Lines, shown
from pulumi_batchml.rehearsal.report import (
    Event,
    JobResult,
    LogLine,
    Report,
    Span,
    counted,
)

Table = list[tuple[str, ...]]
"""Its first row is its head."""


def as_text(report: Report) -> str:
    blocks = [_aligned(job_table(report)), _aligned(pool_table(report))]
    if report.notes:
        notes = (f"  {note.subject}: {note.text}" for note in report.notes)
        blocks.append(Lines("Changed or not rehearsed:", *notes))
    return "\n\n".join(map(shown, [*blocks, conclusion(report)])) + "\n"


def conclusion(report: Report) -> Lines:
    return Lines(verdict(report), *(f"  {problem}" for problem in report.problems))


def event_line(event: Event) -> str:
    if isinstance(event, LogLine):
        return f"{event.pod} | {event.text.expandtabs()}"
    return f"  {event.at:6.1f} s  {'injected: ' * event.is_injected}{event.text}"


def verdict(report: Report) -> str:
    if report.is_broken:
        return "The promise was broken."
    if not report.is_kept:
        return f"No promise was broken, but {counted(len(report.problems), 'job')} failed."
    ran = counted(len(report.jobs), "job")
    evicted = "with no eviction"
    if borrowers := sum(bool(job.evictions) for job in report.jobs):
        evicted = f"and {counted(borrowers, 'preemptible job')} gave way and ran again"
    return f"The promise was kept: {ran} started, on no more nodes than needed, {evicted}."


def job_table(report: Report) -> Table:
    rows = [
        (
            job.id,
            "-" if job.wait is None else f"{job.wait:.1f} s",
            _by_pool(job.nodes_needed),
            _by_pool(job.nodes_bought),
            _outcome(job),
        )
        for job in report.jobs
    ]
    return [("Job", "Wait", "Nodes needed", "Nodes bought", "Outcome"), *rows]


def pool_table(report: Report) -> Table:
    rows = [(p.name, *map(str, (p.needed, p.peak, p.bought, p.unused))) for p in report.pools]
    return [("Pool", "Needed at once", "Peak", "Bought", "Unused"), *rows]


def as_json(report: Report, stack: str) -> str:
    scenario = report.scenario
    document = {
        "stack": stack,
        "verdict": "kept" if report.is_kept else "broken" if report.is_broken else "command-failed",
        "scenario": {
            "warmNodes": scenario.warm_nodes,
            "ec2Capacity": scenario.ec2_capacity,
            "loseNode": scenario.lose_node,
            "crashRank": scenario.crash_rank,
            "failPull": scenario.fail_pull,
            "execute": scenario.execute,
            "restartScheduler": scenario.restart_scheduler,
            "oneAtATime": scenario.one_at_a_time,
            "runForSeconds": scenario.run_for,
            "timeoutSeconds": scenario.timeout,
        },
        "jobs": [
            {
                "id": job.id,
                "object": f"{job.kind}/{job.name}",
                "team": job.team,
                "queue": job.queue,
                "file": job.file,
                "line": job.line,
                "preemptible": job.is_preemptible,
                "evictions": job.evictions,
                "restarts": [
                    {"fault": one.fault, "start": _seconds(one.start), "end": _seconds(one.end)}
                    for one in job.restarts
                ],
                "failedPull": job.failed_pull
                and {
                    "heldSeconds": _seconds(job.failed_pull.held_for),
                    "cause": job.failed_pull.cause,
                },
                "outcome": job.outcome,
                "problem": job.problem,
                "waitSeconds": _seconds(job.wait),
                "nodesNeeded": job.nodes_needed,
                "nodesUsed": job.nodes_used,
                "nodesBought": job.nodes_bought,
                "states": _spans("state", job.states),
            }
            for job in report.jobs
        ],
        "pools": [
            {
                "name": pool.name,
                "needed": pool.needed,
                "peak": pool.peak,
                "bought": pool.bought,
                "unused": pool.unused,
                "problem": pool.problem,
            }
            for pool in report.pools
        ],
        "nodes": [
            {
                "name": node.name,
                "pool": node.pool,
                "instanceType": node.instance_type,
                "warm": node.is_warm,
                "lost": node.is_lost,
                "start": _seconds(node.launched),
                "joined": _seconds(node.joined),
                "end": _seconds(node.until),
                "jobs": _spans("id", node.stays),
            }
            for node in report.nodes
        ],
        "events": [
            {"at": _seconds(event.at), "text": event.text, "injected": event.is_injected}
            for event in report.events
        ],
        "notes": [{"subject": note.subject, "text": note.text} for note in report.notes],
    }
    return json.dumps(document, indent=2) + "\n"


def _outcome(job: JobResult) -> str:
    setbacks = {
        "failed pull": int(job.failed_pull is not None),
        "restart": len(job.restarts),
        "eviction": job.evictions,
    }
    after = " and ".join(counted(times, noun) for noun, times in setbacks.items() if times)
    return f"{job.outcome}, after {after}" if after and not job.problem else str(job.outcome)


def _spans(key: str, spans: Sequence[Span]) -> list[dict[str, Any]]:
    return [{key: s.name, "start": _seconds(s.start), "end": _seconds(s.end)} for s in spans]


def _seconds(value: float | None) -> float | None:
    return None if value is None else round(value, 1)


def _by_pool(nodes: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {pool}" for pool, count in sorted(nodes.items())) or "0"


def _aligned(table: Table) -> Lines:
    table = [tuple(cell.upper() for cell in table[0]), *table[1:]]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ("   ".join(map(str.ljust, row, widths)).rstrip() for row in table)
    return Lines(*lines)
