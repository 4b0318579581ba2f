"""Checking files against a stack's platform."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from pulumi_batchml.check.analysis.snapshot import planned_entries
from pulumi_batchml.check.inputs import Inputs, file_of, read_inputs
from pulumi_batchml.commands.defaults.decision import is_plain
from pulumi_batchml.commands.prepare.files import meant_as_job
from pulumi_batchml.commands.prepare.refusal import best_of
from pulumi_batchml.commands.prepare.team import TeamView
from pulumi_batchml.core.jobs.kinds import exact_kind, kind_of
from pulumi_batchml.core.kube.inventory import Entry, FixedPlace
from pulumi_batchml.core.kube.objects import Manifest
from pulumi_batchml.core.kube.source import STDIN
from pulumi_batchml.errors import InputError, suggest
from pulumi_batchml.plan.render.platform import describe_teams, render_platform
from pulumi_batchml.spec.stack_file import FederationStack, Stack

_SECTIONS = {"GangPool": "pools", "Team": "teams"}


def read_with_stack(
    stack: Stack, paths: Sequence[str], team: str | None, exclude: Sequence[str]
) -> Inputs:
    """The platform, and the jobs in `paths` or else its teams' own.

    Jobs are taken as `prepare` would leave them, for `team` or for each team that lists them.
    So are the plain ones in a team's namespace, which admission does that to.
    """
    spec = stack.spec
    inputs, owners_of = read_jobs(stack, paths, team, exclude)
    described = describe_teams(spec, spec.teams)
    views = {name: TeamView(one) for name, one in described.items()}
    homes = {home: views[name] for name, one in described.items() for home in (name, *one.adopted)}
    entries = prepare_entries(
        inputs, lambda entry: [views[name] for name in owners_of(entry)], homes, paths
    )
    for part in render_platform(spec, {}).parts:
        key = (_SECTIONS[part.component], part.name) if part.component in _SECTIONS else ()
        entries += planned_entries(part.items(), FixedPlace(str(stack.path), stack.line(key)))
    inputs.entries, inputs.files = entries, inputs.files + 1
    return inputs


def prepare_entries(
    inputs: Inputs,
    teams_of: Callable[[Entry], list[TeamView]],
    homes: Mapping[str, TeamView] | None = None,
    named: Collection[str] = (),
) -> list[Entry]:
    """Each job as `prepare` would leave it for each of its teams. One that it refuses is noted.

    One of no team is taken as admission would, in the teams' namespaces, `homes`. The files that
    are `named` are meant to hold jobs.
    """
    in_file: dict[str, list[Manifest]] = {STDIN if one == "-" else one: [] for one in named}
    for entry in inputs.entries:
        in_file.get(file_of(entry), []).append(entry.value)
    is_meant = {file: meant_as_job(objects) for file, objects in in_file.items()}
    entries, objects = [], [entry.value for entry in inputs.entries]
    templates: dict[int, dict[str, Manifest]] = defaultdict(dict)
    for entry in inputs.entries:
        teams, obj, file = teams_of(entry), entry.value, file_of(entry)
        on_purpose = bool(teams) and file in is_meant and is_meant[file](obj)
        on_purpose |= any(team.places_every_pod(obj) for team in teams)
        try:
            kind = exact_kind(obj)
            if kind and not teams and (home := (homes or {}).get(entry.namespace or "")):
                teams, on_purpose = [home] * is_plain(home, kind.among(obj, objects), obj), True
            kind = kind_of(obj, on_purpose) if kind and teams else None
            if kind is None:
                entries.append(entry)
                continue
            kind = kind.among(obj, objects)
            for team in teams:
                best = best_of(team.options(obj, kind))
                entries.append(Entry(best.job, entry.place))
                if best.template:
                    templates[id(kind.own_template)][team.name] = best.template
        except InputError as error:
            inputs.refused[entry] = error
    return [
        placed
        for entry in entries
        for placed in [Entry(one, entry.place) for one in templates[id(entry.value)].values()]
        or [entry]
    ]


def read_jobs(
    stack: Stack | FederationStack, paths: Sequence[str], team: str | None, exclude: Sequence[str]
) -> tuple[Inputs, Callable[[Entry], list[str]]]:
    """The objects, and a way to tell for which teams a job among them is to be prepared."""
    teams = stack.spec.teams
    if team is not None and team not in teams:
        raise InputError(f"{stack.path} has no team {team}\n  fix: {suggest(team, teams)}")
    listed = {
        name: [Path(os.path.normpath(stack.folder / path)) for path in member.jobs]
        for name, member in teams.items()
    }

    def owners_of(entry: Entry) -> list[str]:
        if team:
            return [team]
        file = Path(file_of(entry)).resolve()
        return [
            t for t, own in listed.items() if any(file.is_relative_to(p.resolve()) for p in own)
        ]

    paths = paths or [str(path) for own in listed.values() for path in own]
    return read_inputs(paths, exclude), owners_of
