"""Zones, deadlines, and gangs that EC2 has too few nodes for."""

import pytest

from pulumi_batchml.agent.gate.launches import LAUNCH_SECONDS
from tests.gate.world import POOL, World


def zoned(**settings):
    return World({"a": 4, "b": 4}, zones=("x", "y", "z"), start_deadline=600, **settings)


def warm(world, zone, nodes):
    world.nodes |= {f"warm-{zone}-{number}": (POOL, zone) for number in range(nodes)}


@pytest.mark.parametrize(
    ("nodes", "reserved", "expected"),
    [({}, "", "x"), ({"y": 1}, "", "y"), ({"y": 1}, "z", "z"), ({"y": 2}, "z", "y")],
)
def test_a_gang_goes_to_warm_and_then_to_reserved_nodes(nodes, reserved, expected):
    world = zoned()
    world.reserved = set(reserved)
    for zone, count in nodes.items():
        warm(world, zone, count)
    job = world.submit("job", "a", sizes=[0, 8, 8])
    assert world.settle() == {"job"}
    assert job.zones == {expected}


def test_two_gangs_do_not_count_on_the_same_warm_nodes():
    world = zoned()
    warm(world, "y", 2), warm(world, "z", 2)
    jobs = world.submit("one", "a", 2), world.submit("other", "b", 2)
    world.settle()
    assert [job.zones for job in jobs] == [{"y"}, {"z"}]


def test_a_gang_that_names_a_zone_gets_it():
    world = zoned()
    job = world.submit("job", "a")
    world.put(job, 0, job.pods[0]._replace(zones=frozenset("z")))
    world.settle()
    assert job.zones == {"z"}


def test_a_gang_that_names_two_zones_pauses_after_the_second():
    world = zoned()
    world.ec2 = dict.fromkeys("yz", 0)
    job = world.submit("job", "a")
    for zone in "yz":
        world.put(job, 0, job.pods[0]._replace(zones=frozenset("yz")))
        world.settle()
        assert job.zones == {zone}
        world.now += 601
        world.decide(), world.act()
    world.settle()
    assert world.wait_of(job).cause == "no-capacity"


def test_a_lost_pod_comes_back_in_its_gangs_zone():
    world = zoned()
    job = world.submit("job", "a", 2)
    world.settle()
    warm(world, "y", 4)
    world.lose(job.pods[0].node)
    assert world.settle() == {"job"}
    assert job.zones == {"x"}


@pytest.mark.parametrize("restarts", [False, True])
def test_a_gang_moves_whole_at_the_deadline_and_keeps_its_quota(restarts):
    world = zoned()
    world.ec2 = {"x": 3, "y": 0}
    job = world.submit("job", "a", 4)
    assert not world.after(599)
    world.submit("rival", "a", priority=9)
    world.after(2)
    assert (job.zones, world.nodes_in(POOL, "x")) == ({"y"}, [])
    if restarts:
        world.restart()
    assert world.after(600) == {"job"}
    assert job.zones == {"z"}


def test_after_the_last_zone_it_pauses_and_then_tries_all_again():
    world = zoned(retry_after=3600)
    world.ec2 = dict.fromkeys("xyz", 1)
    job = world.submit("job", "a", 4)
    world.after(1801)
    world.submit("rival", "a")
    world.ec2 = {}
    assert not world.after(3590)
    assert (world.wait_of(job).cause, world.nodes) == ("no-capacity", {})
    assert world.after(10) == {"job"}


def test_in_one_zone_the_deadline_counts_from_the_first_idle_node():
    world = World({"a": 4}, start_deadline=600)
    world.ec2[None] = 0
    job = world.submit("job", "a", 4)
    world.after(5000)
    world.ec2[None] = 2
    world.settle(), world.after(599)
    assert len(world.nodes) == 2
    world.after(2), world.settle()
    assert (job.inside(), world.nodes) == ([], {})
    warm(world, None, 4)
    assert world.settle() == {"job"}


def test_a_running_gang_is_never_sent_back():
    world = World({"a": 2}, start_deadline=60)
    job = world.submit("job", "a", 2)
    world.settle()
    world.ec2[None] = 1
    world.lose(job.pods[0].node)
    world.after(5000)
    assert (len(job.running()), world.evicted) == (1, [])


@pytest.mark.parametrize(("nodes", "running"), [(4, {"old"}), (3, set())])
def test_two_gangs_that_hold_nodes_do_not_split_them(nodes, running):
    world = World({"a": 4, "b": 4})
    world.ec2[None], world.holds_nodes = 0, True
    old = world.submit("old", "a", 4)
    world.after(1)
    new = world.submit("new", "b", 4)
    world.settle()
    warm(world, None, nodes)
    for node, job in zip(world.nodes, (old, new, new, old), strict=False):
        world.hold(job.pods[0], node)
    assert world.after(LAUNCH_SECONDS) == running
    assert world.evicted == ["new"]
    assert {pod.group for pod in world.placeholders.values()} <= {"old"}


def test_a_driver_whose_first_workers_get_no_nodes_moves_with_them():
    world = zoned()
    world.ec2 = {"x": 1}
    job = world.submit("job", "a", sizes=[0, 8, 8], later=2)
    assert world.after(601) == {"job"}
    assert job.zones == {"y"}


def test_a_gang_that_has_lost_all_its_nodes_gets_a_whole_deadline():
    world = zoned()
    job = world.submit("job", "a", 2)
    world.after(86_400)
    world.ec2 = {"x": 0}
    for index in range(2):
        world.lose(job.pods[index].node)
        world.after(2)
    assert not world.evicted
