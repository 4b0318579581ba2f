"""Kinds that leave grouping to the marks on their pods: Job, Pod and the replica sets."""

from pulumi_batchml.cheap import changed
from pulumi_batchml.core.jobs import fields
from pulumi_batchml.core.jobs.checked_kinds import Reader, Timer
from pulumi_batchml.core.jobs.family import Family, families, families_asked_by
from pulumi_batchml.core.jobs.membership import (
    enrolled,
    family_of_pods,
    group_named,
    is_marked,
    is_queued,
)
from pulumi_batchml.core.jobs.native_groups import reference_of
from pulumi_batchml.core.jobs.surroundings import Surroundings
from pulumi_batchml.core.jobs.torchrun import UNSEEN, launch_in, nodes_of
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import KeyPath, Manifest, dig
from pulumi_batchml.core.kube.resources import is_device
from pulumi_batchml.core.kube.shapes import POD_TEMPLATE, FieldError
from pulumi_batchml.core.kube.unknown import attempt, is_unknown, known
from pulumi_batchml.core.model.gang import Gang, Role
from pulumi_batchml.core.model.labels import GANG_BY, GANG_SIZE, POOL
from pulumi_batchml.integrations.kinds.batch.restarts import has_ranks

TEMPLATE = ("spec", "template")


def job_gang(entry: Entry, around: Surroundings) -> Gang:
    """A Job as the platform runs it."""
    gang = _job(entry, around)
    if gang.group is not None:
        return gang
    if is_marked(gang):
        (role,) = gang.roles
        size = (*TEMPLATE, "metadata", "annotations", GANG_SIZE)
        minimum = fields.count_in_text(entry.at(*size), size) if GANG_BY in role.annotations else 1
    elif has_ranks(entry.value):
        minimum = gang.replicas
    else:
        minimum = gang.minimum if gang.has_role_minimums else asked_minimum(entry)
    if minimum <= 1:
        return _loose(gang)
    is_told = gang.family is not None and _minimum_for(entry, gang.family) is not None
    return changed(_with_minimum(gang, minimum), is_grouped=gang.is_grouped or is_told)


def loose_gang(entry: Entry, around: Surroundings) -> Gang:
    """A Pod, Deployment or StatefulSet as the platform runs it."""
    gang = _replicas(entry, around)
    return _loose(gang) if gang.group is None else gang


def read_job(entry: Entry, around: Surroundings) -> Gang | None:
    """None for an ordinary Job, which is none of our business."""
    known(entry.at(*TEMPLATE))
    is_indexed = attempt(lambda: entry.at("spec", "completionMode") == "Indexed") is True
    if not (is_indexed or _is_special(entry, TEMPLATE, around, devices=True)):
        return None
    if is_marked(gang := _job(entry, around)):
        return job_gang(entry, around)
    are_ranks = is_indexed or attempt(_waits_for_peers, gang) is True
    if gang.family is None and not (are_ranks or _joins_native_group(gang)):
        return _loose(gang)  # Its pods need nothing of each other.
    is_free = isinstance(gang.family, Family) and gang.group is None
    if gang.family and is_free and (minimum := _minimum_for(entry, gang.family)) is not None:
        return changed(_with_minimum(gang, minimum), is_grouped=True)
    return changed(gang, runs_short=True) if gang.is_grouped is False and not are_ranks else gang


def read_member(entry: Entry, around: Surroundings) -> Gang | None:
    """A Pod, Deployment, StatefulSet or ReplicaSet. None unless its pods join a group, or are
    yet to be sent to one of our pools."""
    path = () if entry.kind[1] == "Pod" else TEMPLATE
    pool = entry.at(*path, "spec", "nodeSelector", POOL)
    is_sent = isinstance(pool, str) and not entry.at("status")
    if not (is_sent or _is_special(entry, path, around, devices=False)):
        return None
    if is_marked(gang := _replicas(entry, around)) and GANG_BY not in gang.roles[0].annotations:
        return _loose(gang)
    if _joins_native_group(gang):
        return changed(gang, runs_short=True)
    (role,) = gang.roles
    is_member = attempt(group_named, gang.roles, gang.family) is not None
    marks = filter(None, (family.member_annotation for family in families()))
    if is_member or any(key in role.annotations for key in marks):
        return gang
    return _loose(gang) if is_sent else None


def _waits_for_peers(gang: Gang) -> bool:
    nodes = nodes_of(filter(None, (launch_in(role, {}) for role in gang.roles)))
    return nodes is not None and nodes[0] > 1


def _joins_native_group(gang: Gang) -> bool:
    """Or may, where its name is not known yet."""
    return gang.family is None and attempt(reference_of, gang.roles[0]) is not None


def _job(entry: Entry, around: Surroundings) -> Gang:
    names = dict.fromkeys(("job-name", "batch.kubernetes.io/job-name"), entry.name)
    role = _role(entry, "worker", pods_of_job(entry.value, ("spec",)), TEMPLATE, names)
    if has_ranks(entry.value):
        role = changed(role, operator_env={"JOB_COMPLETION_INDEX": UNSEEN})
    deadline = fields.check_shape(entry.value, ("spec", "activeDeadlineSeconds"), int)
    return changed(gang_by_marks(entry, (role,), around), deadline=deadline)


def _replicas(entry: Entry, around: Surroundings) -> Gang:
    if entry.kind[1] != "Pod":
        pods = fields.count(entry.value, ("spec", "replicas"), 1)
        return gang_by_marks(entry, (_role(entry, "replica", pods, TEMPLATE, {}),), around)
    role = _role(entry, entry.name, 1, (), {})
    if entry.at("status") is not None:  # Saved from a cluster, where it had a node.
        pod = {key: value for key, value in role.pod_spec.items() if key != "nodeName"}
        role = changed(role, template={**role.template, "spec": pod})
    return gang_by_marks(entry, (role,), around)


def _loose(gang: Gang) -> Gang:
    loose = _with_minimum(gang, attempt(min, gang.roles[0].replicas, 1))
    return changed(loose, is_elastic=True, runs_short=True, is_loose=True)


def _minimum_for(job: Entry, family: Family) -> int | None:
    return _minimum_in(job, family.minimum_annotation)


def _minimum_in(job: Entry, key: str | None) -> int | None:
    if key is None or (stated := job.annotations.get(key)) is None:
        return None
    return attempt(fields.count_in_text, stated, ("metadata", "annotations", key))


def asked_minimum(job: Entry) -> int:
    """By its own annotation, whichever scheduler that was written for."""
    keys = (GANG_SIZE, *(family.minimum_annotation for family in families()))
    return next(filter(None, (_minimum_in(job, key) for key in keys)), 1)


def pods_of_job(job: Manifest, spec: KeyPath) -> int:
    """How many run at once."""
    parallelism = fields.count(job, (*spec, "parallelism"), 1)
    completions = fields.count(job, (*spec, "completions"), parallelism, 2**31)
    return attempt(lambda: min(known(parallelism), completions))


def _is_special(entry: Entry, path: KeyPath, around: Surroundings, devices: bool) -> bool:
    """Whether its pods are marked for a gang scheduler, or else ask for `devices`."""
    try:
        template = fields.check_shape(entry.value, path, POD_TEMPLATE)
    except FieldError:
        return False
    if is_unknown(template) or dig(template, "spec", "containers") is None:
        return False
    role = Role("pod", 1, 1, template, {}, path)

    def is_addressed() -> bool:
        name = role.pod_spec.get("schedulerName")
        is_misspelt = devices and name and around.meant_by(name)
        return bool(family_of_pods([role], around) or reference_of(role) or is_misspelt)

    def has_devices() -> bool:
        resources = [container.get("resources") or {} for container in role.pod_spec["containers"]]
        amounts = [one.get(key) or {} for one in resources for key in ("requests", "limits")]
        named = (str(name) for one in amounts for name in one if one[name] is not None)
        return any(map(is_device, named))

    may_join = not is_unknown(role.pod_spec) and is_unknown(attempt(reference_of, role))
    if may_join or attempt(is_addressed) is True:
        return True
    return devices and (attempt(is_queued, entry) is True or attempt(has_devices) is True)


def _role(entry: Entry, name: str, pods: int, path: KeyPath, labels: dict[str, str]) -> Role:
    template = fields.pod_template(entry.value, path)
    return Role(name, pods, pods, template, fields.size_of(template), path, labels)


def gang_by_marks(
    entry: Entry, roles: tuple[Role, ...], around: Surroundings, operator: str | None = None
) -> Gang:
    def family() -> Family | None:
        labelled = next(iter(families_asked_by(entry, operator)), None)
        return family_of_pods(roles, around) or labelled

    gang = Gang(
        kind=entry.kind[1],
        name=entry.name,
        namespace=entry.namespace,
        roles=roles,
        minimum=sum(role.replicas for role in roles),
        queue=None,
        scheduler=None,
        entry=entry,
        operator=operator,
        family=attempt(family),
    )
    return enrolled(gang)


def _with_minimum(gang: Gang, minimum: int) -> Gang:
    (role,) = gang.roles
    needed = attempt(min, minimum, role.replicas)
    return changed(gang, roles=(changed(role, minimum=needed),), minimum=minimum)


PROVIDES = (
    Reader(("batch", "Job"), read_job, "any pods"),
    Reader(("", "Pod"), read_member, "any pods"),
    *(
        Reader(("apps", kind), read_member, "any pods")
        for kind in ("Deployment", "StatefulSet", "ReplicaSet")
    ),
    Timer(("batch", "CronJob"), "Job", ("spec", "jobTemplate", "spec")),
)
