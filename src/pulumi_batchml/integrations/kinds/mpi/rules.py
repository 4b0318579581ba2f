"""Rules about what the MPI operator does with a job."""

import re
from collections.abc import Iterator

from pulumi_batchml.check.analysis.launchers import MPI_RANKS
from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import WARNING, Fault
from pulumi_batchml.check.rules.rule import rule
from pulumi_batchml.check.rules.runs import Run, runs_that
from pulumi_batchml.check.rules.subjects import gang_fault
from pulumi_batchml.check.rules.topics import After, HoldsFor
from pulumi_batchml.core.kube.objects import KeyPath
from pulumi_batchml.core.model.gang import Gang, Role
from pulumi_batchml.integrations.kinds.kubeflow.release import TRAINING_RELEASE
from pulumi_batchml.integrations.kinds.kubeflow.rules import OF_FLAGS, KubeflowFacts, KubeflowFlag
from pulumi_batchml.integrations.kinds.mpi.keys import AT_STARTUP, CREATION
from pulumi_batchml.integrations.kinds.mpi.read import MPI
from pulumi_batchml.integrations.kinds.mpi.release import MPI_RELEASE
from pulumi_batchml.integrations.kinds.mpi.ssh_rules import key_usable, workers_run_sshd

_OWN_SLOTS = re.compile(r"oversubscribe|hostfile|machinefile| -H | --?host ", re.IGNORECASE)


@rule(
    "mpi-slots-cover-ranks",
    WARNING,
    runs_that(lambda run: run.has_command and run.gang.kind == "MPIJob"),
    MPI_RELEASE,
    TRAINING_RELEASE,
)
def slots_cover_ranks(run: Run, _: Snapshot) -> Iterator[Fault]:
    """slotsPerWorker is 1 by default, whatever a worker's GPUs, and Open MPI refuses to start more
    ranks than its hosts have slots. The job fails only once it has its nodes.

    Fix: set slotsPerWorker to the ranks of one worker.
    """
    gang, spec = run.gang, run.entry.at("spec")
    if spec.get("mpiImplementation") not in (None, "OpenMPI"):
        return
    call = next((one for one in run.launchers if one.role.name == "Launcher"), None)
    if call is None or not (ranks := call.count(*MPI_RANKS)):
        return
    hosts = gang.replicas - (not spec.get("runLauncherAsWorker"))
    slots = hosts * (spec.get("slotsPerWorker") or 1)
    env = call.role.pod_spec["containers"][call.container].get("env")
    if 0 < slots < ranks[1] and not _OWN_SLOTS.search(f" {' '.join(call.arguments)} {env}"):
        problem = f"starts {ranks[1]} ranks, and its hosts have {slots} slots in all"
        fix = f"set spec.slotsPerWorker to {-(-ranks[1] // hosts)}, or start fewer ranks"
        yield gang_fault(gang, problem, fix, ("spec", "slotsPerWorker"))


class _Mpi(KubeflowFacts):
    def due_minimum(self, gang: Gang) -> int:
        """The launcher that comes once the workers run cannot be part of the minimum."""
        return gang.replicas - any(role.starts_later for role in gang.roles)

    def late_role_fix(self, role: Role) -> tuple[str, KeyPath]:
        return f"set launcherCreationPolicy to {AT_STARTUP}", CREATION


PROVIDES = (
    After("elastic-policy-outranked", slots_cover_ranks, key_usable, workers_run_sshd),
    _Mpi(MPI),
    KubeflowFlag(MPI),
    HoldsFor(MPI_RELEASE, "training-failed-job-holds-gpus", "gang-no-depends-on", *OF_FLAGS),
)
