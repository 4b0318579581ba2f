"""What the MPI operator does for the pods of a job."""

from pulumi_batchml.core.model.gang import Gang, Role
from pulumi_batchml.integrations.kinds.kubeflow.training import KubeflowTraining
from pulumi_batchml.integrations.kinds.mpi.read import MPI


class _Mpi(KubeflowTraining):
    def needs_dns_policy(self, gang: Gang, role: Role) -> bool:
        return not role.pod_spec.get("hostNetwork")  # The operator then sets it.


PROVIDES = (_Mpi(MPI),)
