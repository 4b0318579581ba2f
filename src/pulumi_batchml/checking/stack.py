"""Checking files against a stack's platform."""

import os
from collections.abc import Sequence
from pathlib import Path

from pulumi_batchml.analysis.snapshot import planned_entries
from pulumi_batchml.checking.inputs import Inputs, read_inputs
from pulumi_batchml.errors import InputError, suggest
from pulumi_batchml.jobs.team import TeamView
from pulumi_batchml.kube.inventory import Entry, FixedPlace
from pulumi_batchml.render.platform import describe_teams, render_platform
from pulumi_batchml.spec.stack_file import Stack
from pulumi_batchml.workloads.kind import JobKind
from pulumi_batchml.workloads.registry import is_preparable, kind_of

_SECTIONS = {"GangPool": "pools", "Team": "teams"}


def read_with_stack(
    stack: Stack, paths: Sequence[str], team: str | None, exclude: Sequence[str]
) -> Inputs:
    """The platform, and the jobs in `paths` or else its teams' own.

    Jobs are taken as `prepare` would leave them, for `team` or for each team that lists them.
    """
    spec = stack.spec
    if team is not None and team not in spec.teams:
        raise InputError(f"{stack.path} has no team {team}\n  fix: {suggest(team, spec.teams)}")
    listed = {
        name: [Path(os.path.normpath(stack.folder / path)) for path in member.jobs]
        for name, member in spec.teams.items()
    }
    inputs = read_inputs(paths or [str(path) for own in listed.values() for path in own], exclude)
    views = {name: TeamView(one) for name, one in describe_teams(spec, spec.teams).items()}

    entries = []
    for entry in inputs.entries:
        owners = [team] if team else _owners(entry, listed)
        try:
            kind = kind_of(entry.value) if owners and is_preparable(entry.value) else None
            entries += [_prepared(entry, kind, views[o]) for o in owners] if kind else [entry]
        except InputError as error:
            inputs.refused[entry] = error
    for part in render_platform(spec, {}).parts:
        key = (_SECTIONS[part.component], part.name) if part.component in _SECTIONS else ()
        entries += planned_entries(part.items(), FixedPlace(str(stack.path), stack.line(key)))
    inputs.entries, inputs.files = entries, inputs.files + 1
    return inputs


def _owners(entry: Entry, listed: dict[str, list[Path]]) -> list[str]:
    file = Path(entry.place.file if entry.place else "").resolve()
    return [
        team for team, own in listed.items() if any(file.is_relative_to(p.resolve()) for p in own)
    ]


def _prepared(entry: Entry, kind: JobKind, team: TeamView) -> Entry:
    """On the pool that suits it best."""
    best = min(team.options(entry.value, kind), key=lambda o: (not o.fits, len(o.findings)))
    return Entry(best.job, entry.place)
