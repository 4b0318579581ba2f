"""Idle GPUs serve whoever waits, and come back when their owner asks."""

import statistics
import time

import pytest

from pulumi_batchml.core.kube.objects import branch, dig
from pulumi_batchml.core.model import labels
from tests.live.causes import answer_once, expect_cause
from tests.live.platform import NODE_POOL
from tests.live.sharing.pools import GATED, name, on_each, queued, running, stays_out
from tests.support.builders import pytorch_job, templates
from tests.support.waiting import wait_for
from tools.sharing_traces import TEAMS, trace

pytestmark = [pytest.mark.live, on_each]

GRACE_SECONDS = 3


@pytest.fixture
def changes():
    return GATED


def submit(platform, job, team="research", **options):
    return platform.submit(job, team, pool="h100", **options)


def test_thirty_small_jobs_run_at_once(platform):
    jobs = [submit(platform, pytorch_job(1, f"small-{n}", gpus=1)) for n in range(34)]
    wait_for(lambda: len(running(platform, jobs)) == 32, "the quota to be full")
    assert stays_out(platform, next(job for job in jobs if not running(platform, [job])))
    assert (len(running(platform, jobs)), platform.launched()) == (32, 4)


def test_gangs_that_come_together_buy_only_their_quota(platform):
    left = [submit(platform, pytorch_job(4, f"gang-{n}")) for n in range(5)]
    while left:
        wait_for(lambda: running(platform, left), "the next gang")
        (gang,) = running(platform, left)
        assert platform.runs(gang, 4)
        platform.cluster.finish(gang)
        left.remove(gang)
    assert platform.launched() == 4


def test_a_short_job_uses_the_nodes_that_are_kept_for_a_gang(platform, safeguard):
    """With the safeguard off, it does not say that it is short."""
    first = submit(platform, pytorch_job(2, "first"), time="1h")
    assert platform.runs(first, 2)
    large = queued(platform, submit(platform, pytorch_job(4, "large")))
    long = submit(platform, pytorch_job(1, "long"), time="55m")
    short = submit(platform, pytorch_job(2, "short"), time="30m" if safeguard else None)
    assert platform.starts(short, 2, safeguard) == safeguard
    assert platform.is_waiting(long)
    answer_once(platform.api, large, lambda answer: "it has room in" in answer["summary"])
    platform.remove(short), platform.cluster.finish(first)
    assert platform.runs(large, 4)
    assert platform.launched() == 4


def test_mixed_jobs_of_three_teams_keep_the_pool_busy(platform):
    """Each round ends a third of the jobs that run, and looks once the others have started."""
    teams, jobs = dict(zip(TEAMS, ("vision", "research", "robotics"), strict=True)), trace(1)
    left, uses = {}, []

    def send(is_late):
        for one in (job for job in jobs if (job.team == "late") == is_late):
            job = pytorch_job(one.pods, one.name, gpus=one.gpus)
            left[one] = submit(platform, job, teams[one.team], preemptible=True)

    def is_at_rest():
        pods = [platform.cluster.pods(job) for job in left.values()]
        states = ({dig(pod, "status", "phase") == "Running" for pod in own} for own in pods)
        return all(
            len(own) == one.pods and (state == {True} or platform.is_waiting(job))
            for (one, job), own, state in zip(left.items(), pods, states, strict=True)
        )

    send(is_late=False)
    for number in range(100):
        if number == 2:
            send(is_late=True)
        for _ in range(2):
            time.sleep(0.5)
            wait_for(is_at_rest, "every gang that is in to run whole")
        now = [one for one, job in left.items() if not platform.is_waiting(job)]
        if len(now) == len(left):
            break
        uses.append(sum(one.pods * one.gpus for one in now) / 96)
        for one in now[: len(now) // 3 + 1]:
            platform.cluster.finish(left.pop(one))
    assert len(now) == len(left)
    # Hard quotas could not pass two thirds while the third team is away.
    assert min(uses[:2]) > 2 / 3
    # The last rounds have only a gang or two left to wait.
    assert statistics.mean(uses[:8]) > 0.75, uses
    assert platform.launched() == 12


def slow_to_stop(job):
    for pod in templates(job):
        branch(pod, "metadata", "annotations")[labels.SANDBOX_STOP_SECONDS] = str(GRACE_SECONDS)
    return job


def test_an_owner_takes_its_quota_back_from_the_fewest_preemptible_gangs(platform):
    ordinary = submit(platform, pytorch_job(4, "ordinary"))
    within = submit(platform, pytorch_job(4, "within"), "robotics", preemptible=True)
    loans = [
        submit(platform, slow_to_stop(pytorch_job(size, f"loan-{size}")), preemptible=True)
        for size in (3, 1)
    ]
    sizes = {"ordinary": 4, "within": 4, "loan-3": 3, "loan-1": 1}
    assert all(platform.runs(job, sizes[name(job)]) for job in (ordinary, within, *loans))
    spared = [platform.uids(job) for job in (ordinary, within, loans[1])]

    patient = {"metadata": {"annotations": {labels.RECLAIM_AFTER: "1h"}}}
    with platform.edited(*NODE_POOL, "h100", lambda _: patient, lag=0):
        time.sleep(1)
        owner = submit(platform, pytorch_job(2, "owner"), "vision")
        for told in expect_cause(platform, owner, "waiting-for-quota"):
            assert "loan-3" in str(told)
        assert stays_out(platform, owner)
        began = time.monotonic()
    assert platform.runs(owner, 2)
    assert time.monotonic() - began >= GRACE_SECONDS
    wait_for(lambda: platform.is_waiting(loans[0]), "the evicted gang to wait at the gate")

    platform.cluster.finish(owner)
    assert platform.runs(loans[0], 3)
    assert [platform.uids(job) for job in (ordinary, within, loans[1])] == spared
    assert platform.launched() == 12


def test_a_higher_priority_displaces_its_teams_preemptible_job_and_no_other(platform):
    busy = [submit(platform, pytorch_job(4, team), team) for team in ("vision", "robotics")]
    firm = submit(platform, pytorch_job(2, "firm"))
    loose = submit(platform, pytorch_job(2, "loose"), preemptible=True)
    assert all(platform.runs(job, 4) for job in busy)
    assert all(platform.runs(job, 2) for job in (firm, loose))
    spared = [platform.uids(job) for job in (*busy, firm)]
    assert platform.runs(submit(platform, pytorch_job(2, "urgent"), priority="urgent"), 2)
    assert not platform.cluster.pods(loose, "Running")
    assert [platform.uids(job) for job in (*busy, firm)] == spared
