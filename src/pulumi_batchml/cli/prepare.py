"""batchml prepare."""

import shutil
import tempfile
from pathlib import Path

import click

from pulumi_batchml.check.waivers import unwaived
from pulumi_batchml.cli._options import stack_option
from pulumi_batchml.cli._output import say, write
from pulumi_batchml.errors import InputError
from pulumi_batchml.messages import Lines


@click.command()
@click.argument("job")
@click.option("--team", required=True, help="The team whose namespace and quota the job uses.")
@stack_option(help="A stack's name or file. Unset: ask the current cluster.")
@click.option("--context", help="The kubeconfig context to ask, without --stack.")
@click.option("--member", help="In a federation, the cluster. Unset: the first that can run it.")
@click.option("--pool", help="The pool, in place of the team's default or the cheapest.")
@click.option("--priority", help="One of the platform's priorities.")
@click.option("--spot", is_flag=True, help="Put Spark's executors on spot nodes.")
@click.option(
    "--preemptible", is_flag=True, help="May use idle quota, and is evicted when that is needed."
)
@click.option("--time", metavar="DURATION", help="End it once it has run that long, such as 4h.")
@click.option(
    "--drop-placement",
    is_flag=True,
    help="Remove the selectors, queues and schedulers that were written for another cluster.",
)
@click.option("--in-place", "-i", is_flag=True, help="Rewrite the file instead of printing it.")
def prepare(
    job: str,
    team: str,
    stack: str | None,
    context: str | None,
    member: str | None,
    pool: str | None,
    priority: str | None,
    spot: bool,
    preemptible: bool,
    time: str | None,
    drop_placement: bool,
    in_place: bool,
) -> None:
    """Fill in what JOB (a file, or - for standard input) needs to run on the platform.

    A job that could never start is refused, with the numbers and a fix.
    """
    from pulumi_batchml.commands.prepare.cluster import fetcher, finder
    from pulumi_batchml.commands.prepare.prepare import prepare as prepare_source
    from pulumi_batchml.commands.prepare.team_lookup import descriptions, view_of
    from pulumi_batchml.core.kube.source import read_source

    if in_place and job == "-":
        raise click.UsageError("--in-place needs a file, not standard input")
    source = read_source(job)
    (described,) = descriptions(stack, context, team)
    view = view_of(described, member)
    wishes = pool, priority, spot, preemptible, time, drop_placement
    cluster = (None, None) if stack else (finder(context), fetcher(context))
    prepared = prepare_source(source, view, *wishes, *cluster)
    cautions = (f"warning: {caution}" for caution in prepared.cautions)
    warnings = unwaived(prepared.warnings, Path())
    for remark in (*warnings, *cautions, *(f"note: {note}" for note in prepared.notes)):
        say(remark, err=True)
    if not in_place:
        write(prepared.text)
    elif prepared.text != source.text:
        _replace(Path(job).resolve(), source.encode(prepared.text))


def _replace(file: Path, content: bytes) -> None:
    """All or nothing, so that a full disk cannot cost the user their job file."""
    try:
        with tempfile.TemporaryDirectory(dir=file.parent, prefix=".batchml-") as folder:
            (draft := Path(folder, file.name)).write_bytes(content)
            shutil.copymode(file, draft)
            draft.replace(file)
    except OSError as error:
        raise InputError(Lines(f"{file}: cannot write it: {error.strerror}")) from None
