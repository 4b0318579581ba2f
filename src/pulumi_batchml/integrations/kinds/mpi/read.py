"""An MPIJob, as the MPI operator turns it into workers and a launcher's Job."""

from collections.abc import Iterable
from dataclasses import dataclass

from pulumi_batchml.cheap import changed
from pulumi_batchml.core.jobs import fields
from pulumi_batchml.core.jobs.gang_flags import GangFlag
from pulumi_batchml.core.jobs.surroundings import Surroundings
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.kube.objects import KeyPath, Manifest
from pulumi_batchml.core.kube.unknown import attempt
from pulumi_batchml.core.model.gang import Added, Gang
from pulumi_batchml.errors import suggest
from pulumi_batchml.integrations.kinds.kubeflow.read import KubeflowReader
from pulumi_batchml.integrations.kinds.mpi.keys import (
    AFTER_WORKERS,
    AT_STARTUP,
    CREATION,
    ROLE_LABEL,
)

MPI = "mpi-operator"

_SHAPE = {"slotsPerWorker": int, "runLauncherAsWorker": bool, "sshAuthMountPath": str}
_CHOICES: dict[KeyPath, tuple[str, ...]] = {
    CREATION: (AT_STARTUP, AFTER_WORKERS),
    ("spec", "mpiImplementation"): ("OpenMPI", "Intel", "MPICH"),
}


@dataclass(frozen=True)
class MpiReader(KubeflowReader):
    program = MPI
    role_label = ROLE_LABEL
    overwrites_scheduler = True

    def read_among(self, entry: Entry, around: Surroundings) -> Gang:
        fields.check_shape(entry.value, ("spec",), _SHAPE)
        fields.count(entry.value, ("spec", "slotsPerWorker"), 1)
        for path, choices in _CHOICES.items():
            attempt(_check_choice, entry, path, choices)
        return super().read_among(entry, around)

    def _as_made(self, gang: Gang) -> Gang:
        is_late = attempt(lambda: gang.entry.at(*CREATION) == AFTER_WORKERS)
        roles = (changed(r, starts_later=r.name == "Launcher" and is_late) for r in gang.roles)
        return changed(
            gang,
            roles=tuple(roles),
            waits_for_queue=False,
            counted_limits="all",
            recreates_pods=False,
        )

    def _check_role(self, role: str, replicas: int, template: Manifest, path: KeyPath) -> None:
        """The operator would only leave an Event, and never start the job."""
        super()._check_role(role, replicas, template, path)
        if not replicas:
            raise fields.FieldError((*path[:-1], "replicas"), "must be at least 1; set it")

    def injected(self, role: str, roles: Iterable[str]) -> tuple[Added, ...]:
        return ()


def _check_choice(entry: Entry, path: KeyPath, choices: tuple[str, ...]) -> None:
    if (value := entry.at(*path)) is not None and value not in choices:
        raise fields.FieldError(path, f"cannot be {value}; {suggest(str(value), choices)}")


PROVIDES = (GangFlag(MPI, "gang-scheduling"),)
