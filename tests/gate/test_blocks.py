"""Jobs whose time limits outlast a Capacity Block."""

import pytest

from pulumi_batchml.agent.gate.model import ENDING_SECONDS, START_SECONDS, Block
from tests.gate.world import POOL, World

HOUR = 3600


class Blocked(World):
    """`blocks` are by id, each with its zone and its hours. Each has the nodes of its name."""

    def __init__(self, blocks, buys_others=False, nodes=4, **pool):
        super().__init__({"a": nodes}, **pool)
        self.blocks, self.buys_others, self.began = blocks, buys_others, self.now
        self.reserved = {zone for zone, _ in blocks.values()}

    def supply(self, zone):
        blocks = tuple(
            Block(name, self.began + hours * HOUR, frozenset(n for n in self.nodes if name in n))
            for name, (own, hours) in self.blocks.items()
            if own == zone
        )
        return super().supply(zone)._replace(blocks=blocks, buys_others=self.buys_others)


def places(job):
    return {(pod.admission.zone, pod.admission.avoids) for pod in job.inside()}


@pytest.mark.parametrize(
    ("hours", "buys_others", "avoids"),
    [
        (None, False, ()),
        (1, False, ()),
        (3, False, ("soon",)),
        (3, True, ("soon",)),
        (10, True, ("reserved",)),
        (10, False, None),
    ],
)
def test_a_job_is_kept_off_the_blocks_that_it_outlasts(hours, buys_others, avoids):
    world = Blocked({"soon": (None, 2), "late": (None, 9)}, buys_others)
    job = world.submit("job", "a", 2, limit=hours and hours * HOUR)
    world.settle()
    assert places(job) == (set() if avoids is None else {(None, avoids)})


@pytest.mark.parametrize(("spare", "starts"), [(1, True), (-1, False)])
def test_its_start_and_its_grace_period_count(spare, starts):
    world = Blocked({"soon": (None, 2)})
    world.grace = 300
    world.submit("job", "a", limit=2 * HOUR - START_SECONDS - ENDING_SECONDS - 300 - spare)
    assert bool(world.settle()) == starts


def test_it_holds_nobody_back_and_starts_with_the_next_block():
    world = Blocked({"soon": (None, 2)})
    job = world.submit("long", "a", 2, limit=3 * HOUR)
    world.submit("endless", "a"), world.submit("short", "a", limit=HOUR)
    assert world.settle() == {"endless", "short"}
    wait = world.wait_of(job)
    assert (wait.cause, wait.until) == ("outlasts-block", world.began + 2 * HOUR)
    assert "Capacity Block soon ends too soon for its time limit of 3h" in wait.message
    world.blocks["late"] = (None, 9)
    assert "long" in world.settle()


def test_a_job_that_held_the_line_stands_aside_once_the_block_is_too_short():
    world = Blocked({"soon": (None, 4)})
    world.submit("first", "a", 2), world.submit("large", "a", 4, limit=3 * HOUR)
    world.submit("next", "a")
    assert world.after(HOUR - START_SECONDS - 60) == {"first"}
    assert world.after(60) == {"first", "next"}


def test_each_job_of_a_line_is_told_its_own_cause():
    world = Blocked({"soon": (None, 4)})
    jobs = [world.submit(f"job-{n}", "a", 4, limit=n * HOUR) for n in (1, 2, 5, 3)]
    world.settle()
    assert [world.wait_of(job).cause for job in jobs[1:]] == ["quota", "outlasts-block", "behind"]


def test_with_a_limit_it_waits_at_the_gate_until_a_blocks_end_is_known():
    world = Blocked({})
    limited, endless = world.submit("limited", "a", limit=HOUR), world.submit("endless", "a")
    world.settle()
    assert (world.wait_of(limited).cause, bool(endless.inside())) == ("outlasts-block", True)


@pytest.mark.parametrize("buys_others", [False, True])
@pytest.mark.parametrize(("hours", "zone"), [(1, "x"), (3, "y")])
def test_warm_nodes_of_a_block_draw_only_a_job_that_may_use_them(hours, zone, buys_others):
    world = Blocked({"soon": ("x", 2), "late": ("y", 9)}, buys_others, zones=("x", "y"))
    world.nodes["soon-1"] = (POOL, "x")
    job = world.submit("job", "a", limit=hours * HOUR)
    world.settle()
    assert places(job) == {(zone, ())}


def test_a_small_pod_is_not_counted_onto_a_node_that_it_may_not_use():
    world = Blocked({"soon": (None, 2)}, buys_others=True, nodes=1)
    world.nodes["soon-1"] = (POOL, None)
    world.submit("first", "a", gpus=1), world.settle()
    (
        world.submit("short", "a", gpus=1, limit=HOUR),
        world.submit("long", "a", gpus=1, limit=3 * HOUR),
    )
    assert world.settle() == {"first", "short"}


def test_a_job_that_has_begun_on_a_block_restarts_there():
    world = Blocked({"soon": (None, 4)})
    job = world.submit("job", "a", 2, limit=3 * HOUR)
    world.after(2 * HOUR)
    world.stop(job)
    assert world.settle() == {"job"}
