"""What part each object has in a check."""

from pulumi_batchml.check.analysis.integration_kinds import own_kinds
from pulumi_batchml.check.analysis.node_classes import AUTO_MODE_CLASS
from pulumi_batchml.check.analysis.pool_versions import NODE_CLASS_KINDS, POOL_KINDS
from pulumi_batchml.core.jobs.checked_kinds import Timer
from pulumi_batchml.core.jobs.family import families
from pulumi_batchml.core.jobs.readers import GANG_KINDS
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import RBAC
from pulumi_batchml.core.schedulers.setup import CONFIG_MAP
from pulumi_batchml.integrations import registry

_JOBS = {
    *GANG_KINDS,
    *(one.kind for one in registry.provided("read", Timer)),
    ("batch", "Job"),
    ("", "Pod"),
}
_GROUPS = {kind for family in families() for kind in family.group_kinds}
_MACHINES = (*POOL_KINDS, *NODE_CLASS_KINDS, AUTO_MODE_CLASS)
_OWN_GROUPS = {group for own in own_kinds() for group in own.groups}
_PROGRAMS = (*(family.pod_name.partition("-")[0] for family in families()), "manager-config")
_BESIDE_JOBS = ("Service", "ServiceAccount", "Secret", "Kustomization", "CustomResourceDefinition")


def is_job(entry: Entry) -> bool:
    return entry.kind in _JOBS


def is_of_platform(entry: Entry) -> bool:
    """Pools, queues, and the settings of the programs that serve them."""
    if entry.kind == CONFIG_MAP:
        return any(program in entry.name for program in _PROGRAMS)
    return entry.kind in _MACHINES or (entry.kind[0] in _OWN_GROUPS and entry.kind not in _GROUPS)


def is_of_cluster(entry: Entry) -> bool:
    """Whether it may bear on any job, and not only on those that it was written with."""
    if entry.kind == CONFIG_MAP:
        return is_of_platform(entry)
    return not (is_job(entry) or entry.kind[1] in _BESIDE_JOBS or entry.kind[0] == RBAC)
