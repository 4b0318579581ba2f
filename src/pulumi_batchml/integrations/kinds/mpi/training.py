"""What the MPI operator does for the pods of a job."""

from pulumi_batchml.check.rules.training_facts import ROOTS_KEYS, Ssh, role_named
from pulumi_batchml.core.model.gang import Gang, Role
from pulumi_batchml.integrations.kinds.kubeflow.training import KubeflowTraining
from pulumi_batchml.integrations.kinds.mpi.read import MPI

_KEYS = ("spec", "sshAuthMountPath")


class _Mpi(KubeflowTraining):
    def needs_dns_policy(self, gang: Gang, role: Role) -> bool:
        return not role.pod_spec.get("hostNetwork")  # The operator then sets it.

    def ssh(self, gang: Gang) -> Ssh | None:
        launcher, worker = role_named(gang, "Launcher"), role_named(gang, "Worker")
        if not (launcher and worker):
            return None
        return Ssh(launcher, worker, gang.entry.at(*_KEYS) or ROOTS_KEYS, ".".join(_KEYS), _KEYS)


PROVIDES = (_Mpi(MPI),)
