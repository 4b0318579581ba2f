"""What Trainer makes of a TrainJob: a JobSet of the same name."""

from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import KeyPath, dig
from pulumi_batchml.core.model.gang import Role
from pulumi_batchml.integrations.kinds.jobset.products import JobSetProducts
from pulumi_batchml.integrations.kinds.trainer.read import GROUP, is_sized_by_job


class _Trainer(JobSetProducts):
    kinds = ((GROUP, "TrainJob"),)
    own_volumes = ("mpi-ssh-auth", "mpi-hostfile")

    def _completions(self, job: Entry, role: Role) -> int | None:
        return role.replicas

    def field(self, job: Entry, role: Role, path: KeyPath) -> tuple[Entry, KeyPath]:
        is_size = path[2:3] == ("resources",) and dig(role.pod_spec, *path[:2], "name") == "node"
        if is_size and role.entry and is_sized_by_job(role, role.entry):
            return job, ("spec", "trainer", "resourcesPerNode", *path[3:])
        return super().field(job, role, path)


PROVIDES = (_Trainer(),)
