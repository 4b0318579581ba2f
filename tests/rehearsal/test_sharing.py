"""Each way to break the promise of sharing, and the nearest case that keeps it.

Of the 16 nodes of h100, research has 12 and vision 4.
"""

from dataclasses import replace

import pytest

from pulumi_batchml.rehearsal.report import JobResult, Outcome, Span, State
from pulumi_batchml.rehearsal.sharing import MARGIN_SECONDS, Sharing
from pulumi_batchml.rehearsal.standing import Standing
from pulumi_batchml.rehearsal.timeline import Story
from pulumi_batchml.spec.shares import all_shares
from tests.support import builders

RECLAIM, GRACE = 5, 30
BORROWS = {"vision": {"borrow": {"h100": 2}}}


class Scene:
    """Jobs that the test moves from state to state."""

    def __init__(self, teams=None):
        spec = builders.spec({"teams": teams or {}})
        shares = all_shares(spec.pools, spec.teams)
        self._shares = {share.team: share for share in shares if share.pool_name == "h100"}
        self.story, self._jobs = Story(lambda _: None), {}
        self.sharing = Sharing(shares, {"h100": RECLAIM}, self.story)

    def add(self, name, team, nodes, state=State.RUNNING, preemptible=False, gpus=None, **more):
        share, now = self._shares[team], self.story.now
        job = JobResult("Job", name, team, share.queue, "job.yaml", 1, {"h100": nodes})
        job.is_preemptible, job.states = preemptible, [Span(State.QUEUED, now, now)]
        self._jobs[name] = Standing(
            job, share, State.QUEUED, gpus or 8 * nodes, grace=GRACE, **more
        )
        if state is State.RUNNING:
            self.start(name)
        self.wait(2)
        return job

    def start(self, name):
        self.move(name, State.STARTING)
        self.move(name, State.RUNNING, self._jobs[name].needs)

    def move(self, name, state, nodes=0, **more):
        one, now = self._jobs[name], self.story.now
        one.job.states.append(Span(state, now, now))
        held = frozenset(f"{name}-{n}" for n in range(nodes))
        amount, is_whole = one.least * nodes / one.needs, nodes == one.needs
        self._jobs[name] = replace(
            one, state=state, nodes=held, amount=amount, is_whole=is_whole, **more
        )

    def end(self, name):
        del self._jobs[name]

    def wait(self, seconds):
        for _ in range(seconds):
            self.sharing.follow(list(self._jobs.values()))
            self.story.now += 1


@pytest.fixture
def scene():
    return Scene()


def evicted(scene, job, **more):
    scene.move(job.name, State.EVICTED, **more)
    scene.wait(1)
    return job.outcome


class TestLostNode:
    @pytest.mark.parametrize("preemptible", [False, True])
    def test_rival_runs_on_the_quota_of_the_broken_gang(self, scene, preemptible):
        gang = scene.add("gang", "vision", 4, preemptible=preemptible)
        scene.add("rival", "vision", 1, State.QUEUED)
        scene.move("gang", State.RECOVERING, 3)
        scene.wait(20)
        assert gang.outcome is Outcome.RAN
        scene.start("rival")
        scene.wait(2)
        assert gang.outcome is Outcome.LOST_ITS_QUOTA
        assert "Job vision/rival took its quota" in gang.problem

    def test_borrower_runs_on_the_pools_last_node(self, scene):
        gang = scene.add("gang", "vision", 4)
        scene.add("full", "research", 12)
        scene.add("rival", "research", 1, State.QUEUED, preemptible=True)
        scene.move("gang", State.RECOVERING, 3)
        scene.wait(1)
        scene.start("rival")
        scene.wait(2)
        assert gang.outcome is Outcome.LOST_ITS_QUOTA

    def test_rival_may_run_on_what_another_job_has_freed(self, scene):
        gang = scene.add("gang", "vision", 3)
        scene.add("other", "vision", 1)
        scene.add("rival", "vision", 1, State.QUEUED)
        scene.move("gang", State.RECOVERING, 2)
        scene.wait(1)
        scene.end("other")
        scene.start("rival")
        scene.wait(20)
        assert gang.outcome is Outcome.RAN


class TestEviction:
    def test_of_a_borrower_keeps_the_promise_and_is_told(self, scene):
        borrower = scene.add("borrower", "vision", 6, preemptible=True)
        scene.add("owner", "research", 12, State.QUEUED)
        assert evicted(scene, borrower) is Outcome.RAN
        assert "Job research/owner needs its nodes" in scene.story.events[-1].text

    def test_within_the_quota(self, scene):
        within, beyond = (scene.add(n, "vision", 3, preemptible=True) for n in ("first", "second"))
        scene.add("owner", "research", 12, State.QUEUED)
        assert (evicted(scene, within), evicted(scene, beyond)) == (Outcome.EVICTED, Outcome.RAN)

    def test_for_nobody(self, scene):
        borrower = scene.add("borrower", "vision", 6, preemptible=True)
        assert evicted(scene, borrower) is Outcome.EVICTED

    @pytest.mark.parametrize(("priority", "outcome"), [(1, Outcome.RAN), (0, Outcome.EVICTED)])
    def test_for_the_teams_own_job_only_if_that_is_higher(self, scene, priority, outcome):
        job = scene.add("job", "vision", 4, preemptible=True)
        scene.add("later", "vision", 4, State.QUEUED, priority=priority)
        assert evicted(scene, job) is outcome

    @pytest.mark.parametrize(
        ("seconds", "outcome"), [(2, Outcome.RAN), (MARGIN_SECONDS + 2, Outcome.EVICTED_IN_PART)]
    )
    def test_by_half(self, scene, seconds, outcome):
        borrower = scene.add("borrower", "vision", 6, preemptible=True)
        scene.add("owner", "research", 12, State.QUEUED)
        scene.move("borrower", State.EVICTED, 4, survivors=4)
        scene.wait(seconds)
        assert borrower.outcome is outcome


class TestReturn:
    LIMIT = RECLAIM + GRACE + MARGIN_SECONDS

    def test_borrower_is_kept_running_until_the_owner_has_waited_too_long(self, scene):
        borrower = scene.add("borrower", "vision", 6, preemptible=True)
        owner = scene.add("owner", "research", 12, State.QUEUED)
        scene.wait(self.LIMIT - 2)
        assert (owner.outcome, scene.sharing.awaited) == (Outcome.RAN, {borrower.id})
        scene.wait(3)
        assert (owner.outcome, scene.sharing.awaited) == (Outcome.NOT_RETURNED, set())

    def test_owner_that_is_let_in_to_a_full_pool(self, scene):
        scene.add("borrower", "vision", 6, preemptible=True)
        owner = scene.add("owner", "research", 12, State.QUEUED)
        scene.move("owner", State.STARTING)
        scene.wait(self.LIMIT + 2)
        assert owner.outcome is Outcome.NOT_RETURNED

    @pytest.mark.parametrize("holder", [("vision", 6), ("research", 1)])
    def test_ordinary_jobs_are_waited_for(self, holder):
        scene = Scene(BORROWS)
        scene.add("holder", *holder)
        scene.add("borrower", "vision", 5, preemptible=True)
        owner = scene.add("owner", "research", 12, State.QUEUED)
        scene.wait(self.LIMIT + 2)
        assert (owner.outcome, scene.sharing.awaited) == (Outcome.RAN, set())


@pytest.mark.parametrize(
    ("teams", "second", "problem"),
    [
        ({}, {"nodes": 2}, "40 GPUs, where 32 are allowed"),
        ({}, {"nodes": 2, "gpus": 8}, "5 nodes, where 4 are allowed"),
        (
            {"vision": {"quota": {"h100": {"gpus": 26}}}},
            {"nodes": 1, "gpus": 3},
            "27 GPUs, where 26",
        ),
        ({"vision": {"quota": {"h100": {"gpus": 26}}}}, {"nodes": 1, "gpus": 2}, None),
        ({}, {"nodes": 2, "preemptible": True}, None),
        (BORROWS, {"nodes": 3}, None),
        (BORROWS, {"nodes": 4}, "56 GPUs, where 48"),
    ],
)
def test_quota_is_passed_only_by_borrow_or_a_preemptible_job(teams, second, problem):
    scene = Scene(teams)
    first, job = scene.add("first", "vision", 3), scene.add("second", "vision", **second)
    scene.wait(3)
    assert (first.problem, job.outcome is Outcome.OVER_QUOTA) == (None, bool(problem))
    assert (problem or "") in (job.problem or "")


@pytest.mark.parametrize(
    ("other", "outcome"),
    [
        ({"nodes": 2}, Outcome.NOT_LENT),
        ({"nodes": 3}, Outcome.RAN),  # Too little is idle.
        ({"nodes": 9, "state": State.QUEUED}, Outcome.RAN),  # Its owner waits for it.
        ({"nodes": 13, "state": State.QUEUED, "preemptible": True}, Outcome.RAN),
    ],
)
def test_preemptible_job_waits_beside_idle_quota(scene, other, outcome):
    scene.add("running", "vision", 8, preemptible=True)
    scene.add("other", "research", **other)
    job = scene.add("job", "vision", 6, State.QUEUED, preemptible=True)
    scene.wait(MARGIN_SECONDS)
    assert job.outcome is outcome
