"""What the current cluster says of its teams."""

from pulumi_batchml.errors import InputError
from pulumi_batchml.kube.api import ApiError, KubeApi
from pulumi_batchml.kube.objects import dig, label, name_of
from pulumi_batchml.model import description, marks
from pulumi_batchml.model.description import Description


def description_in_cluster(team: str, context: str | None = None) -> Description:
    try:
        found = KubeApi(context=context).get("v1", "ConfigMap", description.CONFIG_MAP, team)
    except ApiError as error:
        raise InputError(
            f"cannot read the platform's description in namespace {team}: {error}\n"
            "  fix: point kubectl at the cluster as a member of that team, or pass --stack"
        ) from None
    if found is None:
        raise InputError(
            f"the current cluster has no team {team} (no ConfigMap {description.CONFIG_MAP})\n"
            "  fix: check the team's name and kubectl's context, or pass --stack"
        )
    return Description.from_json(dig(found, "data", description.DATA_KEY))


def teams_in_cluster(context: str | None = None) -> list[str]:
    try:
        namespaces = KubeApi(context=context).list("v1", "Namespace")
    except ApiError as error:
        raise InputError(
            f"cannot list the cluster's teams: {error}\n  fix: name yours with --team, or pass "
            "--stack"
        ) from None
    if teams := [name_of(namespace) for namespace in namespaces if label(namespace, marks.TEAM)]:
        return teams
    raise InputError(
        "the current cluster has no teams\n  fix: check kubectl's context, or pass --stack"
    )
