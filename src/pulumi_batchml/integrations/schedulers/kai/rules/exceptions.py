"""Rules about what KAI makes of one operator's jobs."""

from collections.abc import Iterator

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import ERROR, Fault
from pulumi_batchml.check.rules.rule import rule
from pulumi_batchml.check.rules.subjects import gang_fault, gangs_of
from pulumi_batchml.check.rules.topics import After
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.model.controller import Controller
from pulumi_batchml.core.model.gang import Gang
from pulumi_batchml.integrations.kinds.jobset.read import JOBSET
from pulumi_batchml.integrations.kinds.kubeflow.read import POLICY, TRAINING
from pulumi_batchml.integrations.kinds.lws.read import LWS
from pulumi_batchml.integrations.kinds.mpi.read import MPI
from pulumi_batchml.integrations.kinds.ray.read import submission_mode
from pulumi_batchml.integrations.kinds.ray.scheduler_limits import (
    NO_RAY_JOBS,
    RayJobLimit,
    Unsupported,
)
from pulumi_batchml.integrations.kinds.trainer.read import TRAINER
from pulumi_batchml.integrations.schedulers.kai.read import KAI

LATE_ROLES_LEFT_OUT = (MPI, JOBSET, LWS, TRAINER)
"""The operators from whose gangs it leaves out the roles that start later."""
_OF_SUBMITTERS = ("submitterPodTemplate", "submitterConfig")


@rule("kai-replicas-explicit", ERROR, gangs_of(TRAINING, MPI), KAI)
def replicas_explicit(gang: Gang, _: Snapshot) -> Iterator[Fault]:
    """KAI adds up the replicas as they are written, and makes no group if a role has none.

    Fix: give each role its replicas.
    """
    if gang.family is not KAI or not gang.is_grouped:
        return
    if gang.entry.at(*POLICY, "minAvailable") or gang.entry.at(
        "spec", "elasticPolicy", "minReplicas"
    ):
        return
    for role in [role for role in gang.roles if not gang.entry.at(*role.path[:-1], "replicas")][:1]:
        problem = f"{role.name} states no replicas, so KAI will make no group and place no pod"
        fix = "write them out" + ", or remove the role" * (role.name not in ("Master", "Launcher"))
        yield gang_fault(gang, problem, fix, role.path[:-1])


def _unsupported_by_kuberay(job: Entry, operator: Controller | None) -> Unsupported | None:
    if operator and operator.version and operator.version < (1, 6):
        fix = f"{NO_RAY_JOBS.fix}, or upgrade {operator.entry.reference} to 1.6 or later"
        return NO_RAY_JOBS._replace(fix=fix)
    if (mode := submission_mode(job)) == "K8sJobMode":
        fix = "set spec.submissionMode to SidecarMode"
        if refused := [key for key in _OF_SUBMITTERS if job.at("spec", key)]:
            fix += f", and remove {' and '.join(refused)}"
        return Unsupported(mode, fix, "submissionMode")
    return None


PROVIDES = (
    After("elastic-min-unset", replicas_explicit),
    RayJobLimit(KAI, _unsupported_by_kuberay),
)
