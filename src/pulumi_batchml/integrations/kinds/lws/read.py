"""A LeaderWorkerSet, as the gang that each of its replicas is."""

import functools
from typing import Any

from pulumi_batchml.cheap import changed
from pulumi_batchml.core.jobs import fields
from pulumi_batchml.core.jobs.family import Family, family_known_as, first_mark, queue_keys
from pulumi_batchml.core.jobs.membership import enrolled, is_marked
from pulumi_batchml.core.jobs.surroundings import Surroundings
from pulumi_batchml.core.kube.config_text import parse_config
from pulumi_batchml.core.kube.inventory import Entry, Inventory
from pulumi_batchml.core.kube.objects import Manifest, dig
from pulumi_batchml.core.kube.unknown import attempt, is_unknown
from pulumi_batchml.core.model.gang import Gang, Role
from pulumi_batchml.core.schedulers.setup import config_texts, mentions
from pulumi_batchml.integrations.kinds.batch.read import gang_by_marks
from pulumi_batchml.integrations.kinds.lws.keys import NAME_LABEL

LWS = "lws"
GROUP = ("spec", "leaderWorkerTemplate")
LEADER, WORKER = (*GROUP, "leaderTemplate"), (*GROUP, "workerTemplate")
CONFIG_GROUP = "config.lws.x-k8s.io"
PROVIDER = ("gangSchedulingManagement", "schedulerProvider")

_SHAPE = {
    "startupPolicy": str,
    "leaderWorkerTemplate": dict,
    "rolloutStrategy": {"rollingUpdateConfiguration": dict},
}


def read_lws(entry: Entry, around: Surroundings) -> Gang:
    job = entry.value
    fields.required(job, ("spec",), _SHAPE)
    copies = fields.count(job, ("spec", "replicas"), 1)
    size = fields.count(job, (*GROUP, "size"), 1)
    if attempt(lambda: size < 1) is True:
        raise fields.FieldError((*GROUP, "size"), "counts the leader too, so it is at least 1")

    def role(name: str, pods: int, path: tuple[str, ...], is_late: bool = False) -> Role:
        template, labels = fields.pod_template(job, path), {NAME_LABEL: entry.name}
        return Role(name, pods, pods, template, fields.size_of(template), path, labels, is_late)

    if dig(job, *LEADER) is None:
        roles = [role("worker", size, WORKER)]
    else:
        roles = [role("leader", 1, LEADER), role("worker", size - 1, WORKER, waits_for_leader(job))]
    gang = changed(gang_by_marks(entry, tuple(roles), around, LWS), copies=copies)
    return _as_managed(gang, around.inventory) if isinstance(gang.family, Family) else gang


@functools.lru_cache(maxsize=1)
def manager_config(inventory: Inventory) -> tuple[Entry | None, Any]:
    """The controller's ConfigMap, and the scheduler for which that has it make PodGroups."""
    found: tuple[Entry | None, Any] = None, None
    for entry, key, text in config_texts(inventory):
        if mentions(text, CONFIG_GROUP):
            with inventory.reading(entry):
                name = dig(parse_config(text, key), *PROVIDER)
                found = entry, family_known_as(str(name), LWS) if name else None
        elif is_unknown(text) and entry.name.startswith(LWS):
            found = entry, text
    return found


def _as_managed(gang: Gang, inventory: Inventory) -> Gang:
    """The controller makes a PodGroup for each replica, and leaves schedulerName to the user."""
    config, provider = manager_config(inventory)
    if is_unknown(provider) and gang.is_grouped is False:
        return changed(gang, is_grouped=provider)
    if provider is not gang.family or is_marked(gang):
        return gang
    managed = changed(
        gang,
        # The group of a leader that starts first still asks its queue for the whole replica.
        minimum=1 if waits_for_leader(gang.entry.value) else gang.minimum,
        queue=attempt(first_mark, gang.entry.annotations, *queue_keys(LWS)),
        related=(config,),
        group=None,
        operator_groups=True,
        counted_limits="none",
    )
    return enrolled(managed)


def waits_for_leader(job: Manifest) -> bool:
    return attempt(lambda: dig(job, "spec", "startupPolicy") == "LeaderReady") is True


PROVIDES = ()
