"""Inputs on which a rule fires, as the objects that their author can edit."""

import contextlib
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import Fault, Finding, Severity
from pulumi_batchml.check.rules.registry import run_rules
from pulumi_batchml.core.jobs.kinds import kind_of
from pulumi_batchml.core.kube.objects import merge_patch
from pulumi_batchml.plan.render.platform import render_platform
from pulumi_batchml.spec.parse import parse_platform
from tests.cli.checking import report, write
from tests.rules import test_our_platform as ours
from tests.rules.cases.every import CASES
from tests.support import clusters as c
from tests.support.builders import WITH_DEADLINE, config, view

STACK = "Stack"
"""The kind of the object that stands for a stack file. Each override is an object beside it."""


@dataclass(frozen=True)
class Scene:
    rule: str
    bad: list
    judge: Callable[[list], list]
    good: list | None = None


def in_cluster(rule, bad, good=None, complete=False):
    return Scene(rule, bad, lambda objects: c.findings_of(objects, complete), good)


def in_stack(rule, bad, good=None):
    """Those are patches of the usual stack."""
    return Scene(rule, _stack(bad), _judge_stack, None if good is None else _stack(good))


def for_team(rule, job, patch=WITH_DEADLINE, is_prepared=False):
    """As `prepare` judges it, or as `check --stack` does if it is to stay as it is."""

    def judge(objects):
        *stack, job = objects
        team = view(platform_in(stack))
        if is_prepared:
            return team.judge(job, kind_of(job)).findings
        return team.options(job, kind_of(job))[0].findings

    return Scene(rule, [*_stack(patch | {"priorities": {"urgent": 1}}), job], judge)


def in_folder(rule, bad):
    """Each object is a file, and a `File` is its `text`. One named `arguments` holds those."""

    def judge(objects):
        arguments = []
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            for number, one in enumerate(objects):
                if one["kind"] != "File":
                    write(f"{number}.yaml", one)
                elif one["metadata"]["name"] == "arguments":
                    arguments = one["text"].split()
                else:
                    Path(one["metadata"]["name"]).write_text(one["text"])
            return [
                Finding(
                    f["rule"], Severity(f["severity"]), Fault(f["object"], f["problem"], f["fix"])
                )
                for f in report(".", *arguments)[1]["findings"]
            ]

    return Scene(rule, bad, judge)


def platform_in(objects):
    stack, *others = objects
    overrides = {
        f"{one['kind']}/{one['metadata']['name']}": _unnamed(one)
        for one in others
        if "apiVersion" not in one
    }
    return parse_platform(_unnamed(stack) | {"overrides": overrides}, "us-west-2")


def _stack(patch):
    whole = config(patch)
    parts = {f"{STACK}/prod": whole, **whole.pop("overrides", {})}
    return [
        merge_patch(part, {"kind": kind, "metadata": {"name": name}})
        for reference, part in parts.items()
        for kind, name in [reference.split("/")]
    ]


def _unnamed(obj):
    metadata = {"name": None} if len(obj["metadata"]) > 1 else None
    return merge_patch(obj, {"kind": None, "metadata": metadata})


_JUDGED = {}


def _judge_stack(objects):
    if (key := repr(objects)) not in _JUDGED:  # Many fixes lead back to the same stack.
        plan = render_platform(platform_in(objects), {})
        _JUDGED[key] = run_rules(Snapshot.of(plan.objects(), plan.charts(), plan.aws_resources()))
    return _JUDGED[key]


OF_CASES = [
    *(
        in_folder(case.rule, [c.vcjob(), *case.bad])
        if case.rule == "object-defined-twice"  # Its advice is about files.
        else in_cluster(case.rule, case.bad, case.good, case.complete)
        for case in CASES
    ),
    *(in_stack(*case) for case in ours.PLATFORM_CASES),
    *(
        for_team(rule, job, {} if rule == "gang-needs-reservation" else WITH_DEADLINE)
        for rule, job, _ in ours.GANG_CASES
    ),
    *(for_team(rule, job, ours.NO_GATE | ours.RESERVED) for rule, job, _ in ours.MOOT_AT_THE_GATE),
]
