"""What the training operator makes of its kinds."""

from collections.abc import Mapping, Sequence

from pulumi_batchml.core.jobs.products import CONFIG_MAPS, SERVICES, Products
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.model.gang import Role

_KINDS = ("PyTorchJob", "TFJob", "XGBoostJob", "PaddleJob", "JAXJob", "MPIJob")


class _Training(Products):
    kinds = tuple(("kubeflow.org", kind) for kind in _KINDS)
    own_volumes = ("mpi-job-config", "mpi-job-kubectl")

    def objects(self, job: Entry, roles: Sequence[Role]) -> Mapping[str, int]:
        if job.kind[1] == "MPIJob":
            return {CONFIG_MAPS: 1}
        return {SERVICES: sum(role.minimum for role in roles)}


PROVIDES = (_Training(),)
