"""batchml check."""

import gc
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pulumi_batchml.check.waivers import SETTINGS_FILE, waivers_for
from pulumi_batchml.cli._options import stack_option
from pulumi_batchml.cli._output import say, write, write_json
from pulumi_batchml.messages import Lines

if TYPE_CHECKING:
    from pulumi_batchml.check.report import Report


_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("paths", nargs=-1, metavar="PATH...")
@stack_option(help="Check against this stack's platform or federation: its name or file.")
@click.option("--cluster", is_flag=True, help="Check against the current cluster, or check it.")
@click.option("--context", help="With --cluster, the kubeconfig context to ask.")
@click.option("--team", help="Take jobs as prepare would leave them for this team.")
@click.option(
    "--format",
    "style",
    type=click.Choice(["text", "json", "sarif", "github"]),
    default="text",
    show_default=True,
)
@click.option("--strict", is_flag=True, help="Fail on warnings too, and on empty input.")
@click.option("--complete", is_flag=True, help="The input is the whole cluster.")
@click.option("--gang-pool", multiple=True, help="Hold this NodePool to the gang rules.")
@click.option("--exclude", multiple=True, help="Pass over files and folders that match.")
@click.option("--config", type=_FILE, help=f"Waivers and settings. [default: {SETTINGS_FILE}]")
@click.option("--baseline", type=_FILE, help="Pass over the findings that are in this file.")
@click.option("--write-baseline", type=_FILE, help="Record the findings there, and pass over them.")
def check(
    paths: Sequence[str],
    stack: str | None,
    cluster: bool,
    context: str | None,
    team: str | None,
    style: str,
    strict: bool,
    complete: bool,
    gang_pool: Sequence[str],
    exclude: Sequence[str],
    config: Path | None,
    baseline: Path | None,
    write_baseline: Path | None,
) -> None:
    """Prove that each gang in PATH can start: YAML or JSON files, folders, or - for standard input.

    Give jobs together with the pools, queues and controllers that they will meet. What is absent
    is unknown, and leaves findings undecided.

    Exit status: 0 no error, 1 errors, 2 something could not be read.
    """
    if not (paths or stack or cluster):
        raise click.UsageError("give a PATH, or --stack, or --cluster")
    if stack and cluster:
        raise click.UsageError("give --stack or --cluster, not both")
    if team and not (stack or cluster):
        raise click.UsageError("--team needs --stack or --cluster")
    if context and not cluster:
        raise click.UsageError("--context needs --cluster")
    if baseline and write_baseline:
        raise click.UsageError("give --baseline or --write-baseline, not both")
    gc.disable()  # Nothing that is read becomes garbage, and scanning it takes a third of the time.
    try:
        report = _run(paths, stack, cluster, context, team, complete, gang_pool, exclude, config)
        _apply_baseline(report, baseline, write_baseline)
        _print(report, style)
        kept: list[object] = [report]
        kept.append(kept)  # Frozen in a cycle, it is not taken apart before the process ends.
    finally:
        gc.freeze()
        gc.enable()
    click.get_current_context().exit(report.exit_status(strict))


def _run(
    paths: Sequence[str],
    stack: str | None,
    cluster: bool,
    context: str | None,
    team: str | None,
    is_complete: bool,
    gang_pools: Sequence[str],
    exclude: Sequence[str],
    config: Path | None,
) -> "Report":
    from pulumi_batchml.check import report as reports
    from pulumi_batchml.check.analysis.snapshot import Complete
    from pulumi_batchml.check.inputs import read_inputs
    from pulumi_batchml.check.repository import check_loose

    settings = None
    if config or SETTINGS_FILE.is_file():
        from pulumi_batchml.check.settings import load_settings

        settings = load_settings(config or SETTINGS_FILE)
        is_complete |= settings.complete
        gang_pools, exclude = [*gang_pools, *settings.gang_pools], [*exclude, *settings.exclude]
    if stack:
        report = _with_stack(stack, paths, team, is_complete, gang_pools, exclude)
    elif cluster:
        from pulumi_batchml.commands.check.cluster import read_with_cluster

        seen = read_with_cluster(context, paths, team, exclude)
        report = reports.check(seen.inputs, seen.complete, gang_pools)
        report.notes += seen.notes
    else:
        inputs = read_inputs(paths, exclude)
        known = Complete.EVERYTHING if is_complete else Complete.NOTHING
        if settings and settings.clusters:
            from pulumi_batchml.check.clusters import check_clusters

            root = (config or SETTINGS_FILE).parent
            report = check_clusters(inputs, settings.clusters, root, known, gang_pools)
        elif is_complete:
            report = reports.check(inputs, known, gang_pools)
        else:
            report = check_loose(inputs, gang_pools)
    report.waive(settings.waivers if settings else waivers_for(Path()), settings is not None)
    return report


def _with_stack(
    stack: str,
    paths: Sequence[str],
    team: str | None,
    is_complete: bool,
    gang_pools: Sequence[str],
    exclude: Sequence[str],
) -> "Report":
    from pulumi_batchml.check import report as reports
    from pulumi_batchml.check.analysis.snapshot import Complete
    from pulumi_batchml.check.rules.registry import RULES
    from pulumi_batchml.commands.check.federation import check_federation
    from pulumi_batchml.commands.check.stack import read_with_stack
    from pulumi_batchml.commands.prepare.preflight import rules_for
    from pulumi_batchml.spec.stack_file import FederationStack, load_any_stack

    loaded = load_any_stack(stack)
    if isinstance(loaded, FederationStack):
        return check_federation(loaded, paths, team, exclude)
    inputs = read_with_stack(loaded, paths, team, exclude)
    known = Complete.EVERYTHING if is_complete else Complete.PLATFORM
    return reports.check(inputs, known, gang_pools, rules_for(loaded.spec, RULES))


def _apply_baseline(report: "Report", to_read: Path | None, to_write: Path | None) -> None:
    from pulumi_batchml.check.baseline import read_baseline, write_baseline

    if to_write:
        count = write_baseline(to_write, report.findings)
        report.notes.append(f"findings written to {to_write}: {count}")
    if path := to_read or to_write:
        report.apply_baseline(read_baseline(path))


def _print(report: "Report", style: str) -> None:
    from pulumi_batchml.check import formats

    if style in ("text", "github"):
        write(formats.as_text(report) if style == "text" else formats.as_github(report))
        return
    say(Lines(*formats.summary(report)), err=True)  # Whoever watches the log still learns it.
    if style == "sarif":
        from pulumi_batchml.check.sarif import as_sarif

        write_json(as_sarif(report))
    else:
        write_json(formats.as_json(report))
