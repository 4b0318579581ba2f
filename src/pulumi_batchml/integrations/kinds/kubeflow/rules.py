"""Rules about what Kubeflow's v1 operators do with a job."""

from collections.abc import Iterator

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import WARNING, Fault
from pulumi_batchml.check.rules.operator_facts import FlagFacts, OperatorFacts
from pulumi_batchml.check.rules.rule import rule
from pulumi_batchml.check.rules.subjects import gang_fault, gangs_of
from pulumi_batchml.check.rules.topics import After, HoldsFor
from pulumi_batchml.core.jobs.family import family_known_as, pairings_of
from pulumi_batchml.core.kube.objects import KeyPath
from pulumi_batchml.core.model.controller import Controller
from pulumi_batchml.core.model.gang import Gang, Role
from pulumi_batchml.integrations.kinds.kubeflow.read import MPI, POLICY, TRAINING
from pulumi_batchml.integrations.kinds.kubeflow.release import MPI_RELEASE, TRAINING_RELEASE


@rule(
    "training-failed-job-holds-gpus",
    WARNING,
    gangs_of(TRAINING, MPI),
    TRAINING_RELEASE,
    MPI_RELEASE,
)
def failed_job_holds_nodes(gang: Gang, _: Snapshot) -> Iterator[Fault]:
    """cleanPodPolicy is None by default, so when one pod fails a job the others keep their nodes,
    while the queue counts nothing.

    Fix: set runPolicy.cleanPodPolicy to Running.
    """
    path = ("spec", "runPolicy", "cleanPodPolicy")
    policy = gang.entry.at(*path) or gang.entry.at("spec", "cleanPodPolicy")
    if policy in (None, "None") and gang.replicas > 1:
        problem = "leaves its other pods running when one fails, so they keep their nodes"
        yield gang_fault(gang, problem, "set spec.runPolicy.cleanPodPolicy to Running", path)


@rule("elastic-min-unset", WARNING, gangs_of(TRAINING), TRAINING_RELEASE)
def elastic_minimum(gang: Gang, _: Snapshot) -> Iterator[Fault]:
    """The operator never looks at elasticPolicy when it sizes the gang.

    Fix: set minAvailable to minReplicas plus the master.
    """
    path = ("spec", "elasticPolicy", "minReplicas")
    fewest = gang.entry.at(*path)
    if not fewest or gang.entry.at(*POLICY, "minAvailable") is not None:
        return
    enough = sum(min(role.replicas, fewest) for role in gang.roles)
    if gang.operator_groups and enough < gang.replicas:
        problem = f"could start with {enough} pods, but its group waits for all {gang.replicas}"
        fix = f"set spec.runPolicy.schedulingPolicy.minAvailable to {enough}"
        yield gang_fault(gang, problem, fix, path)


class _Training(OperatorFacts):
    names_pods_after_job = True


class _Mpi(_Training):
    def due_minimum(self, gang: Gang) -> int:
        """The launcher that comes once the workers run cannot be part of the minimum."""
        return gang.replicas - any(role.starts_later for role in gang.roles)

    def late_role_fix(self, role: Role) -> tuple[str, KeyPath]:
        return "set launcherCreationPolicy to AtStartup", ("spec", "launcherCreationPolicy")


class _Flag(FlagFacts):
    """Both take every name that they do not know for an installation of one same scheduler."""

    def flaw(self, name: str, operator: Controller, snapshot: Snapshot) -> tuple[str, str] | None:
        otherwise = family_known_as("any-other-name", self.program)
        title = otherwise.release.title if otherwise else "another scheduler"
        problem = f"takes --{self.flag}={name} for {title}, whose PodGroups nothing reads"
        if (taken := family_known_as(name, self.program)) is None:
            return problem, "remove the flag, and mark the jobs' pod templates instead"
        others = [its.known_as for one, its in pairings_of(self.program) if one is not taken]
        if (meant := snapshot.around.meant_by(name)) and meant in others:
            return problem, f"did you mean {meant}?"
        return None


class _TrainingFlag(_Flag):
    checked_without_jobs = True
    spares_marked_jobs = True


class _MpiFlag(_Flag):
    is_platform_operator = False


_OF_FLAGS = ("operator-flags-valid", "operator-gang-scheduler")

PROVIDES = (
    After("gang-has-controllers", failed_job_holds_nodes, elastic_minimum),
    _Training(TRAINING),
    _Mpi(MPI),
    _TrainingFlag(TRAINING),
    _MpiFlag(MPI),
    HoldsFor(TRAINING_RELEASE, "podgroup-name-clash", *_OF_FLAGS),
    HoldsFor(MPI_RELEASE, "gang-no-depends-on", *_OF_FLAGS),
)
