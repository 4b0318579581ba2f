"""batchml capacity."""

import json
from typing import TYPE_CHECKING

import click

from pulumi_batchml.cli._options import stack_option
from pulumi_batchml.cli._output import say, write_json

if TYPE_CHECKING:
    from pulumi_batchml.commands.prepare.capacity import Terms


@click.command()
@stack_option(help="A stack's name or file. Unset: ask the current cluster.")
@click.option("--context", help="The kubeconfig context to ask, without --stack.")
@click.option("--team", help="Only this team. A researcher's rights need it.")
@click.option("--format", "style", type=click.Choice(["text", "json"]), default="text")
def capacity(stack: str | None, context: str | None, team: str | None, style: str) -> None:
    """Print the largest gang that each team can start on each pool, once that is empty.

    NODES and GPUS are for an ordinary job, which has the quota and what it may borrow. A
    preemptible job may have the nodes under PREEMPTIBLE, while they are idle.
    """
    from pulumi_batchml.commands.prepare.capacity import capacities
    from pulumi_batchml.commands.prepare.team_lookup import descriptions
    from pulumi_batchml.core.kube.resources import format_resources

    found = [one for own in descriptions(stack, context, team or None) for one in capacities(own)]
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
            | (_terms(one.terms) if one.terms else {})
            | ({"member": one.member} if one.member else {})
            for one in found
        ]
        write_json(json.dumps({"capacity": rows}, indent=2))
        return
    of_gate = ("QUOTA", "BORROW", "PREEMPTIBLE") if any(one.terms for one in found) else ()
    table = [("TEAM", "POOL", "QUEUE", "NODES", "GPUS", *of_gate, "LARGEST POD")]
    for one in found:
        pod = " ".join(f"{name}={amount}" for name, amount in format_resources(one.pod).items())
        queue = one.queue + f" ({one.slots} at a time)" * bool(one.slots)
        terms = _shown(one.terms) if one.terms else ("-",) * len(of_gate)
        table.append((one.team, one.pool, queue, str(one.nodes), str(one.gpus), *terms, pod))
    if any(one.member for one in found):
        members = ["MEMBER", *(one.member or "" for one in found)]
        table = [(row[0], name, *row[1:]) for row, name in zip(table, members, strict=True)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        say("  ".join(map(str.ljust, row, widths)).rstrip())


def _terms(terms: "Terms") -> dict[str, float]:
    return {"quota": terms.quota, "borrow": terms.borrow, "preemptible": terms.preemptible}


def _shown(terms: "Terms") -> tuple[str, ...]:
    quota = f"{terms.quota_gpus} GPU{'s' * (terms.quota_gpus != 1)}" if terms.quota_gpus else None
    return quota or str(terms.quota), str(terms.borrow), str(terms.preemptible)
