"""When the gate ends a job: its time is up, or it does not start."""

import pytest

from pulumi_batchml.agent.gate import stored
from pulumi_batchml.agent.gate.decision import decide
from pulumi_batchml.agent.gate.grouping import Grouping
from pulumi_batchml.agent.gate.index import GangIndex
from pulumi_batchml.agent.gate.model import Budget, Gang, Job, Pod, Pool, State
from pulumi_batchml.agent.gate.reading import Home, limit_of, read_pod
from pulumi_batchml.agent.reconciler.jobs import ListedJob
from pulumi_batchml.agent.reconciler.refusals import Refusal, read_refusal, with_refusals
from pulumi_batchml.core.model import labels
from tests.gate.world import GATED, POOL, ROOM, World, shape

FOR_EVER = 10**8


def test_a_limit_counts_neither_the_queue_nor_ec2_nor_the_pull():
    world = World({"a": 2}, ready_deadline=100)
    world.ec2[None] = 0
    world.submit("first", "a", 2, limit=50, pull=90)
    world.submit("second", "a", 2, limit=50)
    world.after(1000)
    world.ec2[None] = 2
    assert world.after(139) == {"first"}
    assert world.after(2) == {"second"}
    assert world.after(48) == {"second"}
    assert not world.after(2)
    assert world.ended == {"first": "TimeLimit", "second": "TimeLimit"}
    assert world.notes == "{}"


def test_a_gang_that_simply_runs_has_no_note_and_is_charged_for_its_grace_period():
    world = World({"a": 2})
    world.grace = 30
    world.submit("first", "a", 2, limit=50)
    world.submit("second", "a", 2)
    world.settle()
    assert world.notes == "{}"
    assert not world.after(79)
    assert world.after(2) == {"second"}


@pytest.mark.parametrize("lost", [1, 2])
@pytest.mark.parametrize("is_killed_between", [False, True])
def test_running_time_outlasts_lost_pods_and_the_reconciler(lost, is_killed_between):
    world = World({"a": 2})
    job = world.submit("job", "a", 2, limit=100)
    world.after(40)
    job.is_paused = True
    for node in list(world.nodes)[:lost]:
        world.lose(node)
    world.after(10)
    if is_killed_between:
        world.restart()
    job.is_paused = False
    world.after(10)
    world.lose(job.pods[lost - 1].node)
    world.settle()
    world.restart()
    assert world.after(39) == {"job"}
    assert not world.after(2)


def test_an_eviction_begins_its_time_anew():
    world = World({"a": 1, "b": 1}, reclaim_after=0)
    world.submit("borrower", "a", 2, preemptible=True, limit=100)
    world.after(60)
    world.submit("owner", "b", limit=10)
    assert world.after(5) == {"owner"}
    assert world.after(100) == {"borrower"}
    assert not world.after(6)


@pytest.mark.parametrize(
    ("then", "now", "own", "ends_after"),
    [
        (100, 100, None, 100),
        (100, 100, 9000, 100),
        (100, 100, 70, 70),
        (100, 60, None, 100),
        (100, 200, None, 200),
        (100, None, 300, 300),
        (None, 60, 300, 300),
    ],
)
def test_a_job_that_is_in_gains_by_a_change_of_the_maximum_and_never_loses(
    then, now, own, ends_after
):
    world = World({"a": 1})
    world.max_run_time = then
    job = world.submit("job", "a")
    world.after(50)
    world.max_run_time, job.limit = now, own
    world.show(job)
    world.restart()
    assert world.after(ends_after - 51) == {"job"}
    assert not world.after(2)


@pytest.mark.parametrize("deadline", [100, None])
def test_a_gang_that_does_not_start_makes_way(deadline):
    world = World({"a": 2}, ready_deadline=deadline)
    world.submit("typo", "a", 2, pull=FOR_EVER)
    world.submit("next", "a", 2)
    world.after(60)
    world.restart()
    assert world.after(39) == {"typo"}
    assert world.after(2) == {"next" if deadline else "typo"}
    assert world.ended == ({"typo": "NotStarted"} if deadline else {})


def test_with_no_ready_deadline_an_init_container_does_not_escape_the_maximum():
    world = World({"a": 1})
    world.max_run_time = 100
    world.submit("job", "a", pull=FOR_EVER)
    world.after(101)
    assert world.ended == {"job": "NotStarted"}


def test_the_limit_of_a_pod_that_has_succeeded_does_not_end_the_others():
    world = World({"a": 2})
    job = world.submit("job", "a", 2)
    world.settle()
    world.put(job, 0, job.pods[0]._replace(limit=60))
    world.after(30)
    world.put(job, 0, job.pods[0]._replace(phase="Succeeded"))
    world.after(1000)
    assert not world.ended


def test_the_limit_of_a_later_task_is_not_counted_from_the_start_of_its_job():
    world = World({"a": 2})
    job = world.submit("job", "a", 2, later=1)
    job.is_paused = True
    world.after(1000)
    job.is_paused, job.later = False, 0  # A task is no longer listed once it has pods.
    world.act()
    world.show(job)
    world.put(job, 1, job.pods[1]._replace(limit=600))
    assert world.after(10) == {"job"}


def with_stuck_replacement(world, job, index):
    world.after(500)
    job.pull = FOR_EVER
    world.lose(job.pods[index].node)
    world.after(50)
    world.restart()
    world.after(49)
    assert not world.ended
    world.after(2)


def test_a_replacement_that_does_not_start_ends_a_gang_that_needs_it():
    world = World({"a": 2}, ready_deadline=100)
    with_stuck_replacement(world, world.submit("job", "a", 2), 1)
    assert world.ended == {"job": "NotStarted"}


@pytest.mark.parametrize("more", [{"minimum": 2}, {"sizes": [0, 8, 8], "later": 2}])
def test_extra_pods_and_later_executors_never_end_a_job(more):
    world = World({"a": 3}, ready_deadline=100)
    with_stuck_replacement(world, world.submit("job", "a", 3, **more), 2)
    assert not world.ended


def test_an_extra_pod_that_has_long_been_stuck_does_not_end_a_gang_that_loses_another():
    world = World({"a": 3}, ready_deadline=100)
    job = world.submit("job", "a", 3, minimum=2)
    with_stuck_replacement(world, job, 2)
    world.ec2[None] = 2
    world.lose(job.pods[0].node)
    world.after(1000)
    assert not world.ended


def test_first_executors_that_do_not_start_end_their_job():
    world = World({"a": 2}, ready_deadline=100)
    job = world.submit("job", "a", sizes=[0, 8, 8], later=2)
    world.decide()
    world.act()
    job.pull = FOR_EVER
    world.after(101)
    assert world.ended == {"job": "NotStarted"}


@pytest.mark.parametrize("has_run", [True, False])
def test_of_gangs_from_an_earlier_release_only_one_that_never_ran_is_ended(has_run):
    world = World({"a": 2}, ready_deadline=100)
    job = world.submit("job", "a", 2, pull=0 if has_run else FOR_EVER)
    world.settle()
    world.after(10)
    job.pull = FOR_EVER
    world.lose(job.pods[1].node)
    world.settle()
    for index, pod in list(job.pods.items()):
        world.put(job, index, pod._replace(admission=None))
    world.restart()
    world.after(1000)
    assert bool(world.ended) != has_run


class Bench:
    """The decision on pods that are put by hand."""

    budget = Budget(POOL, "a", {POOL: 4})
    home = Home("a", {POOL: "q"}, {"q": budget})

    def __init__(self):
        self.index, self.notes = GangIndex(Grouping("any"), ()), ""
        self.index.put_settings({"a": self.home}, {})

    def put(self, uid, owner, now, **fields):
        made = ("apps", "ReplicaSet", owner, owner)
        pod = Pod("a", uid, uid, shape(8), now, gates=GATED, owner=made, limit=10)
        self.index.put_pod(uid, pod._replace(**fields))

    def decide(self, now, change=lambda gangs: gangs):
        notes, pools = stored.notes_in(self.notes), {POOL: Pool(ROOM, 4, ready_deadline=100)}
        gangs = change(self.index.gangs(notes, now))
        decision = decide(State(pools, {"q": self.budget}, gangs, {}, notes), now)
        self.notes = stored.notes_text(decision.notes)
        return decision


def test_an_unknown_owners_next_pods_stay_at_the_gate_and_anothers_do_not():
    bench = Bench()
    bench.put("first", "old", 1)
    (admit,) = bench.decide(1).admits
    runs = {"gates": (), "node": "n", "phase": "Running", "started": 2}
    bench.put("first", "old", 1, admission=admit.admission, **runs)
    (end,) = bench.decide(12).ends
    assert [pod.uid for pod in end.pods] == ["first"]
    bench.index.put_pod("first", None)
    bench.decide(13)
    bench.put("second", "old", 14)
    for now in (14, 500, 1000):
        decision = bench.decide(now)
        assert not decision.admits
        assert not any(end.pods for end in decision.ends)
        assert [wait.cause for wait in decision.waits.values()] == ["ended"]
    bench.put("third", "new", 1001)
    assert [admit.pods[0].uid for admit in bench.decide(1001).admits] == ["third"]


def test_pods_that_come_after_their_job_was_ended_are_stopped_without_a_note():
    bench = Bench()
    job = Job("example.com/v1", "Training", "a", "job", "job", is_active=False, ended="Why: So.")
    bench.index.put_job("job", job)
    bench.put("late", "job", 1)
    decision = bench.decide(1)
    assert not decision.admits
    assert [(end.reason, end.because, len(end.pods)) for end in decision.ends] == [
        ("Why", "So.", 1)
    ]


NO_ACCOUNT = 'pods "a" is forbidden: serviceaccount "b" not found'
QUOTA = 'pods "a" is forbidden: exceeded quota: q, requested: pods=1, used: pods={}, limited: x'


@pytest.mark.parametrize(
    ("text", "is_ended"), [(NO_ACCOUNT, True), (QUOTA.format(0), True), (QUOTA.format(9), False)]
)
def test_a_job_with_no_pod_is_ended_unless_it_waits_for_others_to_leave_a_quota(text, is_ended):
    bench, job = Bench(), Job("example.com/v1", "Training", "a", "job", "job")
    listed = ListedJob(None, job, frozenset([POOL]), True, False)

    def refused(gangs):
        return with_refusals(gangs, [Refusal(1, "a", "job", text)], {"job": listed}.get, homes)

    homes = {"a": bench.home}
    assert not bench.decide(5, refused).ends
    assert not bench.decide(104, refused).ends
    assert [text in end.because for end in bench.decide(105, refused).ends] == [True] * is_ended


@pytest.mark.parametrize(
    ("at", "wanted", "counts"), [(50, None, True), (9, None, False), (50, (), False)]
)
def test_a_refusal_counts_only_while_it_leaves_the_gang_short(at, wanted, counts):
    pod = Pod("a", "p", "p", shape(8), 10, owner=("apps", "ReplicaSet", "o", "o"))
    gang = Gang(("a", "q/g"), "a", "q", "title", 0, inside=(pod,), wanted=wanted)
    refusals, homes = [Refusal(at, "a", "o", NO_ACCOUNT)], {"a": Bench.home}
    (seen,) = with_refusals({gang.key: gang}, refusals, lambda _: None, homes).values()
    assert bool(seen.refusal) == counts


@pytest.mark.parametrize(
    ("message", "quote"),
    [
        (NO_ACCOUNT, NO_ACCOUNT),
        (r'&StatusError{Message:"pods \"a\" is forbidden", Reason:"x"}', 'pods "a" is forbidden'),
        ('pods "a" is forbidden: the guard did not answer', None),
        ("Back-off restarting", None),
    ],
)
def test_only_the_jobs_own_refusals_are_read(message, quote):
    metadata = {"namespace": "a", "creationTimestamp": "2026-01-01T00:00:00Z"}
    found = read_refusal({"metadata": metadata, "involvedObject": {"uid": "u"}, "message": message})
    assert (found and found.text) == quote


@pytest.mark.parametrize("written", ["", "soon", "-1h", "0", "0s", "2d", "nan", "1e9h", "9" * 5000])
def test_a_time_that_cannot_be_read_is_no_limit_of_its_own(written):
    job = {"metadata": {"annotations": {labels.TIME: written}}}
    assert (limit_of(job, None), limit_of(job, 60)) == (None, 60)


def test_a_pods_start_does_not_move_later_when_its_container_restarts():
    def start(restarts, last):
        def at(minute):
            return f"1970-01-01T00:0{minute}:00Z"

        container = {
            "restartCount": restarts,
            "state": {"running": {"startedAt": at(2 + restarts)}},
            "lastState": {"terminated": {"startedAt": at(last)}} if last else {},
        }
        initialised = {"type": "Initialized", "status": "True", "lastTransitionTime": at(1)}
        pod = {
            "metadata": {"namespace": "a", "name": "p", "uid": "p", "creationTimestamp": at(0)},
            "spec": {"schedulerName": "any", "nodeSelector": {labels.POOL: POOL}, "containers": []},
            "status": {"phase": "Running", "containerStatuses": [container]},
        }
        pod["status"]["conditions"] = [initialised]
        return read_pod(pod, Grouping("any")).started

    assert [start(0, None), start(1, 2), start(2, 3)] == [120, 120, 60]
