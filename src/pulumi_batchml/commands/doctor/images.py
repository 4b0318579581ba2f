"""Whether the release of the node image that each pool names exists."""

from collections.abc import Iterator

from botocore.exceptions import ClientError

from pulumi_batchml.commands.doctor.interfaces import image_variant
from pulumi_batchml.commands.doctor.result import Result, ok, problem, unchecked
from pulumi_batchml.commands.doctor.target import Target, error_code
from pulumi_batchml.core.kube.objects import Manifest, dig
from pulumi_batchml.spec.pool import PoolSpec
from pulumi_batchml.spec.shares import with_helpers

_FAMILY = "al2023@"
_ARCHITECTURES = {"amd64": "x86_64", "arm64": "arm64"}
_RELEASES = "https://github.com/awslabs/amazon-eks-ami/releases"


def node_images(target: Target) -> Iterator[Result]:
    by_alias = pools_by_alias(target)
    for alias, pools in by_alias.items():
        lacking = pools_without_image(target, alias, pools)
        found = f"{alias} has images for {', '.join(pools)}"
        yield missing_release(target, alias, lacking) if lacking else ok(found)
    aliased = {name for pools in by_alias.values() for name in pools}
    if others := [name for name in target.pools if name not in aliased]:
        detail = f"an override chooses the image of {', '.join(others)}, and not by an AL2023 alias"
        yield unchecked(detail, "after pulumi up, read status.amis of each EC2NodeClass")


def alias_of(node_class: Manifest | None) -> str:
    terms = dig(node_class, "spec", "amiSelectorTerms") or ()
    return next((str(term["alias"]) for term in terms if dig(term, "alias")), "")


def pools_by_alias(target: Target) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for name in target.pools:
        if (alias := alias_of(target.node_classes.get(name))).startswith(_FAMILY):
            found.setdefault(alias, []).append(name)
    return found


def pools_without_image(target: Target, alias: str, pools: list[str]) -> list[str]:
    """It asks for the parameters that Karpenter does."""
    version, release = target.spec.cluster.kubernetes_version, alias.removeprefix(_FAMILY)
    kinds = {name: _kind(target.pools[name]) for name in pools}

    def exists(kind: str) -> bool:
        pinned = f"amazon-eks-node-al2023-{kind.replace('/', '-')}-{version}-{release}"
        image = "recommended" if release == "latest" else pinned
        return _parameter(target, f"{kind}/{image}/image_id") is not None

    present = set(filter(exists, set(kinds.values())))
    return [name for name in pools if kinds[name] not in present]


def missing_release(target: Target, alias: str, pools: list[str]) -> Result:
    version = target.spec.cluster.kubernetes_version
    kinds = sorted({_kind(target.pools[name]) for name in pools})
    keys = " and ".join(dict.fromkeys(_key(target, name, alias) for name in pools))
    detail = (
        f"{target.region} has no node image {alias} for Kubernetes {version} "
        f"({', '.join(kinds)}), so {', '.join(pools)} could launch no node"
    )
    if current := _current_release(target, kinds[0]):
        return problem(detail, f"set {keys} to a release that exists; the current one is {current}")
    return problem(detail, f"set {keys} to a release for Kubernetes {version} from {_RELEASES}")


def _kind(pool: PoolSpec) -> str:
    return f"{_ARCHITECTURES[pool.machines[0].arch]}/{image_variant(pool)}"


def _key(target: Target, name: str, alias: str) -> str:
    """Where the user wrote the alias."""
    spec = target.spec
    owner = next(key for key, pool in spec.pools.items() if name in with_helpers(key, pool))
    if alias != (spec.pools[owner].ami or spec.ami):
        return f"the alias in overrides.EC2NodeClass/{name}"
    return f"pools.{owner}.ami" if spec.pools[owner].ami else "ami"


def _current_release(target: Target, kind: str) -> str | None:
    try:
        found = _parameter(target, f"{kind}/recommended/release_version")  # As 1.35.6-20260724.
    except ClientError:  # It is only advice, and must not hide the problem.
        return None
    return found and f"{_FAMILY}v{found.rpartition('-')[2]}"


def _parameter(target: Target, path: str) -> str | None:
    version = target.spec.cluster.kubernetes_version
    name = f"/aws/service/eks/optimized-ami/{version}/amazon-linux-2023/{path}"
    try:
        return str(target.aws("ssm").get_parameter(Name=name)["Parameter"]["Value"])
    except ClientError as error:
        if error_code(error) != "ParameterNotFound":
            raise
        return None
