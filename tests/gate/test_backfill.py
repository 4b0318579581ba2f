"""Jobs that pass by their time limits, and the promise to those that they pass."""

import math
import random

import pytest

from pulumi_batchml.agent.gate.backfill import Backfill
from pulumi_batchml.agent.gate.line import Line
from pulumi_batchml.agent.gate.model import ENDING_SECONDS, START_SECONDS
from tests.gate.world import World

HOUR = 3600


def blocked(**settings):
    """Two nodes are idle for four hours, while a gang waits for all four."""
    world = World(**{"quotas": {"a": 4}} | settings)
    world.submit("first", "a", 2, limit=4 * HOUR)
    world.settle()
    world.submit("large", "a", 4)
    return world


def test_only_a_job_that_will_have_gone_passes_and_the_gang_starts_when_it_was_told():
    world = blocked()
    world.submit("endless", "a"), world.submit("long", "a", limit=4 * HOUR - START_SECONDS + 1)
    world.submit("short", "a", limit=4 * HOUR - START_SECONDS - 1)
    assert world.settle() == {"first", "short"}
    until = world.wait_of(world.jobs["large"]).until
    assert until == pytest.approx(world.now + 4 * HOUR + ENDING_SECONDS, abs=1)
    assert world.after(until - world.now) == {"large"}


def test_its_grace_period_counts():
    world = blocked()
    world.grace = HOUR
    world.submit("slow-to-stop", "a", limit=3 * HOUR)
    assert world.settle() == {"first"}


@pytest.mark.parametrize("other", [{}, {"limit": 9 * HOUR, "preemptible": True}])
@pytest.mark.parametrize(("needed", "passes"), [(2, False), (4, True)])
def test_a_job_without_a_sure_end_is_taken_to_end_at_once(other, needed, passes):
    world = World({"a": 4})
    world.submit("first", "a", limit=4 * HOUR), world.submit("other", "a", 2, **other)
    world.settle()
    world.submit("large", "a", needed, limit=HOUR), world.submit("too", "a", 4)
    world.submit("short", "a", limit=HOUR), world.submit("long", "a", limit=5 * HOUR)
    assert world.settle() == {"first", "other", *["short"] * passes}
    assert (world.wait_of(world.jobs["large"]).until is None) == (needed == 4 and not other)


def test_nothing_takes_the_place_of_a_job_that_is_stopping():
    world = World({"a": 4})
    world.grace = 30
    first = world.submit("first", "a", 2, limit=4 * HOUR)
    world.settle()
    world.end(first)
    world.submit("large", "a", 4), world.submit("short", "a", limit=HOUR)
    assert world.after(30) == {"large"}


def test_a_job_with_small_pods_passes_on_one_node():
    world = World({"a": 1})
    world.submit("early", "a", gpus=3, limit=2 * HOUR)
    world.submit("late", "a", gpus=3, limit=9 * HOUR)
    world.settle()
    world.submit("large", "a", gpus=4)
    for name, hours in (("long", 3), ("short", 1)):
        world.submit(name, "a", gpus=1, limit=hours * HOUR)
    assert world.settle() == {"early", "late", "short"}


def test_another_teams_job_passes_in_a_shared_pool():
    world = World(nodes=4, shared="ab")
    world.submit("first", "b", 2, limit=4 * HOUR)
    world.settle()
    world.submit("large", "a", 4)
    world.submit("long", "b", limit=5 * HOUR), world.submit("short", "b", limit=HOUR)
    assert world.settle() == {"first", "short"}


def test_a_gang_stays_first_in_a_shared_pool_once_all_that_it_held_have_passed():
    world = World(nodes=6, shared="ab")
    world.submit("first", "a", 3, limit=4 * HOUR)
    world.settle()
    world.submit("large", "a", 6), world.submit("long", "a", limit=5 * HOUR)
    others = world.submit("other", "b", 3, limit=HOUR), world.submit("held", "b")
    world.settle()
    world.end(others[1]), world.settle()
    world.end(others[0]), world.submit("endless", "b")
    assert world.settle() == {"first"}


@pytest.mark.parametrize(("hours", "passes"), [(1, True), (3, False)])
def test_a_gang_that_may_borrow_has_room_as_soon_as_another_teams_job_ends(hours, passes):
    world = World({"a": 4, "b": 2}, borrow={"a": 2})
    world.submit("first", "a", 2, limit=9 * HOUR), world.submit("theirs", "b", 2, limit=2 * HOUR)
    world.settle()
    world.submit("large", "a", 4), world.submit("later", "a", limit=hours * HOUR)
    assert ("later" in world.settle()) == passes


@pytest.mark.parametrize(("hours", "passes"), [(1, True), (5, False)])
def test_a_job_passes_on_a_loan_too(hours, passes):
    world = World({"a": 4, "b": 4}, borrow={"a": 1})
    world.submit("first", "a", 4, limit=4 * HOUR)
    world.settle()
    world.submit("large", "a", 4)
    world.submit("later", "a", limit=hours * HOUR)
    assert ("later" in world.settle()) == passes


@pytest.mark.parametrize("is_awaited", [True, False])
def test_a_job_that_is_too_slow_to_start_goes_back_if_the_gang_still_waits(is_awaited):
    world = blocked()
    slow = world.submit("slow", "a", limit=3 * HOUR, pull=2 * HOUR)
    assert "slow" in world.after(HOUR - 1)
    world.restart()
    if not is_awaited:
        world.end(world.jobs["large"])
    world.after(2)
    assert (world.evicted, bool(slow.inside())) == (["slow"] * is_awaited, not is_awaited)
    assert ("large" in world.after(3 * HOUR)) == is_awaited


def test_a_job_that_passed_cannot_raise_its_limit_even_by_a_restart():
    world = blocked()
    short = world.submit("short", "a", limit=HOUR)
    world.after(60)
    short.limit = None
    world.show(short), world.stop(short)
    assert "short" in world.after(HOUR - 61)
    world.restart()
    assert world.after(2) == {"first"}


def test_a_long_line_of_different_limits_is_not_gone_through_one_by_one(monkeypatch):
    world, considered, consider = blocked(), [], Line._consider
    for number in range(200):
        world.submit(f"long-{number}", "a", limit=5 * HOUR + number)
    world.submit("short", "a", limit=HOUR)
    monkeypatch.setattr(Line, "_consider", lambda *both: considered.append(1) or consider(*both))
    assert [admit.gang.job.name for admit in world.decide().admits] == ["short"]
    assert len(considered) < 10


NODES, STEP, GRACE = 8, 600, 30


class Trace:
    """Seeded jobs that end early, have no limit or start slowly, under a reconciler that is killed.

    What each job is promised is worked out here, from the jobs alone: its start in a line that
    nobody passes, if all before it use their whole limits. It must keep the earliest such time.
    """

    def __init__(self, teams, seed):
        is_shared = len(teams) > 1
        self.world = World(nodes=NODES, shared=teams) if is_shared else World({teams: NODES})
        self.world.grace, self.teams, self.random = GRACE, teams, random.Random(seed)
        self.promised, self.passers, self.waited = {}, set(), 0

    def run(self, jobs=50):
        world, names = self.world, [f"job-{number}" for number in range(jobs)]
        while names or world.jobs:
            while names and len(world.jobs) < 7:
                self.arrive(names.pop(0))
            world.settle()
            self.promise()
            world.after(STEP)
            self.check()
            if self.random.random() < 0.1:
                world.restart()
            for job in world.jobs.values():
                starts = [pod.started for pod in job.running()]
                if starts and all(starts) and world.now >= max(starts) + job.seconds:
                    world.end(job)
        return self

    def arrive(self, name):
        draw = self.random
        pods, steps = draw.choice([(1, 1), (1, 2), (2, 2), (2, 9), (3, 6), (5, 8), (NODES, 2)])
        self.world.submit(
            name,
            draw.choice(self.teams),
            pods,
            limit=draw.choice([steps * STEP] * 6 + [None]),
            seconds=draw.choice([steps, steps, draw.randint(1, steps)]) * STEP,
            pull=draw.choice([0, 0, 200, 200, 7 * STEP if pods == 1 else 0]),
        )

    def line(self):
        """In a shared pool, only the job that holds the others back has its place for sure."""
        world = self.world
        if len(self.teams) == 1:
            return [job for job in world.jobs.values() if job.is_active and not self.is_in(job)]
        first = (key for key, note in world.decision.notes.items() if note.holds_others)
        return [world.jobs[name.partition("/")[2]] for _, name in first]

    def is_in(self, job):
        """A job that has passed may yet be sent back, until it has started."""
        return any(pod.started or not pod.admission.start_by for pod in job.inside())

    def promise(self):
        def stay(job):
            return job.pull + (job.limit or job.seconds + STEP) + GRACE

        free = [
            pod.gone_by or pod.admission.at + stay(job)
            for job in self.world.jobs.values()
            for pod in job.inside()
        ]
        free += [self.world.now] * (NODES - len(free))
        start = 0
        for job in self.line():
            free.sort()
            start = max(start, free[len(job.sizes) - 1])
            free[: len(job.sizes)] = [start + stay(job)] * len(job.sizes)
            self.promised[job.name] = min(self.promised.get(job.name, math.inf), start)
        for key, wait in self.world.decision.waits.items():
            if wait.until and (name := key[1].partition("/")[2]) in self.promised:
                self.promised[name] = min(self.promised[name], wait.until)

    def check(self):
        for job in [job for job in self.world.jobs.values() if job.is_active]:
            runs = [pod.admission for pod in job.inside()]
            self.passers |= {job.name for run in runs if run.start_by}
            self.waited += not runs
            began = runs[0].at if runs else self.world.now
            assert began <= self.promised.get(job.name, math.inf) + 1, f"{job.name} was delayed"


@pytest.mark.parametrize("teams", ["a", "ab"], ids=["one team", "shared"])
def test_no_job_starts_later_than_the_limits_promised(teams, monkeypatch):
    trace = Trace(teams, seed=1).run()
    assert len(trace.passers) >= 5
    assert trace.world.evicted
    monkeypatch.setattr(Backfill, "start_by", lambda *_: None)
    assert trace.waited < Trace(teams, seed=1).run().waited


@pytest.mark.parametrize("teams", ["a", "ab"], ids=["one team", "shared"])
@pytest.mark.parametrize(
    ("part", "broken"),
    [("_earliest_room", lambda *_: 10**9), ("send_back_late", lambda *_: None)],
    ids=["any limit passes", "no job is sent back"],
)
def test_a_broken_rule_is_seen(teams, part, broken, monkeypatch):
    monkeypatch.setattr(Backfill, part, broken)
    with pytest.raises(AssertionError, match="was delayed"):
        Trace(teams, seed=1).run()
