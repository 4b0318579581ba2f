"""The teams of a stack or of the current cluster, be that a platform or a federation."""

from pulumi_batchml.commands.prepare.cluster import any_description_in_cluster, teams_in_cluster
from pulumi_batchml.commands.prepare.federated import FederatedView
from pulumi_batchml.commands.prepare.members import fleet_of
from pulumi_batchml.commands.prepare.team import TeamView, View
from pulumi_batchml.core.model.description import Description, FederatedDescription
from pulumi_batchml.errors import InputError, suggest
from pulumi_batchml.plan.render.platform import describe_teams
from pulumi_batchml.spec.stack_file import FederationStack, load_any_stack


def descriptions(
    stack: str | None, context: str | None, team: str | None
) -> list[Description | FederatedDescription]:
    """Of `team`, or of all. Without a stack, the cluster of `context` is asked."""
    if stack is None:
        names = teams_in_cluster(context) if team is None else [team]
        return [any_description_in_cluster(name, context) for name in names]
    loaded = load_any_stack(stack)
    known = loaded.spec.teams
    if team is not None and team not in known:
        raise InputError(f"stack {stack} has no team {team}\n  fix: {suggest(team, known)}")
    names = list(known) if team is None else [team]
    if isinstance(loaded, FederationStack):
        return list(map(fleet_of(loaded).describe, names))
    return list(describe_teams(loaded.spec, names).values())


def view_of(described: Description | FederatedDescription, member: str | None = None) -> View:
    if isinstance(described, FederatedDescription):
        return FederatedView(described, member)
    if member is not None:
        raise InputError(
            "--member is for a federation, and this is one platform\n  fix: leave it out"
        )
    return TeamView(described)
