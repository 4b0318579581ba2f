"""Real PyTorch on several ranks ends with the weights of one process, whatever befalls it."""

from functools import cache

import pytest

from pulumi_batchml.core.model import labels
from tests.support.builders import pytorch_job
from tests.support.waiting import becomes_true
from tools.training import (
    FILES,
    LONG_STEP_SECONDS,
    PLATFORM,
    RANKS,
    Training,
    weights_of_one_process,
)

pytestmark = [pytest.mark.live, pytest.mark.group("pytorch")]

STEPS = 300
PREEMPTIBLE = {labels.PREEMPTIBLE: "true"}
EVERY_KIND = [*(("volcano", title) for title in FILES), ("yunikorn", "PyTorchJob")]


@pytest.fixture
def changes(request, scheduler):
    has_trainer = request.node.get_closest_marker("slow") and scheduler == "volcano"
    return PLATFORM | ({"operators": ["training", "trainer"]} if has_trainer else {})


@cache
def expected():
    return pytest.approx(weights_of_one_process(STEPS), abs=1e-5)


def started(platform, title, team="research", annotations=None):
    run = Training(platform.home, platform.cluster, title, STEPS)
    platform.adopt(*run.submit(platform.stack(platform.deployed).spec, team, annotations))
    run.train(15)
    assert run.lines("training on") == [f"training on {RANKS} ranks"]
    assert platform.launched("h100") == RANKS
    return run


def kill_rank(platform, run):
    run.kill_rank()


def lose_node(platform, run):
    run.lose_node()


def reclaim(platform, run):
    owner = platform.submit(pytorch_job(3, "owner"))
    assert platform.runs(owner, 3)
    assert not platform.uids(run.job)
    platform.remove(owner)


def restarts_once(platform, run, fault):
    """Into new pods, in none of which anything is started a second time."""
    before, resumed = platform.uids(run.job), len(run.lines("resumed"))
    fault(platform, run)
    run.until(lambda: len(run.lines("resumed")) > resumed, "it to resume")
    run.train(12)
    assert len(platform.uids(run.job)) == RANKS
    assert not before & platform.uids(run.job)
    assert not run.container_restarts
    assert len(run.lines("resumed")) == resumed + 1


def test_a_job_trains_through_a_dead_rank_a_lost_node_and_a_reclaim(platform):
    run = started(platform, "PyTorchJob", "vision", PREEMPTIBLE | {labels.RETRIES: "1"})
    for fault in (kill_rank, lose_node, reclaim):
        restarts_once(platform, run, fault)
    assert run.finish() == expected()
    assert len(run.lines("training on")) == 1


@pytest.mark.slow
@pytest.mark.parametrize(("scheduler", "title"), EVERY_KIND)
def test_each_kind_trains_from_zero_nodes(platform, title):
    run = started(platform, title)
    assert run.finish() == expected()
    assert not run.lines("resumed")


@pytest.mark.slow
@pytest.mark.parametrize("fault", [kill_rank, lose_node, reclaim])
@pytest.mark.parametrize(("scheduler", "title"), EVERY_KIND)
def test_each_kind_resumes_after_one_restart(platform, title, fault):
    retries = {labels.RETRIES: "1" if fault is kill_rank else "0"}
    team, marks = ("vision", PREEMPTIBLE) if fault is reclaim else ("research", {})
    run = started(platform, title, team, retries | marks)
    restarts_once(platform, run, fault)
    assert run.finish() == expected()
    assert len(run.lines("resumed")) == 1


@pytest.mark.slow
def test_ranks_with_long_steps_meet_again_after_one_restart(platform, safeguard):
    run = Training(platform.home, platform.cluster, "PyTorchJob", STEPS, LONG_STEP_SECONDS)
    marks = {labels.RESTART: "gang" if safeguard else "pod"}
    platform.adopt(*run.submit(platform.stack(platform.deployed).spec, annotations=marks))
    run.train(1)
    run.kill_rank()
    becomes_true(lambda: run.meetings > 1 or run.container_restarts > RANKS, 120)
    assert (run.meetings == 2 and run.container_restarts <= RANKS) is safeguard
