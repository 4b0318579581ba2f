"""Each kind is sized as its operator sizes it."""

import pytest

from pulumi_batchml.core.kube.quantity import MIB
from pulumi_batchml.core.kube.resources import format_resources
from pulumi_batchml.integrations.schedulers.volcano.read import VOLCANO
from tests.support import clusters as c
from tests.support.clusters import GPU, PROTECTED, pod


def gang_of(*objects):
    snapshot = c.snapshot_of(objects)
    assert snapshot.inventory.unreadable == {}
    (gang,) = snapshot.gangs
    return gang


def sizes(gang):
    return {role.name: (role.replicas, role.minimum, role.growth) for role in gang.roles}


def requests(gang, name):
    return next(format_resources(role.requests) for role in gang.roles if role.name == name)


@pytest.mark.parametrize(
    ("workers", "autoscales", "expected"),
    [
        ({"replicas": 3, "minReplicas": 1, "numOfHosts": 2}, False, (6, 6, 0)),
        ({"replicas": 9}, False, (4, 4, 0)),
        ({"replicas": None, "minReplicas": 2}, False, (2, 2, 0)),
        ({"replicas": 3, "minReplicas": 1, "numOfHosts": 2}, True, (6, 2, 2)),
        ({"maxReplicas": None}, True, (4, 4, None)),
        ({"suspend": True}, True, (0, 0, 0)),
    ],
)
def test_ray_workers(workers, autoscales, expected):
    assert (
        sizes(gang_of(c.ray(workers=workers, enableInTreeAutoscaling=autoscales)))["gpu"]
        == expected
    )


@pytest.mark.parametrize(
    ("spec", "head", "has_submitter"),
    [
        ({}, {"cpu": "1", "memory": "1Gi"}, True),
        ({"submissionMode": "SidecarMode"}, {"cpu": "1500m", "memory": "1224Mi"}, False),
        ({"submissionMode": "HTTPMode"}, {"cpu": "1", "memory": "1Gi"}, False),
        ({"submissionMode": "InteractiveMode"}, {"cpu": "1", "memory": "1Gi"}, False),
        (
            {"rayClusterSpec": {"enableInTreeAutoscaling": True}},
            {"cpu": "1500m", "memory": "1536Mi"},
            True,
        ),
    ],
)
def test_ray_job_modes(spec, head, has_submitter):
    gang = gang_of(c.ray_job(submitterPodTemplate=None, **spec))
    assert requests(gang, "headgroup") == head
    assert gang.minimum == 5
    assert gang.replicas == 5 + has_submitter
    if has_submitter:
        assert requests(gang, "submittergroup") == {"cpu": "500m", "memory": "200Mi"}


def test_ray_service_and_its_workers_init_container():
    config = c.ray_spec(workers={"template": pod({"cpu": "100m", "memory": None, GPU: None})})
    gang = gang_of(c.obj("ray.io/v1", "RayService", "serve", spec={"rayClusterConfig": config}))
    assert requests(gang, "gpu") == {"cpu": "200m", "memory": "256Mi"}


@pytest.mark.parametrize(
    ("spec", "mib"),
    [
        ({}, 4505),
        ({"type": "Python"}, 5734),
        ({"executor": {"memory": "1g"}}, 1408),
        ({"executor": {"memoryOverhead": "512"}}, 4608),
        ({"memoryOverheadFactor": "0.5"}, 6144),
        ({"type": "Python", "sparkConf": {"spark.executor.pyspark.memory": "266"}}, 6000),
        (
            {
                "sparkConf": {
                    "spark.executor.pyspark.memory": "1g",
                    "spark.memory.offHeap.size": "1g",
                }
            },
            4505,
        ),
        (
            {
                "sparkConf": {
                    "spark.memory.offHeap.enabled": "true",
                    "spark.memory.offHeap.size": "1g",
                }
            },
            5529,
        ),
        ({"executor": {"memory": None}, "sparkConf": {"spark.executor.memory": "10G"}}, 11264),
        ({"executor": {"sidecars": [{"resources": {"limits": {"memory": "495Mi"}}}]}}, 5000),
    ],
)
def test_spark_executor_memory(spec, mib):
    executor = {"memory": "4g", "memoryOverhead": None} | spec.get("executor", {})
    assert (
        gang_of(c.spark(**spec | {"executor": executor})).roles[1].requests["memory"] == mib * MIB
    )


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"executor": {"instances": None}}, (1, 1, 0)),
        (
            {"executor": {"instances": None}, "sparkConf": {"spark.executor.instances": "7"}},
            (7, 7, 0),
        ),
        ({"dynamicAllocation": {"enabled": True, "minExecutors": 6, "maxExecutors": 9}}, (6, 6, 3)),
        ({"sparkConf": {"spark.dynamicAllocation.enabled": "true"}}, (4, 4, None)),
    ],
)
def test_spark_executors(spec, expected):
    assert sizes(gang_of(c.spark(**spec)))["executor"] == expected


def test_spark_cpu_devices_and_placement():
    executor = {"coreRequest": "1500m", "gpu": {"name": GPU, "quantity": 2}}
    conf = {"spark.kubernetes.executor.node.selector.disk": "ssd"}
    role = gang_of(c.spark(executor=executor, sparkConf=conf, nodeSelector={"a": "b"})).roles[1]
    assert (role.requests["cpu"], role.requests[GPU]) == (1500, 2000)
    assert role.pod_spec["nodeSelector"] == {"disk": "ssd", "a": "b", "pool": "gpu"}


def test_train_job_is_its_runtime_with_its_changes():
    jobs = [
        {"name": "node", "template": {"spec": {"template": {"spec": {"nodeSelector": {"a": "b"}}}}}}
    ]
    queue = {"annotations": {"scheduling.volcano.sh/queue-name": "other"}}
    patch = {
        "trainingRuntimeSpec": {"template": {"metadata": queue, "spec": {"replicatedJobs": jobs}}}
    }
    resources = {"requests": {GPU: 4}, "limits": {GPU: 4}}
    runtime = c.runtime(
        c.replicated("data", pod({"cpu": 1})), c.replicated("node", c.node_pod(), trains=True)
    )
    gang = gang_of(
        runtime, c.train_job(trainer={"resourcesPerNode": resources}, runtimePatches=[patch])
    )
    assert (gang.family, gang.queue, gang.minimum) == (VOLCANO, "other", 5)
    assert requests(gang, "node") == {"cpu": "6", "memory": "24Gi", GPU: "4"}
    assert gang.roles[1].pod_spec["nodeSelector"] == {"pool": "gpu", "a": "b"}


@pytest.mark.parametrize(("launcher_trains", "nodes"), [(True, 3), (False, 4)])
def test_train_job_under_mpi(launcher_trains, nodes):
    jobs = c.replicated("launcher", c.node_pod(), trains=True), c.replicated("node", c.node_pod())
    runtime = c.runtime(*jobs, mlPolicy={"mpi": {"runLauncherAsNode": launcher_trains}})
    assert [role.replicas for role in gang_of(runtime, c.train_job()).roles] == [1, nodes]


def test_jobset_multiplies_and_leaves_finished_phases_out():
    workers = c.replicated(
        "workers", pod(), replicas=2, dependsOn=[{"name": "data", "status": "Complete"}]
    )
    workers["template"]["spec"] |= {"parallelism": 4, "completions": 3}
    spec = {"replicatedJobs": [c.replicated("data", pod()), workers]}
    gang = gang_of(c.obj("jobset.x-k8s.io/v1alpha2", "JobSet", "train", spec=spec))
    assert sizes(gang) == {"data": (1, 0, 0), "workers": (6, 6, 0)}


def bare_pod(name, **fields):
    template = pod(
        annotations=PROTECTED | {"scheduling.k8s.io/group-name": "train"}, schedulerName="volcano"
    )
    metadata = template["metadata"] | {"name": name, "namespace": "ml"} | fields
    return template | {"apiVersion": "v1", "kind": "Pod", "metadata": metadata}


def test_pods_in_a_pod_group_are_one_gang():
    gang = gang_of(*map(bare_pod, "abcde"), c.pod_group(queue="training"))
    assert (gang.reference, gang.replicas, gang.minimum, gang.queue) == (
        "PodGroup/train",
        5,
        4,
        "training",
    )
    assert gang.minimum_requests[GPU] == 4000


def test_a_dump_with_a_job_and_its_pods_is_one_gang():
    owner = [{"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "name": "train"}]
    pods = [bare_pod(name, ownerReferences=owner) for name in "abcd"]
    assert gang_of(c.pytorch(), c.pod_group(), *pods).reference == "PyTorchJob/train"


def test_scheduled_jobs_are_read_as_what_they_make():
    timer = c.obj(
        "batch.volcano.sh/v1alpha1",
        "CronJob",
        "nightly",
        spec={"jobTemplate": {"spec": c.vcjob()["spec"]}},
    )
    assert (gang_of(timer).reference, gang_of(timer).minimum) == ("CronJob/nightly", 4)


def test_ordinary_workloads_are_no_gangs():
    plain = c.edited(c.job(pod({"cpu": 1, GPU: None})), "spec.completionMode", None)
    server = c.obj("apps/v1", "Deployment", "web", spec={"template": pod()})
    assert c.snapshot_of([plain, server]).gangs == ()
