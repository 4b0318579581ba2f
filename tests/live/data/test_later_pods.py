"""The gate sets room aside for the pods that a job makes only once others run."""

import pytest

from pulumi_batchml.agent.gate.model import KEPT_SECONDS
from pulumi_batchml.core.kube.objects import label, name_of
from tests.live.kind_agents import without_kind_agents
from tests.support.builders import data_job, ray_job, renamed, template, volcano_job
from tests.support.waiting import becomes_true, wait_for

pytestmark = pytest.mark.live


@pytest.fixture
def changes(changes, request):
    is_slow = request.node.get_closest_marker("slow")
    return changes | {"operators": [*changes["operators"], *(["spark"] if is_slow else [])]}


@pytest.mark.slow
def test_two_spark_applications_that_each_need_the_whole_quota_take_turns(platform, safeguard):
    whole_quota = data_job("spark-gpu", executor={"instances": 8})
    with without_kind_agents(platform, when=not safeguard):
        first, second = (platform.submit(renamed(whole_quota, name)) for name in ("one", "two"))
        wait_for(lambda: platform.cluster.pods(first) and platform.cluster.pods(second), "drivers")

        def running():
            return sorted(len(platform.cluster.pods(job, "Running")) for job in (first, second))

        wait_for(lambda: sum(running()) >= 9, "the quota to fill")
        assert (running() == [0, 9]) == safeguard
        if safeguard:
            if platform.cluster.pods(second, "Running"):
                first, second = second, first
            platform.cluster.finish(first)
            assert platform.runs(second, 9)
            assert platform.launched("h100") == 4


def test_a_ray_jobs_submitter_is_not_stuck_behind_a_later_gang(platform, safeguard):
    """The submitter needs a helper node of its own, and the later job needs three of the four."""
    helper = template(0, {"cpu": "6", "memory": "8Gi"}, restartPolicy="Never")
    gang = ray_job("RayJob")
    gang["spec"] |= {"submissionMode": "K8sJobMode", "submitterPodTemplate": helper}
    later = ray_job(workers=1, name="later")
    workers = later["spec"]["workerGroupSpecs"]
    workers.append({"groupName": "cpu", "replicas": 2, "template": template(0)})
    with without_kind_agents(platform, when=not safeguard):
        job = platform.submit(gang)
        wait_for(lambda: platform.cluster.is_admitted(job), "the job to be let in")
        waiting = platform.submit(later)
        wait_for(lambda: len(platform.cluster.pods(job)) == 4, "its submitter")
        assert platform.starts(job, 4, safeguard) == safeguard
        assert platform.is_waiting(waiting) == safeguard


def test_an_autoscaling_ray_cluster_grows_and_frees_its_quota_when_it_shrinks(platform):
    cluster = platform.submit(data_job("raycluster"))
    assert platform.runs(cluster, 3)
    first = platform.uids(cluster)

    def scale(workers, **more):
        (group,) = cluster["spec"]["workerGroupSpecs"]
        groups = [group | {"replicas": workers, **more}]
        platform.api.patch(cluster, {"spec": {"workerGroupSpecs": groups}})

    scale(4)
    assert platform.runs(cluster, 5)
    job = platform.submit(volcano_job(2))
    wait_for(lambda: platform.is_waiting(job), "the job to wait")
    assert not becomes_true(lambda: platform.cluster.pods(job, "Running"), 3)

    # Ray's autoscaler removes whichever are idle, and here those that it began with.
    idle = [
        name_of(pod)
        for pod in platform.cluster.pods(cluster)
        if pod["metadata"]["uid"] in first and label(pod, "ray.io/node-type") == "worker"
    ]
    scale(2, scaleStrategy={"workersToDelete": idle})
    assert platform.runs(job, 2, within=KEPT_SECONDS / 2)
    assert platform.runs(cluster, 3)
    assert platform.launched("h100") == 4
