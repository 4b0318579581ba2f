"""Rules about what one operator does for Volcano, and how the other rules differ by operator."""

from collections.abc import Iterator

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import WARNING, Fault, fault
from pulumi_batchml.check.rules.rule import rule
from pulumi_batchml.check.rules.subjects import gang_fault, gangs_of
from pulumi_batchml.check.rules.topics import After
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.model.controller import Controller
from pulumi_batchml.core.model.gang import Gang
from pulumi_batchml.integrations.kinds.kubeflow.read import TRAINING
from pulumi_batchml.integrations.kinds.kubeflow.release import TRAINING_RELEASE
from pulumi_batchml.integrations.kinds.lws.read import LWS
from pulumi_batchml.integrations.kinds.mpi.read import MPI
from pulumi_batchml.integrations.kinds.ray.read import NO_MAXIMUM, RAY, borrows_cluster
from pulumi_batchml.integrations.kinds.ray.release import RAY_RELEASE
from pulumi_batchml.integrations.kinds.ray.scheduler_limits import RayJobLimit, Unsupported
from pulumi_batchml.integrations.kinds.spark.read import SPARK
from pulumi_batchml.integrations.kinds.spark.release import SPARK_RELEASE
from pulumi_batchml.integrations.kinds.trainer.read import TRAINER
from pulumi_batchml.integrations.kinds.trainer.release import TRAINER_RELEASE
from pulumi_batchml.integrations.schedulers.volcano.read import VOLCANO

MAKE_PODS_EARLY = (RAY_RELEASE,)
COUNT_ONLY_REQUESTS = (TRAINING_RELEASE, TRAINER_RELEASE)
UNDERSTATE_SIZE = (SPARK_RELEASE,)
IGNORE_QUEUE_ANNOTATION = (TRAINING_RELEASE, TRAINER_RELEASE, RAY_RELEASE)

QUEUE_FIELDS: dict[str | None, str] = {
    TRAINING: "spec.runPolicy.schedulingPolicy.queue",
    MPI: "spec.runPolicy.schedulingPolicy.queue",
    RAY: "the job's label volcano.sh/queue-name",
    SPARK: "spec.batchSchedulerOptions.queue",
    LWS: "the LeaderWorkerSet's own annotations",
    TRAINER: "the annotations of the runtime's template, or in spec.runtimePatches",
}
WHOLE_SIZE_FIELDS: dict[str | None, tuple[str, ...]] = {
    SPARK: ("spec", "batchSchedulerOptions", "resources")
}
"""Where a job states the size that alone holds room for the pods which come later."""

_RAY = gangs_of(RAY)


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


@rule("ray-replicas-out-of-range", WARNING, _RAY, RAY_RELEASE)
def replicas_in_range(gang: Gang, _: Snapshot) -> Iterator[Fault]:
    """KubeRay clamps replicas when it makes pods, but not when it tells Volcano the gang's size.

    Fix: keep replicas between minReplicas and maxReplicas.
    """
    if gang.family is not VOLCANO or gang.is_elastic:
        return
    for role in [role for role in gang.active_roles if "workerGroupSpecs" in role.path]:
        group = gang.entry.at(*role.path[:-1])
        asked, fewest = group.get("replicas") or 0, group.get("minReplicas") or 0
        most = NO_MAXIMUM if group.get("maxReplicas") is None else group["maxReplicas"]
        if not fewest <= asked <= most:
            real = min(max(asked, fewest), most)
            problem = (
                f"will have {real} replicas of {role.name}, but its queue is charged for {asked}"
            )
            yield gang_fault(
                gang, problem, f"set replicas to {real}", (*role.path[:-1], "replicas")
            )
            return


@rule("ray-autoscale-head-only", WARNING, _RAY, RAY_RELEASE)
def head_only(gang: Gang, _: Snapshot) -> Iterator[Fault]:
    """With autoscaling the gang is each group's minReplicas, which is 0 by default.

    Fix: set minReplicas to the workers that the job cannot start without.
    """
    workers = [role for role in gang.active_roles if "workerGroupSpecs" in role.path]
    if gang.family is VOLCANO and workers and gang.is_elastic and gang.minimum == 1:
        problem = "is a gang of only its head, so its workers will start one by one"
        fix = "set minReplicas to the workers that it cannot start without"
        yield gang_fault(gang, problem, fix, (*workers[0].path[:-1], "minReplicas"))


@rule("kuberay-podgroup-leak", WARNING, _RAY, "KubeRay before 1.7")
def pod_group_leak(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """Older releases keep a RayJob's PodGroup, and so its share of the queue: when it has finished
    (before 1.6), and while it is suspended (before 1.7).

    Fix: upgrade KubeRay to 1.7.
    """
    operator = snapshot.around.operator(RAY, gang.namespace)
    if not (gang.kind == "RayJob" and operator and operator.version and gang.family is VOLCANO):
        return
    if operator.version < (1, 7):
        state = "finished or suspended" if operator.version < (1, 6) else "suspended"
        problem = f"keeps the PodGroups of {state} RayJobs, which hold their queue's capacity"
        path = (*operator.path, "image")
        yield fault(operator.entry, problem, "upgrade KubeRay to 1.7", path, [gang.entry])


def _unsupported_by_kuberay(job: Entry, _: Controller | None) -> Unsupported | None:
    if not borrows_cluster(job):
        return None
    return Unsupported("clusterSelector", "give it a rayClusterSpec instead", "clusterSelector")


PROVIDES = (
    After("elastic-min-unset", priority_on_pods),
    After("rayjob-keeps-cluster", replicas_in_range, head_only, pod_group_leak),
    RayJobLimit(VOLCANO, _unsupported_by_kuberay),
)
