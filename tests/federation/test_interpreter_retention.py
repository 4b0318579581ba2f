"""What an update from the control plane leaves of the member's copy."""

import copy

import pytest

from pulumi_batchml.core.kube.objects import merge_patch
from pulumi_batchml.core.model.labels import ENDED, EVICTED
from pulumi_batchml.integrations.karmada.built_ins import RETENTION
from tests.federation.interpreter_jobs import job_of, pod
from tests.federation.interpreting import interpret

ELASTIC = {"minReplicas": 2, "maxReplicas": 8, "metrics": [{"type": "Resource"}]}


def with_workers(job, replicas, **spec):
    workers = {"pytorchReplicaSpecs": {"Worker": {"replicas": replicas}}}
    return merge_patch(job, {"spec": workers | spec})


def with_group(cluster, **fields):
    changed = copy.deepcopy(cluster)
    changed["spec"]["workerGroupSpecs"][0].update(fields)
    return changed


@pytest.mark.parametrize(
    ("policy", "workers"),
    [
        (ELASTIC, 7),
        (ELASTIC | {"maxReplicas": 5}, 5),
        (ELASTIC | {"minReplicas": 8}, 8),
        (ELASTIC | {"metrics": None}, 4),
        (None, 4),
    ],
)
def test_an_autoscaled_pytorch_job_keeps_its_workers_within_its_bounds(policy, workers):
    desired = job_of("PyTorchJob", elasticPolicy=policy)
    observed = with_workers(desired, 7, nprocPerNode="edited on the member")
    assert interpret(RETENTION, desired, observed) == with_workers(desired, workers)


@pytest.mark.parametrize("suspend", [True, False, None])
def test_the_control_plane_suspends_and_resumes(suspend):
    job = job_of("PyTorchJob", elasticPolicy=ELASTIC, runPolicy={"suspend": suspend})
    observed = with_workers(job, 7, runPolicy={"suspend": not suspend})
    assert interpret(RETENTION, job, observed) == with_workers(job, 7)

    cluster = with_group(job_of("RayCluster", suspend=suspend), suspend=bool(suspend))
    observed = with_group(
        job_of("RayCluster", suspend=not suspend), suspend=not suspend, replicas=3
    )
    assert interpret(RETENTION, cluster, observed) == with_group(cluster, replicas=3)


@pytest.mark.parametrize("kind", ["PyTorchJob", "MPIJob"])
def test_an_eviction_stays_suspended_and_yields_to_the_control_planes_own_suspension(kind):
    job = merge_patch(job_of(kind), {"metadata": {"annotations": {"other": "kept"}}})
    mark = {"metadata": {"annotations": {EVICTED: "true"}}}
    suspension = {"spec": {"runPolicy": {"suspend": True}}}
    marked = merge_patch(job, mark)  # Karmada has copied the member's annotations by then.
    evicted = merge_patch(marked, suspension)
    assert interpret(RETENTION, marked, evicted) == evicted
    assert interpret(RETENTION, evicted, evicted) == merge_patch(job, suspension)


def test_no_update_resumes_a_cluster_that_the_member_has_ended():
    marked = merge_patch(job_of("RayCluster"), {"metadata": {"annotations": {ENDED: "TimeLimit"}}})
    ended = merge_patch(marked, {"spec": {"suspend": True}})
    assert interpret(RETENTION, marked, ended) == ended


@pytest.mark.parametrize("doomed", [["gpu-worker-a"], []])
@pytest.mark.parametrize("autoscales", [True, False])
def test_an_autoscaled_ray_cluster_keeps_its_sizes_and_the_workers_to_delete(autoscales, doomed):
    desired = job_of("RayCluster", enableInTreeAutoscaling=autoscales)
    scaled = with_group(desired, replicas=3, scaleStrategy={"workersToDelete": doomed})
    observed = with_group(scaled, maxReplicas=40)
    assert interpret(RETENTION, desired, observed) == (scaled if autoscales else desired)


def test_ray_groups_are_matched_by_name_and_held_to_a_lowered_maximum():
    observed = with_group(job_of("RayCluster"), replicas=4)
    desired = with_group(job_of("RayCluster"), maxReplicas=3)
    desired["spec"]["workerGroupSpecs"].insert(0, {"groupName": "new", "replicas": 1})
    groups = interpret(RETENTION, desired, observed)["spec"]["workerGroupSpecs"]
    assert [group["replicas"] for group in groups] == [1, 3]


def volcano_job(workers=4, **spec):
    partitions = {"totalPartitions": 3, "partitionSize": 2, "minPartitions": 1}
    tasks = [
        {"name": "worker", "replicas": workers, "template": pod()},
        {"replicas": 6, "partitionPolicy": partitions, "template": pod(hostNetwork=True)},
        {"name": "spare", "replicas": 2, "minAvailable": 0, "maxRetry": 9, "template": pod()},
    ]
    volumes = [{"mountPath": "/scratch", "volumeClaim": {"storageClassName": "gp3"}}]
    plugins = {"pytorch": None, "mpi": []}
    return job_of("Job", tasks=tasks, volumes=volumes, plugins=plugins, **spec)


def as_volcano_creates(workers=4):
    job = volcano_job(workers, queue="default", schedulerName="volcano", maxRetry=3)
    spec = job["spec"]
    spec["minAvailable"] = workers + 2
    spec["plugins"] |= {"svc": [], "ssh": []}
    spec["volumes"][0]["volumeClaimName"] = "train-pvc-x7k2p"
    spec["tasks"][0] |= {"minAvailable": workers, "maxRetry": 3}
    spec["tasks"][1] |= {"minAvailable": 2, "maxRetry": 3, "name": "default1"}
    spec["tasks"][1]["template"]["spec"]["dnsPolicy"] = "ClusterFirstWithHostNet"
    return job


@pytest.mark.parametrize("workers", [4, 2, 9])
def test_a_volcano_job_keeps_its_defaults_and_can_be_resized(workers):
    retained = interpret(RETENTION, volcano_job(workers), as_volcano_creates(4))
    assert retained == as_volcano_creates(workers)


def test_what_a_volcano_job_states_is_not_overruled():
    stated = {"minAvailable": 3, "queue": "other", "priorityClassName": "urgent"}
    retained = interpret(RETENTION, volcano_job(**stated), as_volcano_creates())
    assert retained == merge_patch(as_volcano_creates(), {"spec": stated})
