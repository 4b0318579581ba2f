"""Updates that bring the gate, or take it away, under running and waiting gangs."""

import pytest

from pulumi_batchml.core.kube.objects import name_of
from pulumi_batchml.core.model import labels
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.sandbox import lifecycle
from pulumi_batchml.sandbox.observer import Observer
from pulumi_batchml.sandbox.programs import all_programs
from tests.live.build import why_unavailable
from tests.live.platform import Platform, is_gated, on_both
from tests.support.builders import pytorch_job, ray_job
from tests.support.releases import deploy_by, last_release, prepared_by
from tests.support.waiting import becomes_true, wait_for

pytestmark = pytest.mark.live

# Twice research's quota is idle, so that a gang which got past the gate would buy nodes.
SMALL = {
    "operators": ["training", "ray"],
    "pools": {"h100": {"maxNodes": 6}, "a100": None, "cpu": None, "brief": None},
    "teams": {"research": {"quota": {"h100": 2}}, "robotics": None, "speech": None},
}
BORROWS = {"vision": {"borrow": {"h100": 1}}}
SLOTS = {"research": {"quota": {"h100": 2}, "gangSlots": {"h100": [2]}}}
OFF = {"guard": {"reconciler": False}}


@pytest.fixture
def platform(scheduler, tmp_path):
    """In a sandbox of its own, with nothing deployed."""
    if scheduler == "yunikorn" and (reason := why_unavailable(scheduler)):
        pytest.skip(reason.splitlines()[0])
    home = SandboxHome(tmp_path / "home")
    with lifecycle.started(home, all_programs()):
        platform = Platform(home, all_programs(), scheduler)
        yield platform
        if platform.cluster:
            platform.cluster.close()


def run_in_turn(platform, waiting):
    """Each takes research's whole quota. `waiting` has the jobs, each with its number of pods."""

    def running():
        return [one for one in waiting if len(platform.cluster.pods(one[0], "Running")) == one[1]]

    while waiting:
        wait_for(running, f"one of {[name_of(job) for job, _ in waiting]} to run", within=180)
        (turn,) = running()
        waiting.remove(turn)
        assert not any(platform.cluster.pods(job, "Running") for job, _ in waiting)
        platform.remove(turn[0])
    assert platform.launched("h100") == 2


@on_both
def test_an_update_from_the_last_release_loses_no_gang(platform, tmp_path):
    release = last_release(tmp_path / "release")
    # That release refused `borrow` on any other scheduler.
    changes = SMALL | {"teams": SMALL["teams"] | (BORROWS if platform.is_volcano else SLOTS)}
    stack = platform.stack(changes)
    deploy_by(release, platform.engine, stack)
    platform.cluster = Observer(platform.api)
    plain = [*(pytorch_job(2, name) for name in ("running", "first", "second", "later")), ray_job()]
    running, first, second, later, ray = (prepared_by(release, stack, j, "research") for j in plain)
    assert labels.QUOTA_GATE not in str(later)

    running = platform.create(running)
    assert platform.runs(running, 2)
    pods = platform.uids(running)
    waiting = [(platform.create(job), size) for job, size in ((first, 2), (ray, 3), (second, 2))]
    wait_for(lambda: len(platform.cluster.pods(waiting[1][0])) == 3, "the Ray cluster's pods")

    platform.up(changes)
    waiting.append((later := platform.create(later), 2))
    wait_for(lambda: platform.is_waiting(later), "the earlier file's job to wait at the gate")
    assert not becomes_true(lambda: platform.launched("h100") > 2, 8)
    assert platform.uids(running) == pods

    platform.remove(running)
    run_in_turn(platform, waiting)


def test_volcano_holds_the_quotas_with_the_reconciler_off_and_on_again(platform):
    platform.begin(SMALL)
    prepared_with_gate = platform.prepare(pytorch_job(2, "later"))
    running = platform.submit(pytorch_job(2, "running"))
    assert platform.runs(running, 2)
    pods, first = platform.uids(running), platform.submit(pytorch_job(2, "first"))
    wait_for(lambda: len(platform.cluster.pods(first)) == 2, "the waiting gang's pods")

    platform.up(SMALL | OFF)
    assert platform.api.get("apps/v1", "Deployment", labels.RECONCILER, "batchml-system") is None
    for pod in filter(is_gated, platform.cluster.pods(first)):  # The step in docs/operating.md.
        platform.api.delete(pod)
    later = platform.create(prepared_with_gate)
    assert not becomes_true(lambda: platform.launched("h100") > 2, 8)
    assert platform.uids(running) == pods
    platform.remove(running)
    run_in_turn(platform, [(first, 2), (later, 2)])

    running = platform.submit(pytorch_job(2, "again"))
    assert platform.runs(running, 2)
    pods, last = platform.uids(running), platform.submit(pytorch_job(2, "last"))
    platform.up(SMALL)
    wait_for(lambda: platform.is_waiting(last), "the gang to wait at the gate")
    assert platform.uids(running) == pods
    platform.remove(running)
    run_in_turn(platform, [(last, 2)])
