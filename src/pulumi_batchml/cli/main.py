"""The entry point. Each command imports what it needs, so that the others start fast."""

from typing import Any

import click

from pulumi_batchml.cli.capacity import capacity
from pulumi_batchml.cli.check import check
from pulumi_batchml.cli.doctor import doctor
from pulumi_batchml.cli.explain import explain
from pulumi_batchml.cli.prepare import prepare
from pulumi_batchml.cli.render import render
from pulumi_batchml.cli.sandbox import sandbox
from pulumi_batchml.errors import BatchmlError, InputError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BatchmlError as error:
            click.echo(str(error), err=True)
            ctx.exit(2 if isinstance(error, InputError) else 1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="pulumi-batchml")
def main() -> None:
    """Batch ML platforms on EKS, on which gang jobs start from zero nodes.

    Exit status: 0 done, 1 refused or failed, 2 the input could not be understood.
    """


for command in (capacity, check, doctor, explain, prepare, render, sandbox):
    main.add_command(command)
