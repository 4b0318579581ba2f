"""What the MPI operator makes of an MPIJob."""

from collections.abc import Mapping, Sequence

from pulumi_batchml.core.jobs.products import CONFIG_MAPS, JOBS, SECRETS, SERVICES, Products
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.model.gang import Role


class _Mpi(Products):
    kinds = (("kubeflow.org/v2beta1", "MPIJob"),)
    own_volumes = ("mpi-job-config", "ssh-auth")

    def objects(self, job: Entry, roles: Sequence[Role]) -> Mapping[str, int]:
        return dict.fromkeys((SERVICES, CONFIG_MAPS, SECRETS, JOBS), 1)


PROVIDES = (_Mpi(),)
