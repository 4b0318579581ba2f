"""batchml render."""

import click


@click.command()
@click.option("--stack", required=True, help="A stack's name or file.")
def render(stack: str) -> None:
    """Check a stack and print its Kubernetes objects as YAML.

    Helm releases with their values, and AWS resources, come first, as comments. What only AWS
    knows is printed as a stand-in, and the guard's key never.
    """
    from pulumi_batchml.jobs.preflight import checked_plan
    from pulumi_batchml.render.text import plan_as_yaml
    from pulumi_batchml.spec.stack_file import load_stack

    loaded = load_stack(stack)
    checked = checked_plan(loaded.spec, loaded.folder)
    for warning in checked.warnings:
        click.echo(warning, err=True)
    click.echo(plan_as_yaml(checked.plan), nl=False)
