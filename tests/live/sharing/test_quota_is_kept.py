"""Quota is charged for just as long as it is used, and goes to whose turn it is."""

import pytest

from pulumi_batchml.core.kube.objects import manifest
from tests.live.causes import expect_cause
from tests.live.platform import START_SECONDS, patience
from tests.live.sharing.pools import name, on_each, queued, running, stack_for, stays_out
from tests.live.test_gangs_start import lose_a_node
from tests.support.builders import lone_pod, pytorch_job, volcano_job
from tests.support.waiting import becomes_true, wait_for

pytestmark = [pytest.mark.live, on_each]


@pytest.fixture
def changes(scheduler, safeguard):
    return stack_for(scheduler, safeguard)


def submit(platform, job, team="research", pool="h100", **options):
    return platform.submit(job, team, pool=pool, **options)


def test_freed_nodes_go_to_their_owner_and_not_back_to_the_borrower(platform, safeguard):
    backlog = [submit(platform, pytorch_job(1, f"loan-{n}"), "robotics", "a100") for n in range(12)]
    wait_for(lambda: len(running(platform, backlog)) == 8, "the borrower to fill the pool")
    owner = queued(platform, submit(platform, pytorch_job(2, "owner"), "speech", "a100"))
    first, second, *others = running(platform, backlog)
    platform.cluster.finish(first)
    assert stays_out(platform, owner)
    if safeguard:
        for told in expect_cause(platform, owner, "waiting-for-quota"):
            assert "robotics" in told["summary"]
    platform.cluster.finish(second)
    assert platform.starts(owner, 2, safeguard) == safeguard
    assert all(platform.cluster.pods(job, "Running") for job in others)
    assert platform.launched("a100") == 8


@pytest.mark.parametrize("make", [pytorch_job, volcano_job], ids=["pytorch", "volcano-job"])
def test_a_gang_that_loses_a_node_keeps_its_quota(platform, safeguard, make):
    if make is volcano_job and not platform.is_volcano:
        pytest.skip("only Volcano runs this kind")
    gang = submit(platform, make(4))
    assert platform.runs(gang, 4)
    rival = queued(platform, submit(platform, pytorch_job(1, "rival"), priority="urgent"))
    before = platform.cluster.pods(gang)
    has_ended = lose_a_node(platform, gang)
    wait_for(lambda: len(platform.cluster.nodes("h100")) < 4, "the node to go")
    nodes = {name(node) for node in platform.cluster.nodes()}
    platform.cluster.orphan(next(pod for pod in before if pod["spec"]["nodeName"] not in nodes))
    wait_for(has_ended, "the lost pod to go")
    is_whole = platform.starts(gang, 4, safeguard)
    assert (is_whole and stays_out(platform, rival)) == safeguard
    assert not safeguard or platform.launched("h100") == 5


@pytest.mark.parametrize("end", [{"suspend": True}, {"activeDeadlineSeconds": 1}], ids=str)
def test_a_plain_job_that_is_stopped_frees_its_quota(platform, safeguard, end):
    pod = lone_pod(platform.stack(platform.deployed).spec, pool="h100")
    marks = {key: pod["metadata"].get(key) for key in ("labels", "annotations")}
    template = {"metadata": marks, "spec": pod["spec"] | {"restartPolicy": "Never"}}
    plain = manifest("batch/v1", "Job", "plain", namespace="research", spec={"template": template})
    plain = platform.create(plain)
    assert platform.runs(plain, 1)
    gang = queued(platform, submit(platform, pytorch_job(4)))
    platform.api.patch(plain, {"spec": end})
    wait_for(lambda: not platform.cluster.pods(plain, "Running"), "its pod to go")
    assert platform.starts(gang, 4, safeguard) == safeguard


def test_a_failed_jobs_worker_counts_against_its_own_team(platform, safeguard):
    failing = platform.prepare(pytorch_job(4, "failing"), pool="h100")
    failing["spec"]["runPolicy"]["cleanPodPolicy"] = "None"
    failing["spec"]["pytorchReplicaSpecs"]["Master"]["restartPolicy"] = "Never"
    failing = platform.create(failing)
    assert platform.runs(failing, 4)
    following = queued(platform, submit(platform, pytorch_job(4, "following")))
    master = next(pod for pod in platform.cluster.pods(failing) if "master" in name(pod))
    platform.api.patch(master, {"status": {"phase": "Failed"}}, "status")
    is_let_in = becomes_true(
        lambda: platform.cluster.is_admitted(following), patience(not safeguard) / 2
    )
    assert is_let_in != safeguard
    neighbours = [submit(platform, pytorch_job(4, team), team) for team in ("vision", "robotics")]
    assert all(platform.starts(job, 4, safeguard) for job in neighbours) == safeguard
    platform.remove(failing)
    assert platform.runs(following, 4)


def test_a_shared_pools_freed_nodes_go_to_the_team_with_the_least(platform, safeguard):
    sweep = [submit(platform, pytorch_job(1, f"sweep-{n}"), pool="brief") for n in range(8)]
    wait_for(lambda: len(running(platform, sweep)) == 4, "the sweep to fill the pool")
    late = [submit(platform, pytorch_job(1, f"late-{n}"), "vision", "brief") for n in range(4)]
    for job in late:
        queued(platform, job)
    for job in running(platform, sweep):
        platform.cluster.finish(job)
        assert becomes_true(
            lambda job=job: job not in (now := running(platform, sweep + late)) and len(now) == 4,
            START_SECONDS,
        )
    assert (len(running(platform, late)) == 2) == safeguard


def test_a_stream_of_small_jobs_does_not_starve_a_large_gang(platform, safeguard):
    first = submit(platform, pytorch_job(1, "first"))
    assert platform.runs(first, 1)
    large = queued(platform, submit(platform, pytorch_job(4, "large")))
    small = submit(platform, pytorch_job(1, "small"))
    if safeguard:
        for told in expect_cause(platform, small, "waiting-for-quota"):
            assert told["behind"][-1]["object"] == "PyTorchJob/large"
    else:
        assert platform.runs(small, 1)
    platform.cluster.finish(first)
    assert platform.starts(large, 4, safeguard) == safeguard


def test_part_node_pods_leave_the_neighbours_their_whole_nodes(platform, safeguard):
    odd = [submit(platform, pytorch_job(1, f"odd-{n}", gpus=5)) for n in range(6)]
    wait_for(lambda: len(running(platform, odd)) >= (4 if safeguard else 6), "the small jobs")
    neighbours = [submit(platform, pytorch_job(4, team), team) for team in ("vision", "robotics")]
    assert all(platform.starts(job, 4, safeguard) for job in neighbours) == safeguard
