"""Rules for Kueue with one kind of job, or with one scheduler."""

from collections.abc import Iterator

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import (
    ERROR,
    WARNING,
    Fault,
    error_if,
    fault,
)
from pulumi_batchml.check.rules.rule import rule
from pulumi_batchml.check.rules.scheduler_facts import scheduler_facts
from pulumi_batchml.core.kube.objects import KeyPath, spell
from pulumi_batchml.core.kube.placement import label_text
from pulumi_batchml.integrations.kinds.ray.keys import SUBMITTER
from pulumi_batchml.integrations.kinds.ray.read import CLUSTER_PATHS
from pulumi_batchml.integrations.kueue import keys
from pulumi_batchml.integrations.kueue.exceptions import BUILT_ON_PODS, POD, RAY, SPARK
from pulumi_batchml.integrations.kueue.jobs import Job
from pulumi_batchml.integrations.kueue.queue_rules import job_fault, queued_jobs
from pulumi_batchml.integrations.kueue.release import KUEUE_RELEASE

_VOLCANO_JOB = ("batch.volcano.sh", "Job")
_PLACEHOLDERS = "kueue-gates-placeholders"
_MOST_POD_SETS = 18


@rule(
    "kueue-job-supported",
    ERROR,
    queued_jobs,
    KUEUE_RELEASE,
    explains=("rayjob-keeps-cluster",),
    decides_fit=True,
)
def job_supported(job: Job, _: Snapshot) -> Iterator[Fault]:
    """Kueue refuses a RayJob that keeps its cluster, Ray's autoscaler or Spark's dynamic allocation
    in a job that is not marked elastic, Spark's client mode, and more than 18 roles. Its webhook
    also makes a Ray group without rayStartParams invalid.

    Fix: change the field that the finding names.
    """
    for path, problem, fix in _unsupported(job) if job.is_queued_whole else ():
        severity = error_if(job.kueue.is_seen)
        yield job_fault(
            job, f"{problem}, so it is refused where Kueue runs", fix, path, severity=severity
        )


def _unsupported(job: Job) -> Iterator[tuple[KeyPath, str, str]]:
    entry, (group, kind) = job.entry, job.entry.kind
    path: KeyPath
    if kind == "RayJob" and not entry.at(*(path := ("spec", "shutdownAfterJobFinishes"))):
        yield path, "keeps its cluster after it finishes", f"set {spell(path)} to true"
    if group == SPARK and entry.at(*(path := ("spec", "mode"))) != "cluster":
        yield path, "does not say that it runs in cluster mode", "set spec.mode to cluster"
    if group in (RAY, SPARK) and label_text(entry.annotations.get(keys.ELASTIC)) != "true":
        path = ("spec", "dynamicAllocation", "enabled")
        path = (*CLUSTER_PATHS[kind], "enableInTreeAutoscaling") if group == RAY else path
        if entry.at(*path):
            marking = f', or annotate it with {keys.ELASTIC}: "true"' * (group == RAY)
            yield path, "scales itself", f"set {spell(path)} to false{marking}"
    # Its webhook rewrites a job that it must suspend or label, and a missing map comes back null.
    if kind in ("RayJob", "RayCluster") and not (
        entry.at("spec", "suspend") and job.label(keys.KUEUE_QUEUE)
    ):
        groups = (role.path[:-1] for role in job.gang.roles if role.name != SUBMITTER)
        if bare := [at for at in groups if entry.at(*at, "rayStartParams") is None]:
            fields = " and ".join(spell((*at, "rayStartParams")) for at in bare)
            yield bare[0], "has a group without rayStartParams", f"set {fields} to {{}}"
    if (roles := len(job.gang.roles)) > _MOST_POD_SETS:
        yield (), f"has {roles} roles", f"merge them into at most {_MOST_POD_SETS}"


@rule("kueue-elastic-pytorch", WARNING, queued_jobs, KUEUE_RELEASE)
def elastic_pytorch(job: Job, _: Snapshot) -> Iterator[Fault]:
    """Kueue restarts a PyTorchJob whole when its replicas change, as its autoscaler has them do.

    Fix: remove elasticPolicy.metrics.
    """
    path = ("spec", "elasticPolicy", "metrics")
    if job.is_queued_whole and job.entry.kind[1] == "PyTorchJob" and job.entry.at(*path):
        problem = "is resized by an autoscaler, and Kueue restarts all of its pods at each step"
        yield job_fault(job, problem, "remove spec.elasticPolicy.metrics", path, severity=WARNING)


@rule(_PLACEHOLDERS, WARNING, queued_jobs, KUEUE_RELEASE, decides_fit=True)
def gates_placeholders(job: Job, _: Snapshot) -> Iterator[Fault]:
    """Kueue takes YuniKorn's placeholders for plain pods. With its pod integration and a default
    queue it charges each one again, so a gang of over half of the quota never starts.

    Fix: turn the pod integration off.
    """
    config, gang = job.kueue.config, job.gang
    if not (config and POD in config.frameworks and job.takes_unlabelled):
        return
    if scheduler_facts(gang.family).has_placeholders and gang.is_grouped:
        named = [name for name in BUILT_ON_PODS if name in config.frameworks]
        yield fault(
            config.entry,
            f"has Kueue queue every pod, and so {gang.family}'s placeholders, which then wait for "
            "quota that their own gang holds",
            f"remove {', '.join(named)} from integrations.frameworks",
            related=[job.entry, job.default_queue],
        )


@rule("kueue-volcano-pod-group", WARNING, queued_jobs, KUEUE_RELEASE)
def volcano_pod_group(job: Job, _: Snapshot) -> Iterator[Fault]:
    """Kueue keeps a lost pod of a pod group until its replacement exists, and Volcano replaces a
    pod only once it has gone. The job hangs, after an eviction too.

    Fix: use a kind that Kueue manages, or take the job out of Kueue.
    """
    if job.entry.kind == _VOLCANO_JOB and job.pod_label(keys.POD_GROUP_LABEL):
        yield job_fault(
            job,
            "is a pod group to Kueue, so it hangs once it loses a pod",
            "use a kind that Kueue manages, such as JobSet, or remove its labels for Kueue",
            severity=WARNING,
        )


@rule("kueue-pods-queued-singly", WARNING, queued_jobs, KUEUE_RELEASE, unless=(_PLACEHOLDERS,))
def pods_queued_singly(job: Job, _: Snapshot) -> Iterator[Fault]:
    """Where Kueue manages the pods and not their job, it admits them one by one. Two gangs can each
    get part of the quota, and hold idle nodes while they wait for the rest.

    Fix: put the queue's label on the job, and have Kueue manage its kind.
    """
    gang = job.gang
    if not job.is_queued_by_pods or job.pod_label(keys.POD_GROUP_LABEL):
        return
    if gang.is_loose or gang.runs_short or gang.minimum < 2:
        return
    config, steps = job.kueue.config, []
    if not (job.label(keys.KUEUE_QUEUE) or job.takes_unlabelled):
        steps.append(f"move the label {keys.KUEUE_QUEUE} from its pods to its own metadata")
    if config and job.integration not in config.frameworks:
        steps.append(
            f"add {job.integration} to integrations.frameworks in {config.entry.reference}"
        )
    yield job_fault(
        job,
        "is admitted by Kueue pod by pod, so it can hold part of the quota and never get the rest",
        " and ".join(steps) if job.integration else "use a kind that Kueue manages, such as JobSet",
        severity=WARNING,
    )
