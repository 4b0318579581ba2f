"""Rules about what Kubeflow's v1 operators do with a job."""

from collections.abc import Iterator

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import ERROR, WARNING, Fault, error_if
from pulumi_batchml.check.rules.operator_facts import FlagFacts, OperatorFacts
from pulumi_batchml.check.rules.rule import INTEGRATIONS, rule
from pulumi_batchml.check.rules.runs import TORCHRUN
from pulumi_batchml.check.rules.subjects import gang_fault, gangs_of
from pulumi_batchml.check.rules.topics import After, HoldsFor
from pulumi_batchml.check.rules.training import or_prepare
from pulumi_batchml.core.jobs.family import family_known_as, pairings_of
from pulumi_batchml.core.jobs.torchrun import UNSEEN, launch_of, launches, nodes_of
from pulumi_batchml.core.model.controller import Controller
from pulumi_batchml.core.model.gang import Gang
from pulumi_batchml.integrations.kinds.kubeflow.growth_rules import elastic_can_grow
from pulumi_batchml.integrations.kinds.kubeflow.ranks import (
    gets_no_address,
    main_container,
    names_an_address,
    workers_within,
)
from pulumi_batchml.integrations.kinds.kubeflow.read import POLICY, TRAINING
from pulumi_batchml.integrations.kinds.kubeflow.release import TRAINING_RELEASE
from pulumi_batchml.integrations.kinds.kubeflow.training import ELASTIC
from pulumi_batchml.integrations.kinds.mpi.read import MPI


@rule(
    "training-failed-job-holds-gpus",
    WARNING,
    gangs_of(TRAINING, MPI),
    TRAINING_RELEASE,
    INTEGRATIONS,
)
def failed_job_holds_nodes(gang: Gang, _: Snapshot) -> Iterator[Fault]:
    """cleanPodPolicy is None by default, so when one pod fails a job the others keep their nodes,
    while the queue counts nothing. A job that restarts its pods without limit never fails.

    Fix: set runPolicy.cleanPodPolicy to Running.
    """
    path = ("spec", "runPolicy", "cleanPodPolicy")
    policy = gang.entry.at(*path) or gang.entry.at("spec", "cleanPodPolicy")
    if policy in (None, "None") and gang.replicas > 1 and _can_fail(gang):
        problem = "leaves its other pods running when one fails, so they keep their nodes"
        yield gang_fault(gang, problem, "set spec.runPolicy.cleanPodPolicy to Running", path)


def _can_fail(gang: Gang) -> bool:
    limits = (gang.entry.at("spec", "runPolicy", "backoffLimit"), gang.deadline)
    if gang.kind == "MPIJob" or any(limit is not None for limit in limits):
        return True
    default = "OnFailure" if gang.kind in ("PyTorchJob", "PaddleJob") else "Never"
    policies = (gang.entry.at(*role.path[:-1], "restartPolicy") or default for role in gang.roles)
    return any(policy not in ("OnFailure", "Always") for policy in policies)


@rule("pytorch-workers-no-address", WARNING, gangs_of(TRAINING), TRAINING_RELEASE)
def workers_have_no_address(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """Without a Master or an elasticPolicy, the operator gives Workers neither a rank nor an
    address. `torchrun-ranks-meet` judges a command that shows its torchrun.

    Fix: make one of the Workers the Master, or let `batchml prepare` give them both.
    """
    if not gets_no_address(gang) or launch_of(role := gang.roles[0]) or role.replicas < 2:
        return
    container = main_container(role.pod_spec)
    if not (names_an_address(container) or container.get("envFrom")):
        problem = f"has {role.replicas} Workers and no Master, so none is told where the others are"
        fix = or_prepare("make one of them the Master", snapshot)
        yield gang_fault(gang, problem, fix, role.path[:-1])


@rule(
    "elastic-policy-outranked",
    WARNING,
    gangs_of(TRAINING),
    TRAINING_RELEASE,
    unless=("torchrun-nnodes-match", "gang-min-below-nnodes"),
    explains=("elastic-min-unset",),
)
def elastic_policy_outranked(gang: Gang, snapshot: Snapshot) -> Iterator[Fault]:
    """torchrun's --nnodes outranks an elasticPolicy. A job with one number there is not elastic.

    Fix: keep minReplicas and maxReplicas within --nnodes, as `batchml prepare` does.
    """
    path = ("spec", "elasticPolicy")
    if gang.entry.at(*path) is None or not (nodes := nodes_of(launches(gang))) or nodes[1] < 2:
        return
    fewest, most = workers_within(nodes, gang)
    for key in ("minReplicas", "maxReplicas"):
        if (value := gang.entry.at(*path, key)) and not fewest <= value <= most:
            span = str(fewest) if fewest == most else f"{fewest} to {most}"
            problem = f"has a {key} of {value}, but its torchrun trains only on {span} Workers"
            fix = or_prepare("remove --nnodes to make it elastic", snapshot)
            yield gang_fault(gang, problem, fix, (*path, key))
            return


@rule(
    "elastic-policy-counts-pods",
    WARNING,
    gangs_of(TRAINING),
    TRAINING_RELEASE,
    unless=("torchrun-nnodes-match",),
)
def elastic_policy_counts_pods(gang: Gang, _: Snapshot) -> Iterator[Fault]:
    """The operator gives torchrun an elasticPolicy's bounds as its nodes, and by default the number
    of Workers. torchrun counts the Master too.

    Fix: let minReplicas and maxReplicas span all of the job's pods.
    """
    if gang.kind != "PyTorchJob" or gang.entry.at(*ELASTIC) is None:
        return
    found = launches(gang)
    if any(one.settings.get("nnodes") != UNSEEN or not one.has_all_flags for one in found):
        return  # Its flag outranks the policy.
    pods = sum(one.role.replicas for one in found) or gang.replicas
    workers = sum(role.replicas for role in gang.roles if role.name == "Worker")
    low, high = (gang.entry.at(*ELASTIC, key) for key in ("minReplicas", "maxReplicas"))
    fewest, most = low or high or workers, high or low or workers
    is_scaled = bool(gang.entry.at(*ELASTIC, "metrics"))
    if most < pods and not (is_scaled and most < workers):
        cause = "leaves out the Master" if most == workers else "is below its replicas"
        problem = (
            f"has {pods} pods, but its elasticPolicy {cause} and tells torchrun of at most "
            f"{most}, so {pods - most} will never join"
        )
        keys = "maxReplicas" if low and high else "minReplicas and maxReplicas"
        yield gang_fault(gang, problem, f"set {keys} to {pods} in spec.elasticPolicy", ELASTIC)
    elif fewest > gang.replicas and not is_scaled:
        problem = f"has {gang.replicas} pods, but its elasticPolicy has torchrun wait for {fewest}"
        fix = f"set minReplicas to {pods} in spec.elasticPolicy"
        yield gang_fault(gang, problem, fix, ELASTIC)


@rule("elastic-policy-standalone", ERROR, gangs_of(TRAINING), TRAINING_RELEASE, TORCHRUN)
def elastic_policy_standalone(gang: Gang, _: Snapshot) -> Iterator[Fault]:
    """For `standalone` the operator sets an empty PET_STANDALONE, which torchrun fails to read as
    a number. A warning where the command does not show its torchrun.

    Fix: remove it. A job of one pod needs no such setting.
    """
    if gang.entry.at(*(path := (*ELASTIC, "standalone"))):
        problem = "sets standalone in its elasticPolicy, with which torchrun exits at once"
        severity = error_if(bool(launches(gang)))
        yield gang_fault(gang, problem, "remove spec.elasticPolicy.standalone", path, (), severity)


@rule("elastic-etcd-has-host", WARNING, gangs_of(TRAINING), TRAINING_RELEASE, TORCHRUN)
def elastic_etcd_has_host(gang: Gang, _: Snapshot) -> Iterator[Fault]:
    """Without rdzvHost the operator sends torchrun to the first Worker. That serves c10d, but
    torchrun starts no etcd there.

    Fix: use c10d, or name the etcd Service in rdzvHost.
    """
    backend = gang.entry.at(*(path := (*ELASTIC, "rdzvBackend")))
    if backend not in ("etcd", "etcd-v2") or gang.entry.at(*ELASTIC, "rdzvHost"):
        return
    if not any("etcd" in str(role.pod_spec["containers"]) for role in gang.roles):
        problem = f"meets through {backend} on its first Worker, which runs none"
        fix = "set spec.elasticPolicy.rdzvBackend to c10d, or set rdzvHost there to your etcd"
        yield gang_fault(gang, problem, fix, path)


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


class KubeflowFacts(OperatorFacts):
    names_pods_after_job = True


class KubeflowFlag(FlagFacts):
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


class _TrainingFlag(KubeflowFlag):
    checked_without_jobs = True
    spares_marked_jobs = True


OF_FLAGS = ("operator-flags-valid", "operator-gang-scheduler", "operator-watches-namespace")

PROVIDES = (
    After("gang-has-controllers", failed_job_holds_nodes, elastic_minimum, elastic_can_grow),
    After("torchrun-ranks-meet", workers_have_no_address, elastic_policy_outranked),
    After(
        "torchrun-settings-agree",
        elastic_policy_counts_pods,
        elastic_policy_standalone,
        elastic_etcd_has_host,
    ),
    KubeflowFacts(TRAINING),
    _TrainingFlag(TRAINING),
    HoldsFor(TRAINING_RELEASE, "podgroup-name-clash", *OF_FLAGS),
)
