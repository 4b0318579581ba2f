"""A report as one HTML file, with no script and nothing to fetch.

It is built as a tree, so that a name or a message can only ever become text.
"""

import itertools
from collections.abc import Iterable
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

from pulumi_batchml.messages import shown
from pulumi_batchml.rehearsal import formats
from pulumi_batchml.rehearsal.report import JobResult, NodeResult, Outcome, Report, State

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_COLOURS = 8
_MOST_TICKS = 12
_LEGEND = {
    "queued": "queued",
    "starting": "waiting for nodes, or booting",
    "running job-0": "running, in the job's colour",
    "recovering": "recovering",
    "evicted": "evicted",
    "ending": "ending, or idle",
    "injected": "injected",
}


def as_html(report: Report, stack: str) -> str:
    root, title = Element("html", lang="en"), f"Rehearsal of {stack}"
    head = _add(root, "head")
    SubElement(head, "meta", charset="utf-8")
    SubElement(head, "meta", {"http-equiv": "Content-Security-Policy", "content": _POLICY})
    SubElement(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    _add(head, "title", shown(title))
    _add(head, "style", Path(__file__).with_name("page.css").read_text())

    body = _add(root, "body")
    _add(body, "h1", title)
    banner = _add(body, "div", css=f"verdict {'kept' if report.is_kept else 'broken'}")
    _add(banner, "strong", formats.verdict(report))
    for problem in report.problems:
        _add(banner, "p", problem)
    ran = "The jobs' commands ran locally" if report.scenario.execute else "No container ran"
    _add(body, "p", f"Real controllers and fake machines, which boot in seconds. {ran}.", "aside")
    _table(body, "Jobs", formats.job_table(report))
    _add(body, "h2", "Timeline")
    _Timeline(report).draw(body)
    _table(body, "Pools", formats.pool_table(report))
    notes = [(note.subject, note.text) for note in report.notes]
    _table(body, "Changed or not rehearsed", [("Where", "What"), *notes])
    events = [(f"{e.at:.1f} s", "injected: " * e.is_injected + e.text) for e in report.events]
    _table(body, "Events", [("Time", "What"), *events])
    for element in body.iter():
        element.text = shown(element.text or "")
        element.attrib = {key: shown(value) for key, value in element.attrib.items()}
    return f"<!DOCTYPE html>\n{tostring(root, encoding='unicode', method='html')}\n"


class _Timeline:
    """A row for each job and each node, on one axis."""

    def __init__(self, report: Report) -> None:
        self._report = report
        ends = [job.states[-1].end for job in report.jobs] + [node.until for node in report.nodes]
        self._length = max([1.0, *ends])
        self._colours = {job.id: f"job-{n % _COLOURS}" for n, job in enumerate(report.jobs)}

    def draw(self, body: Element) -> None:
        legend = _add(body, "p", css="legend")
        for css, meaning in _LEGEND.items():
            _add(_add(legend, "span"), "i", css=css).tail = meaning
        chart = _add(_add(body, "div", css="scrolls"), "div", css="chart")
        axis = self._row(chart, "", "axis")
        for second in self._ticks():
            _add(axis, "span", f"{second} s", "tick").set("style", f"left:{self._share(second)}")
        for job in self._report.jobs:
            self._job(chart, job)
        nodes = sorted(self._report.nodes, key=lambda node: (node.pool, node.launched, node.name))
        for pool, own in itertools.groupby(nodes, lambda node: node.pool):
            self._row(chart, f"Pool {pool}", "group")
            for node in own:
                self._node(chart, node)

    def _job(self, chart: Element, job: JobResult) -> None:
        track = self._row(chart, job.id)
        for span in job.states:
            colour = f" {self._colours[job.id]}" * (span.name == State.RUNNING)
            self._bar(track, span.start, span.end, span.name + colour, span.name)
        if job.outcome is not Outcome.RAN:
            self._mark(track, job.states[-1].end, str(job.outcome))

    def _node(self, chart: Element, node: NodeResult) -> None:
        track = self._row(chart, node.name + " (warm)" * node.is_warm)
        track.set("title", node.instance_type or "")
        joined = node.until if node.joined is None else node.joined
        self._bar(track, node.launched, joined, "starting", "booting")
        self._bar(track, joined, node.until, "ending", "idle", is_named=False)
        # Jobs that share the node get a lane each.
        ends: list[float] = []
        lanes = []
        for stay in node.stays:
            lane = next((n for n, end in enumerate(ends) if end <= stay.start), len(ends))
            ends[lane : lane + 1] = [stay.end]
            lanes.append(lane)
        track.set("style", f"--lanes:{max(len(ends), 1)}")
        for lane, stay in zip(lanes, node.stays, strict=True):
            css = f"running stay {self._colours[stay.name]}"
            self._bar(track, stay.start, stay.end, css, stay.name, lane=lane)
        if node.is_lost:
            self._mark(track, node.until, "lost")

    def _row(self, chart: Element, name: str, css: str = "") -> Element:
        row = _add(chart, "div", css=f"row {css}")
        _add(row, "div", name, "name").set("title", name)
        track = _add(row, "div", css="track")
        for event in (event for event in self._report.events if event.is_injected):
            line = _add(track, "i", css="injected")
            line.attrib |= {"style": f"left:{self._share(event.at)}", "title": event.text}
        return track

    def _bar(
        self,
        track: Element,
        start: float,
        end: float,
        css: str,
        name: str,
        *,
        is_named: bool = True,
        lane: int = 0,
    ) -> None:
        if end > start:
            bar = _add(track, "div", css=f"bar {css}")
            _add(bar, "span", name * is_named)
            place = f"left:{self._share(start)};width:{self._share(end - start)};--lane:{lane}"
            bar.attrib |= {"style": place, "title": f"{name}: {start:.1f} to {end:.1f} s"}

    def _mark(self, track: Element, at: float, text: str) -> None:
        _add(track, "b", f"✕ {text}", "mark").set("style", f"left:{self._share(at)}")

    def _ticks(self) -> Iterable[int]:
        steps = (digit * 10**power for power in itertools.count() for digit in (1, 2, 5))
        step = next(step for step in steps if self._length / step <= _MOST_TICKS)
        return range(0, int(self._length) + 1, step)

    def _share(self, seconds: float) -> str:
        return f"{100 * seconds / self._length:.2f}%"


def _table(body: Element, title: str, rows: formats.Table) -> None:
    if len(rows) > 1:
        _add(body, "h2", title)
        table = _add(_add(body, "div", css="scrolls"), "table")
        for number, cells in enumerate(rows):
            row = _add(table, "tr")
            for cell in cells:
                _add(row, "td" if number else "th", cell)


def _add(parent: Element, tag: str, text: str = "", css: str = "") -> Element:
    element = SubElement(parent, tag, {"class": css} if css else {})
    element.text = text
    return element
