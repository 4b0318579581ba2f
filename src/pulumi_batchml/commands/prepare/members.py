"""Finding out what each member of a federation can run, and checking the whole before deploying."""

from collections.abc import Mapping
from pathlib import Path

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import decided, refuse_errors
from pulumi_batchml.check.rules.registry import TOPICS, run_rules
from pulumi_batchml.check.waivers import unwaived
from pulumi_batchml.commands.prepare.cluster import stored_description
from pulumi_batchml.commands.prepare.federated import FederatedView
from pulumi_batchml.commands.prepare.preflight import CheckedPlan, check_jobs
from pulumi_batchml.core.federation import Fleet, control_plane
from pulumi_batchml.core.kube.api import ApiError, KubeApi
from pulumi_batchml.core.kube.objects import label
from pulumi_batchml.core.kube.source import SUFFIXES
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.description import CONFIG_MAP, Description
from pulumi_batchml.errors import suggest
from pulumi_batchml.plan.render.platform import describe_teams
from pulumi_batchml.spec.base import SpecError
from pulumi_batchml.spec.federation import AccessSpec, FederationSpec
from pulumi_batchml.spec.groups import check_isolated
from pulumi_batchml.spec.parse import FEDERATION_KEY, Locate, explained
from pulumi_batchml.spec.platform import PlatformSpec
from pulumi_batchml.spec.stack_file import FederationStack, Stack, load_stack


def load_fleet(
    spec: FederationSpec,
    folder: Path,
    given: Mapping[str, PlatformSpec] | None = None,
    locate: Locate | None = None,
) -> Fleet:
    """`given` has platforms by member, in place of their stack files."""
    platforms = {}
    with explained(FEDERATION_KEY, locate):
        for name in spec.members:
            platform = (given or {}).get(name)
            if platform is None and (stack := member_stack(spec, name, folder)):
                platform = stack.spec
            if platform is None:
                platforms[name] = _asked(spec, name, folder)
            else:
                spec.check_member_mode(name, platform.cluster.mode)
                platforms[name] = describe_teams(
                    platform, filter(platform.teams.__contains__, spec.teams)
                )
        for name, team in spec.teams.items():
            for member in [member for member in team.members if name not in platforms[member]]:
                raise SpecError(
                    f"the platform of member {member} has no team {name}",
                    "give the team a quota there and deploy that first, or name another member",
                    *("teams", name, "home" if member == team.home else "allowed"),
                )
            for member in [one for one in team.members if _is_strict(platforms[one][name])]:
                check_isolated(team.groups, f"isolation: strict on {member}", "teams", name)
    return Fleet(spec, platforms)


def fleet_of(stack: FederationStack) -> Fleet:
    return load_fleet(stack.spec, stack.folder, locate=lambda p: f"{stack.path}:{stack.line(p)}")


def checked_federation(fleet: Fleet, folder: Path) -> CheckedPlan:
    """The Plan, or RefusedError. Relative paths start at `folder`."""
    findings = []
    for name, team in fleet.spec.teams.items():
        if team.jobs:
            findings += check_jobs(FederatedView(fleet.describe(name)), team.jobs, folder)
    with explained(FEDERATION_KEY):
        plan = control_plane().render(fleet, folder)
    rules = TOPICS[control_plane().rule_topic]
    findings += decided(run_rules(Snapshot.of(plan.objects(), plan.charts()), rules))
    refuse_errors(findings)
    return CheckedPlan(plan, unwaived(findings, folder))


def member_stack(spec: FederationSpec, name: str, folder: Path) -> Stack | None:
    """None if the member names neither a stack nor a file."""
    member = spec.members[name]
    if member.platform:
        files = [folder / Path(member.platform).expanduser()]
    elif member.stack:
        files = [folder / f"Pulumi.{short_name(member.stack)}{suffix}" for suffix in SUFFIXES]
    else:
        return None
    for file in filter(Path.is_file, files):
        return load_stack(file)
    beside = [found.name for found in sorted(folder.glob("Pulumi.*.*"))]
    fix = "give the path of the member's stack file as platform"
    if (hint := suggest(files[0].name, beside)).startswith("did") and not member.platform:
        fix = f"{hint} Otherwise {fix}"
    path = ("members", name, "platform" if member.platform else "stack")
    raise SpecError(f"there is no {files[0].resolve()} to tell its pools", fix, *path)


def short_name(stack: str) -> str:
    """Without its organization and project."""
    return stack.rpartition("/")[2]


def kubeconfig_path(access: AccessSpec, folder: Path) -> Path | None:
    return folder / Path(access.kubeconfig).expanduser() if access.kubeconfig else None


def _is_strict(team: Description) -> bool:
    return any(label(obj, labels.ISOLATION) == "strict" for obj in team.objects)


def _asked(spec: FederationSpec, name: str, folder: Path) -> dict[str, Description]:
    member = spec.members[name]
    if member.access is None:
        raise SpecError(
            "nothing says which cluster it is", "give its stack or context", "members", name
        )
    try:
        api = KubeApi(kubeconfig_path(member, folder), member.context)
        texts = {team: stored_description(api, team, CONFIG_MAP) for team in spec.teams}
    except ApiError as error:
        fix = "correct its kubeconfig, or give the path of its stack file as platform"
        raise SpecError(f"cannot ask it for its pools: {error}", fix, "members", name) from None
    return {team: Description.from_json(text) for team, text in texts.items() if text is not None}
