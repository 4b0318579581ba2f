"""The few checks of the account that stop a deployment. None stops one for what it already has."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace

from botocore.exceptions import BotoCoreError, ClientError

from pulumi_batchml.check.analysis.node_class_status import named_reservations
from pulumi_batchml.commands.doctor import access, images, reservations
from pulumi_batchml.commands.doctor.result import Result, Status, unchecked
from pulumi_batchml.commands.doctor.run import unanswered
from pulumi_batchml.commands.doctor.target import Patient
from pulumi_batchml.core.kube.objects import Manifest, name_of

NodeClasses = Callable[[], list[Manifest] | None]
"""Gives those that are deployed, or None if that is not known. It is called only for a fault."""


def preconditions(patient: Patient, deployed: NodeClasses) -> Iterator[Result]:
    """A problem is a fault that this update would bring in."""
    checks = _images(patient, deployed), _reservations(patient, deployed), access.creator(patient)
    for results in checks:
        try:
            yield from results
        except ClientError as error:
            yield unanswered(error)
        except BotoCoreError as error:  # No credentials or no network: the rest would fail too.
            yield unanswered(error)
            return


def _images(patient: Patient, deployed: NodeClasses) -> Iterator[Result]:
    for alias, pools in images.pools_by_alias(patient).items():
        if lacking := images.pools_without_image(patient, alias, pools):
            is_new = any(_is_new(patient, deployed, name, alias) for name in lacking)
            result = images.missing_release(patient, alias, lacking)
            yield result if is_new or _is_upgrade(patient) else _as_warning(result)


def _is_upgrade(patient: Patient) -> bool:
    """The same alias then stands for other images."""
    cluster = patient.spec.cluster
    found = patient.eks if cluster.mode == "create" else None
    return found is not None and found["version"] != cluster.kubernetes_version


def _reservations(patient: Patient, deployed: NodeClasses) -> Iterator[Result]:
    reserving = [name for name, pool in patient.spec.pools.items() if pool.all_reservations]
    if reserving and patient.spec.cluster.mode == "existing" and patient.eks is None:
        detail = f"these credentials see no cluster {patient.spec.cluster.name} in {patient.region}"
        yield unchecked(detail, "set aws:region and aws:profile to the cluster's")
        return
    # If the stack makes nothing in AWS, the credentials at hand may be any account's.
    is_own_account = bool(patient.plan.aws_resources())
    for name in reserving:
        unusable = (reservations.not_active(patient, name), reservations.of_no_use(patient, name))
        for wanted, result in itertools.chain(*unusable):
            stops = result.status is Status.PROBLEM and is_own_account
            is_new = stops and _is_new(patient, deployed, name, wanted)
            yield result if is_new else _as_warning(result)


def _is_new(patient: Patient, deployed: NodeClasses, pool: str, alias_or_id: str) -> bool:
    if (classes := deployed()) is None:
        return patient.spec.cluster.mode == "create" and patient.eks is None
    own = [one for one in classes if name_of(one) == pool]
    return not any(alias_or_id in (images.alias_of(one), *named_reservations(one)) for one in own)


def _as_warning(result: Result) -> Result:
    return replace(result, status=Status.WARNING)
