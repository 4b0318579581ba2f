"""JobSet, which leaves grouping to the marks on its pods."""

from pulumi_batchml.cheap import changed
from pulumi_batchml.core.jobs import fields
from pulumi_batchml.core.jobs.checked_kinds import Reader
from pulumi_batchml.core.jobs.surroundings import Surroundings
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import KeyPath, Manifest, dig
from pulumi_batchml.core.model.gang import Gang, Role
from pulumi_batchml.integrations.kinds.batch.read import gang_by_marks, pods_of_job

JOBSET = "jobset"

_JOBSET_SHAPE = {
    "startupPolicy": dict,
    "replicatedJobs": [{"name": str, "dependsOn": [{"name": str, "status": str}]}],
}


def read_jobset(entry: Entry, around: Surroundings) -> Gang:
    roles = jobset_roles(entry.value, ("spec",), entry.name)
    return in_phases(gang_by_marks(entry, roles, around, JOBSET), entry.at("spec"))


def jobset_roles(holder: Manifest, base: KeyPath, name: str) -> tuple[Role, ...]:
    spec = fields.required(holder, base, _JOBSET_SHAPE)
    jobs = fields.required(holder, (*base, "replicatedJobs"), list)
    in_order = dig(spec, "startupPolicy", "startupPolicyOrder") == "InOrder"
    roles = []
    for index, job in enumerate(jobs):
        at = (*base, "replicatedJobs", index)
        role = fields.required(holder, (*at, "name"), str)
        copies = fields.count(holder, (*at, "replicas"), 1)
        pods = copies * pods_of_job(holder, (*at, "template", "spec"))
        path = (*at, "template", "spec", "template")
        template = fields.pod_template(holder, path)
        labels = {
            "jobset.sigs.k8s.io/jobset-name": name,
            "jobset.sigs.k8s.io/replicatedjob-name": role,
        }
        later = bool(job.get("dependsOn")) or (in_order and index > 0)
        roles.append(
            Role(role, pods, pods, template, fields.size_of(template), path, labels, later)
        )
    return tuple(roles)


def in_phases(gang: Gang, jobset: Manifest) -> Gang:
    """With no group, a job that others wait to see finished needs no room beside them."""
    if gang.is_grouped is not False:
        return gang
    waits = [wait for job in jobset["replicatedJobs"] for wait in job.get("dependsOn") or ()]
    earlier = {wait.get("name") for wait in waits if wait.get("status") == "Complete"}
    roles = tuple(changed(r, minimum=0) if r.name in earlier else r for r in gang.roles)
    return changed(gang, roles=roles, minimum=sum(role.minimum for role in roles))


PROVIDES = (Reader(("jobset.x-k8s.io", "JobSet"), read_jobset),)
