"""batchml capacity."""

import json
from typing import TYPE_CHECKING

import click

from pulumi_batchml.errors import InputError, suggest

if TYPE_CHECKING:
    from pulumi_batchml.model.description import Description


@click.command()
@click.option("--stack", help="A stack's name or file. Unset: ask the current cluster.")
@click.option("--context", help="The kubeconfig context to ask, without --stack.")
@click.option("--team", help="Only this team. A researcher's rights need it.")
@click.option("--format", "style", type=click.Choice(["text", "json"]), default="text")
def capacity(stack: str | None, context: str | None, team: str | None, style: str) -> None:
    """Print the largest gang that each team can start on each pool, once its queue is empty."""
    from pulumi_batchml.jobs.capacity import capacities
    from pulumi_batchml.kube.resources import format_resources

    found = [one for described in _teams(stack, context, team) for one in capacities(described)]
    if style == "json":
        rows = [
            {
                "team": one.team,
                "pool": one.pool,
                "queue": one.queue,
                "shared": one.is_shared,
                "nodes": one.nodes,
                "gpus": one.gpus,
                "largestPod": format_resources(one.pod),
            }
            | ({"slots": one.slots} if one.slots else {})
            for one in found
        ]
        click.echo(json.dumps({"capacity": rows}, indent=2))
        return
    table = [("TEAM", "POOL", "QUEUE", "NODES", "GPUS", "LARGEST POD")]
    for one in found:
        pod = " ".join(f"{name}={amount}" for name, amount in format_resources(one.pod).items())
        queue = one.queue + f" ({one.slots} at a time)" * bool(one.slots)
        table.append((one.team, one.pool, queue, str(one.nodes), str(one.gpus), pod))
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())


def _teams(stack: str | None, context: str | None, team: str | None) -> list["Description"]:
    from pulumi_batchml.jobs.cluster import description_in_cluster, teams_in_cluster
    from pulumi_batchml.render.platform import describe_teams
    from pulumi_batchml.spec.stack_file import load_stack

    if stack is None:
        names = [team] if team else teams_in_cluster(context)
        return [description_in_cluster(name, context) for name in names]
    spec = load_stack(stack).spec
    if team and team not in spec.teams:
        raise InputError(f"stack {stack} has no team {team}\n  fix: {suggest(team, spec.teams)}")
    return list(describe_teams(spec, [team] if team else spec.teams).values())
