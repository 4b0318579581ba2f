"""The check that runs before anything is registered: each team's jobs, then the platform."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.disruption import consolidate_after
from pulumi_batchml.check.rules.finding import Finding, decided, refuse_errors
from pulumi_batchml.check.rules.registry import PLATFORM_RULES, run_rules
from pulumi_batchml.check.rules.rule import Rule
from pulumi_batchml.check.waivers import unwaived
from pulumi_batchml.commands.prepare.files import KNOWN_KINDS, jobs_in
from pulumi_batchml.commands.prepare.refusal import outcome
from pulumi_batchml.commands.prepare.team import TeamView, View
from pulumi_batchml.core.kube.documents import parse_documents
from pulumi_batchml.core.kube.source import files_under, read_source
from pulumi_batchml.core.model.plan import Plan
from pulumi_batchml.errors import InputError
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.plan.render.platform import describe_teams, load_upstream, render_platform
from pulumi_batchml.plan.render.sandbox import for_sandbox
from pulumi_batchml.spec.platform import PlatformSpec


@dataclass(frozen=True)
class CheckedPlan:
    """A Plan that keeps the promise."""

    plan: Plan
    warnings: list[Finding]


def checked_plan(
    spec: PlatformSpec, folder: Path, home_zones: Mapping[str, str] | None = None
) -> CheckedPlan:
    """The Plan for the spec's cluster, or RefusedError. Relative paths start at `folder`."""
    findings = []
    if with_jobs := [name for name, team in spec.teams.items() if team.jobs]:
        for name, described in describe_teams(spec, with_jobs).items():
            findings += check_jobs(TeamView(described), spec.teams[name].jobs, folder)
    refuse_errors(findings)  # Before anything is downloaded.

    upstream = {str(o.name): load_upstream(o, folder) for o in spec.operators}
    plan = render_platform(spec, upstream, home_zones)
    snapshot = Snapshot.of(plan.objects(), plan.charts(), plan.aws_resources())
    findings += decided(run_rules(snapshot, rules_for(spec, PLATFORM_RULES)))
    refuse_errors(findings)
    if spec.cluster.mode == "sandbox":
        repairs = spec.node_repair or spec.karpenter.is_on("nodeRepair")
        plan = for_sandbox(plan, spec.pools, SandboxHome.default().charts, repairs)
    return CheckedPlan(plan, unwaived(findings, folder))


def rules_for(spec: PlatformSpec, rules: Iterable[Rule]) -> tuple[Rule, ...]:
    """The sandbox's machines join within seconds, so it may also remove them that soon."""
    skipped = consolidate_after.id if spec.cluster.mode == "sandbox" else None
    return tuple(rule for rule in rules if rule.id != skipped)


def check_jobs(team: View, paths: Sequence[str], folder: Path) -> list[Finding]:
    """Judges each job as `batchml prepare` would leave it."""
    findings = []
    for index, entry in enumerate(paths):
        key = f"teams.{team.name}.jobs[{index}]"
        path = Path(os.path.normpath(folder / entry))
        if not path.exists():
            raise InputError(
                f"{key}: there is no {path.resolve()}\n"
                "  fix: give a path from the folder of the stack file"
            )
        documents = [d for file in files_under(path) for d in parse_documents(read_source(file))]
        jobs = list(jobs_in(documents))
        if not jobs:
            raise InputError(f"{key}: {entry} holds no job\n  fix: add one of: {KNOWN_KINDS}")
        for found, kind in jobs:
            with found.blamed():
                findings += found.locate(outcome(team, found.value, kind)[1])
    return findings
