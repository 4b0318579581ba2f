"""On YuniKorn each kind waits whole, is evicted whole, and starts again whole."""

import pytest

from pulumi_batchml.core.kube.objects import label
from pulumi_batchml.integrations.schedulers.yunikorn.keys import YUNIKORN_APP_ID
from tests.support.builders import data_job, pytorch_job, renamed
from tests.support.waiting import becomes_true, wait_for

pytestmark = [pytest.mark.live, pytest.mark.slow]

# Each takes four GPU nodes, with this many pods.
JOBS = {
    "PyTorchJob": (pytorch_job(4), 4),
    "RayJob": (data_job("rayjob"), 6),
    "SparkApplication": (data_job("spark-gpu", executor={"instances": 8}), 9),
}


@pytest.fixture
def scheduler():
    return "yunikorn"


@pytest.fixture
def changes():
    return {
        "operators": ["training", "ray", "spark"],
        "pools": {"h100": {"reclaimAfter": "1s"}},
    }


def applications(platform, job):
    return {label(pod, YUNIKORN_APP_ID) for pod in platform.cluster.pods(job, "Running")}


@pytest.mark.parametrize("kind", ["RayJob", "SparkApplication"])
def test_five_jobs_sent_together_run_in_turn_on_the_nodes_of_one(platform, kind):
    plain, pods = JOBS[kind]
    left = [platform.submit(renamed(plain, f"job-{index}")) for index in range(5)]
    while left:
        wait_for(lambda: any(platform.runs(job, pods, 0) for job in left), "the next", within=180)
        (turn,) = (job for job in left if platform.runs(job, pods, 0))
        left.remove(turn)
        wait_for(lambda: all(map(platform.is_waiting, left)), "the others to wait at the gate")
        assert not any(map(platform.cluster.placeholders, [turn, *left]))
        assert len(applications(platform, turn)) == 1
        platform.cluster.finish(turn)
        wait_for(lambda job=turn: platform.cluster.has_succeeded(job), "it to succeed")
    assert (platform.launched("h100"), platform.launched("h100-helpers")) == (4, 1)


@pytest.mark.parametrize("kind", JOBS)
def test_a_preemptible_job_is_evicted_and_runs_again_whole(platform, kind):
    plain, pods = JOBS[kind]
    assert platform.runs(platform.submit(pytorch_job(4, "own")), 4)
    job = platform.submit(plain, preemptible=True)
    assert platform.runs(job, pods)
    first, uids = applications(platform, job), platform.uids(job)

    owner = platform.submit(pytorch_job(2, "owner"), "vision")
    assert platform.runs(owner, 2)
    wait_for(lambda: platform.is_waiting(job), "it to be back at the gate", within=90)
    assert not becomes_true(lambda: not platform.is_waiting(job), 3)
    assert platform.cluster.placeholders(job) == []

    platform.remove(owner)
    assert platform.runs(job, pods)
    assert not uids & platform.uids(job)
    assert (len(first), len(first | applications(platform, job))) == (1, 2)
    assert platform.launched("h100") == 8
