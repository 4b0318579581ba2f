"""The few checks of the account that stop a deployment. None stops one for what it already has."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace

from botocore.exceptions import BotoCoreError, ClientError

from pulumi_batchml.check.analysis.node_class_status import named_reservations
from pulumi_batchml.commands.doctor import access, images, reservations
from pulumi_batchml.commands.doctor.result import Result, Status, unchecked
from pulumi_batchml.commands.doctor.run import unanswered
from pulumi_batchml.commands.doctor.target import Target
from pulumi_batchml.core.kube.objects import Manifest, name_of
from pulumi_batchml.spec.zone_names import pool_of

NodeClasses = Callable[[], list[Manifest] | None]
"""Gives those that are deployed, or None if that is not known. It is called only for a fault."""


def preconditions(target: Target, deployed: NodeClasses) -> Iterator[Result]:
    """A problem is a fault that this update would bring in."""
    checks = _images(target, deployed), _reservations(target, deployed), access.creator(target)
    for results in checks:
        try:
            yield from results
        except ClientError as error:
            yield unanswered(error)
        except BotoCoreError as error:  # No credentials or no network: the rest would fail too.
            yield unanswered(error)
            return


def _images(target: Target, deployed: NodeClasses) -> Iterator[Result]:
    for alias, pools in images.pools_by_alias(target).items():
        if lacking := images.pools_without_image(target, alias, pools):
            is_new = any(_is_new(target, deployed, name, alias) for name in lacking)
            result = images.missing_release(target, alias, lacking)
            yield result if is_new or _is_upgrade(target) else _as_warning(result)


def _is_upgrade(target: Target) -> bool:
    """The same alias then stands for other images."""
    cluster = target.spec.cluster
    found = target.eks if cluster.mode == "create" else None
    return found is not None and found["version"] != cluster.kubernetes_version


def _reservations(target: Target, deployed: NodeClasses) -> Iterator[Result]:
    reserving = [name for name, pool in target.spec.pools.items() if pool.all_reservations]
    if reserving and target.spec.cluster.mode == "existing" and target.eks is None:
        detail = f"these credentials see no cluster {target.spec.cluster.name} in {target.region}"
        yield unchecked(detail, "set aws:region and aws:profile to the cluster's")
        return
    # If the stack makes nothing in AWS, the credentials at hand may be any account's.
    is_own_account = bool(target.plan.aws_resources())
    for name in reserving:
        unusable = (reservations.not_active(target, name), reservations.of_no_use(target, name))
        for wanted, result in itertools.chain(*unusable):
            stops = result.status is Status.PROBLEM and is_own_account
            is_new = stops and _is_new(target, deployed, name, wanted)
            yield result if is_new else _as_warning(result)


def _is_new(target: Target, deployed: NodeClasses, pool: str, alias_or_id: str) -> bool:
    if (classes := deployed()) is None:
        return target.spec.cluster.mode == "create" and target.eks is None
    own = [one for one in classes if pool_of(name_of(one)) == pool]
    named = [wanted for one in own for wanted in named_reservations(one)]
    # The state hides a secret id, which may be this one.
    is_hidden = alias_or_id.startswith("cr-") and not all(isinstance(one, str) for one in named)
    return not (is_hidden or alias_or_id in (*map(images.alias_of, own), *named))


def _as_warning(result: Result) -> Result:
    return replace(result, status=Status.WARNING)
