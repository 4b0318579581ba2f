"""Who goes first, and who may pass."""

from tests.gate.world import World


def test_priority_and_then_age():
    world = World({"a": 1})
    jobs = [world.submit("running", "a")]
    world.settle()
    old, new = world.submit("old", "a"), world.submit("new", "a")
    jobs += [world.submit("urgent", "a", priority=9), old, new]
    for job in jobs:
        assert world.settle() == {job.name}
        world.end(job)


def test_jobs_of_one_second_go_as_they_came():
    world, jobs = World({"a": 1}), []
    for name in "zxy":
        world.now = 1000
        jobs.append(world.submit(name, "a"))
    for job in jobs:
        assert world.settle() == {job.name}
        world.end(job)


def test_a_large_gang_is_not_passed_and_each_is_told_who_is_ahead():
    world = World({"a": 4})
    first, _ = world.submit("first", "a"), world.submit("large", "a", 4)
    small, last = world.submit("small", "a"), world.submit("last", "a")
    assert world.settle() == {"first"}
    assert world.wait_of(small)[::2] == ("behind", ("Training a/large",))
    assert world.wait_of(last).on == ("Training a/small",)
    world.end(first)
    assert world.settle() == {"large"}


def test_a_gang_keeps_its_turn_while_its_pods_are_being_made():
    world = World({"a": 4, "b": 1}, borrow={"b": 4})
    large = world.submit("large", "a", 1, minimum=4)
    world.submit("small", "a"), world.submit("own", "b"), world.submit("borrower", "b")
    for _ in range(3):
        assert world.after(10) == {"own"}
        assert world.wait_of(large).cause == "incomplete"
        large.sizes.append(8)
    assert world.settle() == {"own", "large"}


def test_a_job_passes_on_nodes_that_the_gang_could_not_use():
    world = World({"a": 6})
    first, _ = world.submit("first", "a", 4), world.submit("large", "a", 5)
    world.submit("harmless", "a"), world.submit("harmful", "a")
    assert world.settle() == {"first", "harmless"}
    world.end(first)
    assert world.settle() == {"large", "harmless"}


def test_overtake_for_lets_jobs_pass_for_that_long():
    world = World({"a": 4}, overtake_for=60)
    world.submit("first", "a"), world.submit("large", "a", 4)
    world.after(59)
    world.submit("early", "a")
    world.after(2)
    world.submit("late", "a")
    assert world.settle() == {"first", "early"}


def test_a_preemptible_job_passes_and_makes_way():
    world = World({"a": 4}, reclaim_after=60)
    first, _ = world.submit("first", "a"), world.submit("large", "a", 4)
    world.submit("guest", "a", 2, preemptible=True)
    assert world.after(1000) == {"first", "guest"}
    world.end(first)
    assert world.after(59) == {"guest"}
    assert world.after(1) == {"large"}


def test_a_job_that_cannot_start_holds_nobody_back():
    world = World({"a": 2, "b": 2})
    world.submit("owner", "b", 2)
    too_large = world.submit("too-large", "a", 3)
    needs_others = world.submit("needs-others", "a", 4, preemptible=True)
    incomplete = world.submit("incomplete", "a", 1, minimum=2)
    world.submit("fine", "a", 2)
    assert world.after(16) == {"owner", "fine"}
    causes = [world.wait_of(job).cause for job in (too_large, needs_others, incomplete)]
    assert causes == ["too-large", "no-idle-quota", "incomplete"]


def test_a_shared_pool_goes_to_the_team_with_the_least():
    world = World(nodes=4, shared="ab")
    sweep = [world.submit(f"sweep-{number}", "a") for number in range(12)]
    world.settle()
    for number in range(4):
        world.submit(f"other-{number}", "b")
    for job in sweep[:3]:
        world.end(job)
        running = world.settle()
    assert running == {"sweep-3", "sweep-4", "other-0", "other-1"}


def test_a_sweep_does_not_starve_another_teams_gang_in_a_shared_pool():
    world = World(nodes=4, shared="ab")
    world.submit("notebook", "b")
    sweep = [world.submit(f"sweep-{number}", "a") for number in range(12)]
    world.settle()
    world.submit("gang", "b", 3)
    world.settle()
    for job in sweep[:3]:
        world.end(job)
        running = world.settle()
    assert running == {"notebook", "gang"}


def test_idle_quota_goes_to_the_team_with_the_least_of_its_share():
    world = World({"a": 1, "b": 3, "idle": 4})
    for team in "ab":
        for number in range(9):
            world.submit(f"{team}{number}", team, preemptible=True)
    assert sorted(name[0] for name in world.settle()) == [*"aa", *"bbbbbb"]


def test_small_loans_do_not_starve_a_large_one():
    world = World({"a": 1, "b": 1, "idle": 2})
    sweep = [world.submit(f"sweep-{number}", "a", preemptible=True) for number in range(12)]
    world.settle()
    world.submit("large", "b", 3, preemptible=True)
    for job in sweep[:3]:
        world.end(job)
        assert len(world.settle()) >= 3, "later loans use the nodes meanwhile"
    assert world.after(300) == {"sweep-3", "large"}
