"""How long EKS supports the stack's version of Kubernetes."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from pulumi_batchml.commands.doctor.result import Result, ok, problem, warning
from pulumi_batchml.commands.doctor.target import Target
from pulumi_batchml.core.kube.objects import Manifest, dig
from pulumi_batchml.core.kube.version import version_tuple

_SOON = timedelta(days=60)
_PRICE = "the control plane costs $0.60 an hour in place of $0.10"


def version_support(target: Target) -> Iterator[Result]:
    cluster = target.spec.cluster
    pages = target.aws("eks").get_paginator("describe_cluster_versions").paginate()
    listed = (one for page in pages for one in page["clusterVersions"])
    offered = {one["clusterVersion"]: one for one in listed if _status(one) != "UNSUPPORTED"}
    standard = [key for key, one in offered.items() if _status(one) == "STANDARD_SUPPORT"]
    choices = f"standard support has {', '.join(sorted(standard, key=version_tuple))}"
    version, is_new = cluster.kubernetes_version, cluster.mode == "create" and not target.eks
    upgrade = "upgrade the cluster one minor version at a time, with cluster.kubernetesVersion"
    fix = f"{'change cluster.kubernetesVersion' if is_new else upgrade}; {choices}"
    if version not in offered:
        would_ask = cluster.mode == "create" and dig(target.eks, "version") != version
        detail = f"EKS does not offer Kubernetes {version} in {target.region}"
        yield (problem if would_ask else warning)(detail, fix)
        return
    end = offered[version].get("endOfStandardSupportDate")
    day = f" on {end.astimezone(UTC):%Y-%m-%d}" if end else ""
    if version not in standard:
        yield warning(f"Kubernetes {version} left standard support{day}, so {_PRICE}", fix)
    elif end and end - datetime.now(UTC) < _SOON:
        is_upgraded = dig(target.eks, "upgradePolicy", "supportType") == "STANDARD"
        then = "EKS upgrades the cluster" if is_upgraded else _PRICE
        yield warning(f"Kubernetes {version} leaves standard support{day}, and then {then}", fix)
    else:
        yield ok(f"Kubernetes {version} is in standard support{day and f', which ends{day}'}")


def _status(version: Manifest) -> str:
    """An older boto3 knows only the second field, which is spelt in another way."""
    return str(version.get("versionStatus") or version.get("status")).upper().replace("-", "_")
