"""Rules about what Kubeflow's v1 operators do with a job."""

from collections.abc import Iterator

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import ERROR, WARNING, Fault
from pulumi_batchml.check.rules.rule import rule
from pulumi_batchml.check.rules.subjects import gang_fault, gangs_of
from pulumi_batchml.core.model.gang import Gang
from pulumi_batchml.integrations.kinds.kubeflow.read import MPI, TRAINING
from pulumi_batchml.integrations.kinds.kubeflow.release import MPI_RELEASE, TRAINING_RELEASE
from pulumi_batchml.integrations.schedulers.kai.read import KAI
from pulumi_batchml.integrations.schedulers.volcano.read import VOLCANO

_POLICY = ("spec", "runPolicy", "schedulingPolicy")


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
    if not fewest or gang.entry.at(*_POLICY, "minAvailable") is not None:
        return
    enough = sum(min(role.replicas, fewest) for role in gang.roles)
    if gang.operator_groups and enough < gang.replicas:
        problem = f"could start with {enough} pods, but its group waits for all {gang.replicas}"
        fix = f"set spec.runPolicy.schedulingPolicy.minAvailable to {enough}"
        yield gang_fault(gang, problem, fix, path)


@rule("gang-priority-on-pod-only", WARNING, gangs_of(TRAINING), TRAINING_RELEASE)
def priority_on_pods(gang: Gang, _: Snapshot) -> Iterator[Fault]:
    """A queue is ordered by the group's priority, which the operator never takes from the pods.

    Fix: set schedulingPolicy.priorityClass too.
    """
    if gang.family is not VOLCANO or not gang.operator_groups or gang.priority_class:
        return
    for role in [role for role in gang.roles if role.pod_spec.get("priorityClassName")][:1]:
        name = role.pod_spec["priorityClassName"]
        problem = f"gives {role.name} the priority {name}, but waits in its queue with the default"
        fix = f"set spec.runPolicy.schedulingPolicy.priorityClass to {name}"
        yield gang_fault(gang, problem, fix, ("spec", "priorityClassName"), role=role)


@rule("kai-replicas-explicit", ERROR, gangs_of(TRAINING, MPI), KAI)
def replicas_explicit(gang: Gang, _: Snapshot) -> Iterator[Fault]:
    """KAI adds up the replicas as they are written, and makes no group if a role has none.

    Fix: give each role its replicas.
    """
    if gang.family is not KAI or not gang.is_grouped:
        return
    if gang.entry.at(*_POLICY, "minAvailable") or gang.entry.at(
        "spec", "elasticPolicy", "minReplicas"
    ):
        return
    for role in [role for role in gang.roles if not gang.entry.at(*role.path[:-1], "replicas")][:1]:
        problem = f"{role.name} states no replicas, so KAI will make no group and place no pod"
        yield gang_fault(gang, problem, "write them out, or remove the role", role.path[:-1])
