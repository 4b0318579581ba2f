"""batchml schema."""

import click


@click.command()
def schema() -> None:
    """Print the JSON Schema of a stack file, for your editor."""
    from pulumi_batchml.spec.schema import stack_schema

    click.echo(stack_schema(), nl=False)
