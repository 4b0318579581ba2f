"""Causes that show on the job and its pods."""

import pytest

from pulumi_batchml.check.rules.registry import BY_ID
from pulumi_batchml.commands.why.by_rules import STOPPING
from pulumi_batchml.commands.why.kinds import kind_diagnoses
from pulumi_batchml.commands.why.schedulers import scheduler_diagnoses
from pulumi_batchml.core.kube.objects import manifest, merge_patch
from tests.diagnosis.cluster import NO_GATE, Cluster, ago, both, conditions
from tests.support.builders import data_job, example, pytorch_job, templates, volcano_job

JOBS = {
    "torch": pytorch_job(2),
    "volcano": volcano_job(2),
    **{name: example(name) for name in ("mpijob", "tfjob")},
    **{name: data_job(name) for name in ("rayjob", "raycluster", "rayservice", "spark-gpu")},
}
REFUSAL = 'pods "x" is forbidden: error looking up service account research/absent'


@pytest.mark.parametrize("kind", JOBS)
def test_every_kind_waits_for_its_pods_and_then_runs(cluster, kind):
    job, pods = cluster.started(JOBS[kind], "Placed")
    assert cluster.causes(job) == both("pods-starting")
    for pod in pods:
        pod["status"]["phase"] = "Running"
    assert cluster.causes(job) == both("running")


@pytest.mark.parametrize(
    ("kind", "patch", "cause"),
    [
        ("torch", {"status": {"conditions": conditions(Succeeded="True")}}, "succeeded"),
        ("torch", {"status": {"conditions": conditions(Failed="True")}}, "failed"),
        ("torch", {"status": {"conditions": conditions(Failed="False")}}, "running"),
        ("torch", {"spec": {"runPolicy": {"suspend": True}}}, "suspended"),
        ("torch", {"metadata": {"deletionTimestamp": ago(1)}}, "deleting"),
        ("volcano", {"status": {"state": {"phase": "Completed"}}}, "succeeded"),
        ("volcano", {"status": {"state": {"phase": "Terminated"}}}, "failed"),
        ("volcano", {"status": {"state": {"phase": "Aborted"}}}, "suspended"),
        ("rayjob", {"status": {"jobDeploymentStatus": "Complete"}}, "succeeded"),
        ("rayjob", {"status": {"jobDeploymentStatus": "ValidationFailed"}}, "failed"),
        ("raycluster", {"spec": {"suspend": True}, "status": {"state": "suspended"}}, "suspended"),
        ("spark-gpu", {"status": {"applicationState": {"state": "COMPLETED"}}}, "succeeded"),
        ("spark-gpu", {"status": {"applicationState": {"state": "FAILED"}}}, "failed"),
    ],
)
def test_each_operators_words_for_an_end(cluster, kind, patch, cause):
    job, _ = cluster.started(JOBS[kind])
    job |= merge_patch(job, patch)
    assert cluster.causes(job) == both(cause)


def test_failed_job_says_how_and_what_it_still_holds(cluster):
    job, (master, _) = cluster.started(pytorch_job(2))
    job["status"] = {"conditions": conditions(Failed="True")}
    ended = {"state": {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}}
    master["status"] = {"phase": "Failed", "containerStatuses": [ended]}
    answer = cluster.why(job)
    assert answer["evidence"] == ["Pod/train-master-0: exit code 137 OOMKilled"]
    assert "still has 1 pod on nodes" in answer["fix"]


def test_elastic_job_runs_on_its_minimum(cluster):
    elastic = merge_patch(pytorch_job(3), {"spec": {"elasticPolicy": {"minReplicas": 1}}})
    job, pods = cluster.started(elastic, "SchedulingGated")
    for pod in pods[:2]:
        cluster.move(pod, "Running")
    assert "2 pods; 1 more" in cluster.why(job)["summary"]


def test_spark_does_not_run_on_its_driver_alone_while_executors_wait(cluster):
    job, (driver, *_) = cluster.started(JOBS["spark-gpu"], "Unschedulable")
    cluster.move(driver, "Running")
    assert cluster.causes(job) == both("unknown?")


@pytest.mark.parametrize(
    ("reason", "cause"),
    [
        ("ImagePullBackOff", "image-pull"),
        ("CrashLoopBackOff", "container-failing"),
        ("CreateContainerConfigError", "container-failing"),
        ("PodInitializing", "pods-starting"),
    ],
)
def test_container_that_waits(cluster, reason, cause):
    job, (_, worker) = cluster.started(pytorch_job(2))
    waiting = {"name": "init", "image": "typo", "state": {"waiting": {"reason": reason}}}
    worker["status"] = {"phase": "Pending", "initContainerStatuses": [waiting]}
    assert cluster.causes(job) == both(cause)


def test_failed_mount_counts_until_the_pod_is_past_it(cluster):
    job, (pod,) = cluster.started(pytorch_job(1), "Placed")
    cluster.event(pod, "FailedMount", 'secret "token" not found')
    assert cluster.causes(job) == both("volume-unavailable")
    pod["status"]["conditions"] = conditions(PodReadyToStartContainers="True")
    assert cluster.causes(job) == both("pods-starting")


def test_claim_that_waits_for_its_pod_is_no_fault(cluster):
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    job, _ = cluster.started(pytorch_job(1, volumes=volumes), "Unschedulable")
    assert cluster.causes(job) == both("volume-unavailable")
    claim = cluster.add(manifest("v1", "PersistentVolumeClaim", "data", namespace="research"))
    cluster.event(claim, "WaitForFirstConsumer", "waiting for first consumer", warning=False)
    assert cluster.causes(job) == both("unknown?")
    cluster.event(claim, "ProvisioningFailed", 'storageclass "fast" not found')
    assert cluster.causes(job) == both("volume-unavailable")


def test_refusal_on_a_ray_jobs_cluster_is_the_jobs(cluster):
    job = cluster.submit(JOBS["rayjob"])
    cluster.group(job)
    assert cluster.causes(job) == both("no-operator?")
    made = cluster.add(manifest("ray.io/v1", "RayCluster", "finetune-x", spec={}), job)
    cluster.event(made, "FailedToCreateHeadPod", REFUSAL)
    assert cluster.causes(job) == both("pods-refused")
    assert cluster.why(made)["object"] == "RayJob/finetune"


def test_refusal_is_over_once_a_later_pod_was_made(cluster):
    job = cluster.submit(pytorch_job(2))
    cluster.group(job)
    cluster.event(job, "FailedCreatePod", REFUSAL, age=20)
    cluster.objects.remove(cluster.pods(job, None, age=5)[1])
    assert cluster.causes(job) == both("too-early")


def test_spark_submission_that_admission_refused(cluster):
    job = cluster.submit(JOBS["spark-gpu"])
    job["status"] = {"applicationState": {"state": "FAILED", "errorMessage": REFUSAL}}
    assert cluster.causes(job) == both("pods-refused")


def test_events_of_an_earlier_job_of_that_name_do_not_count(cluster):
    earlier = cluster.submit(pytorch_job(2))
    cluster.event(earlier, "FailedCreatePod", REFUSAL)
    cluster.objects.remove(earlier)
    assert cluster.causes(cluster.submit(pytorch_job(2), age=5)) == both("too-early")


def test_silence_names_the_controller_whose_turn_it_is():
    cluster = Cluster(changes=NO_GATE)
    job = cluster.submit(pytorch_job(2))
    assert cluster.causes(job) == both("no-operator")
    cluster.group(job, "Pending")
    assert cluster.causes(job) == both("no-scheduler?")


def test_gate_of_another_controller(cluster):
    job, (pod,) = cluster.started(pytorch_job(1), "SchedulingGated")
    pod["spec"]["schedulingGates"].append({"name": "example.com/approval"})
    assert cluster.causes(job) == both("suspended")


@pytest.mark.parametrize(("namespace", "cause"), [("research", ""), ("elsewhere", "?")])
def test_plain_job(cluster, namespace, cause):
    job = cluster.add(merge_patch(pytorch_job(2), {"metadata": {"namespace": namespace}}))
    job["status"] = {"conditions": conditions(Created="True")}
    assert cluster.causes(job) == both(f"not-prepared{cause}")


def test_rules_find_what_can_never_start(cluster):
    folders = (*kind_diagnoses().values(), *scheduler_diagnoses())
    assert {*STOPPING, *(rule for one in folders for rule in one.stopping_rules)} <= BY_ID.keys()
    large, waiting = cluster.submit(pytorch_job(1)), cluster.submit(volcano_job(2))
    templates(large)[0]["spec"]["containers"][0]["resources"]["requests"]["memory"] = "9Ti"
    waiting["spec"]["tasks"][1]["dependsOn"] = {"name": ["master"]}
    answers = [cluster.why(job, as_member=True) for job in (large, waiting)]
    assert [(one["cause"], one["rule"]) for one in answers] == [
        ("never-fits", "gang-pod-fits-node"),
        ("misconfigured", "gang-no-depends-on"),
    ]


def test_without_its_pods_there_is_no_guess(cluster):
    job, _ = cluster.started(pytorch_job(2))
    cluster.hidden = {"Pod"}
    answer = cluster.why(job)
    assert answer["cause"] == "unknown"
    assert answer["notAllowed"] == [{"verb": "list", "resource": "pods", "namespace": "research"}]


def test_deployment_is_found_from_its_pod(cluster):
    deployment = manifest("apps/v1", "Deployment", "shell", namespace="research", spec={})
    replicas = cluster.add(manifest("apps/v1", "ReplicaSet", "r", spec={}), cluster.add(deployment))
    (pod,) = cluster.pods(cluster.submit(pytorch_job(1)), owner=replicas)
    answer = cluster.why(pod, as_member=True)
    assert (answer["object"], answer["cause"]) == ("Deployment/shell", "running")


def test_ray_workers_beyond_the_quota_do_not_hold_up_its_minimum(cluster):
    ray = data_job("rayjob", rayClusterSpec={"enableInTreeAutoscaling": True})
    ray["spec"]["rayClusterSpec"]["workerGroupSpecs"][0] |= {"minReplicas": 4, "replicas": 6}
    job, pods = cluster.started(ray, "SchedulingGated", "vision")
    cluster.objects.remove(pods.pop())  # The submitter comes once the cluster is up.
    for pod in pods[:5]:
        del pod["spec"]["schedulingGates"]
        cluster.move(pod, "Unschedulable", age=5)
    assert cluster.causes(job) == both("too-early")
    for pod in pods[:5]:
        cluster.move(pod, "Placed")
    assert cluster.causes(job) == both("pods-starting")
