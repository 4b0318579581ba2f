"""One process of the shipped reconciler, against an API server that misbehaves."""

import itertools
import time
from contextlib import closing

import pytest

from pulumi_batchml.core.kube.objects import manifest, merge_patch, name_of
from pulumi_batchml.core.model import labels
from pulumi_batchml.integrations.schedulers.volcano.keys import VOLCANO_API, VOLCANO_GATE
from tests.reconciler.running import Running
from tools.mock_api import Reply, refusal
from tools.mock_platform import GATE

TEAMS = [f"team-{number}" for number in range(24)]
UNUSED = iter(TEAMS)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with closing(Running(tmp_path_factory.mktemp("reconciler"), *TEAMS)) as running:
        running.api.absent = {"tfjobs", "mpijobs"}
        process = running.start("only", "--interval=3600")
        running.until(lambda: process.get("/readyz") and process.metric("decisions_total"))
        yield running


@pytest.fixture
def team(running):
    """One that no other test uses. Whatever the test does, the reconciler must live."""
    yield next(UNUSED)
    running.api.before = lambda _: None
    running.api.mute()
    assert running.processes[0].get("/healthz")


def first_lifts(running, *replies):
    """The server gives these replies, and then works again. Returns when each lift came."""
    times, left = [], iter(replies)

    def before(request):
        if request.plural == "pods" and "spec" in request.body:
            times.append(time.monotonic())
            return next(left, None)
        return None

    running.api.before = before
    return times


def test_a_gang_is_let_in_whole_and_the_next_is_told_why_it_waits(running, team):
    first = running.submit(team, "first")
    running.until(lambda: running.is_in(first))
    (admission,) = running.admissions(first)
    assert admission.job == first["metadata"]["uid"]

    second = running.submit(team, "second", 2)
    running.until(lambda: running.events(second) and running.waits(second))
    assert [(one.cause, one.on) for one in running.waits(second)] == [
        ("quota", (f"PyTorchJob {team}/first",))
    ]
    assert running.processes[0].metric(f'waiting_gangs{{queue="{team}-h100"}}') == 1
    assert running.processes[0].metric(f'used_nodes{{queue="{team}-h100"}}') == 3

    running.remove(first)
    running.until(lambda: running.events(second) == ["Waiting", "Admitted"])
    assert (running.is_in(second), running.waits(second)) == (True, [])
    assert running.events(first) == ["Admitted"]
    assert running.count("patch", "pods", team) == 3 + 1 + 2


def test_the_schedulers_own_gate_stays(running, team):
    job = running.job(team, "gated-twice", 1)
    gates = {"spec": {"schedulingGates": [GATE, {"name": VOLCANO_GATE}]}}
    running.api.put(merge_patch(running.pod(job, 0), gates))
    running.until(lambda: running.is_in(job))
    assert running.pods(job)[0]["spec"]["schedulingGates"] == [{"name": VOLCANO_GATE}]


def test_only_a_pending_group_in_a_queue_with_a_budget_is_opened(running, team):
    def group(name, queue, phase):
        fields = {"namespace": team, "spec": {"queue": queue}, "status": {"phase": phase}}
        return running.api.put(manifest(VOLCANO_API, "PodGroup", name, **fields))

    others = [group("theirs", "default", "Pending"), group("over", f"{team}-h100", "Completed")]
    ours = group("ours", f"{team}-h100", "Pending")
    running.until(lambda: running.api.now(ours)["status"]["phase"] == "Inqueue")
    assert list(map(running.api.now, others)) == others


def test_a_group_that_stays_pending_is_tried_again_after_pauses(running, team):
    fields = {"namespace": team, "spec": {"queue": f"{team}-h100"}, "status": {"phase": "Pending"}}
    group, times = manifest(VOLCANO_API, "PodGroup", "undone", **fields), []

    def before(request):
        if request.name != "undone":
            return None
        times.append(time.monotonic())
        return Reply(200, running.api.now(group)) if len(times) == 1 else None

    running.api.before = before
    running.api.put(group)
    running.until(lambda: running.api.now(group)["status"]["phase"] == "Inqueue")
    assert times[1] - times[0] >= 0.25


def test_it_waits_for_as_long_as_the_server_asks(running, team):
    times = first_lifts(running, refusal(429, retry_after=1))
    job = running.submit(team, "throttled")
    running.until(lambda: running.is_in(job))
    assert times[1] - times[0] >= 1


@pytest.mark.parametrize(
    "reply",
    [Reply(200, b"<html>"), Reply(200, b"[]"), Reply(200, {}), Reply(502, b"\xff"), Reply(0)],
    ids=["no-json", "no-object", "empty", "bad-gateway", "dropped"],
)
def test_a_lift_with_a_senseless_answer_is_made_again_for_the_same_run(running, team, reply):
    first_lifts(running, None, reply)
    job = running.submit(team, "unlucky")
    running.until(lambda: running.is_in(job))
    assert len(running.admissions(job)) == 1


def test_a_gang_that_is_refused_backs_off_and_holds_nobody_back(running, team):
    running.api.before = lambda one: refusal(403) if one.name.startswith("refused-") else None
    began, refused = time.monotonic(), running.submit(team, "refused")
    running.until(lambda: running.events(refused))
    assert "/refused-0: refused" in running.api.all("events")[-1]["message"]
    later = running.submit(team, "later")
    running.until(lambda: running.is_in(later))
    assert running.is_out(refused)
    assert running.count("patch", "pods", team) - 3 <= 4 + 4 * (time.monotonic() - began)

    running.api.before = lambda _: None
    running.remove(later)
    running.until(lambda: running.is_in(refused))


def test_its_own_writes_count_while_the_watch_is_behind(running, team):
    def before(request):
        if request.is_write and request.namespace == team:
            running.api.mute("pods")

    waiting = running.job(team, "waiting", 4)  # It lacks a pod.
    for rank in range(3):
        running.api.put(running.pod(waiting, rank))
    running.api.before = before
    first = running.submit(team, "hidden")
    running.until(lambda: running.events(first))
    running.api.patch(
        waiting | {"apiVersion": VOLCANO_API, "kind": "PodGroup"}, {"spec": {"minMember": 3}}
    )
    running.until(lambda: running.processes[0].metric(f'waiting_gangs{{queue="{team}-h100"}}'))
    running.api.before = lambda _: None
    running.api.mute()
    running.until(lambda: [one.cause for one in running.waits(waiting)] == ["quota"])
    lifts = [one for one in running.api.requests if one.namespace == team and "spec" in one.body]
    assert sorted(one.name for one in lifts) == list(map(name_of, running.pods(first)))


def test_a_broken_watch_is_resumed_and_only_an_expired_one_lists_again(running, team):
    first, lists = running.submit(team, "earlier"), running.count("list", "pods")
    running.until(lambda: running.is_in(first))
    garbage = iter([Reply(200, b'{"type": "ADDED", "obj')])
    running.api.before = lambda one: next(garbage, None) if one.verb == "watch" else None
    watches = running.count("watch", "pods")
    running.api.cut_watches("pods")
    running.until(lambda: running.count("watch", "pods") == watches + 2)
    assert running.count("list", "pods") == lists == 1

    running.api.mute("pods")
    running.remove(first)
    second = running.submit(team, "after-the-gap")
    running.api.cut_watches("pods", has_forgotten=True)
    running.until(lambda: running.is_in(second))
    assert running.count("list", "pods") == 2


def test_a_pod_that_cannot_be_read_is_charged_a_node_or_stays_at_the_gate(running, team):
    job, bad = running.job(team, "garbled", 1), {"containers": [{"resources": {"requests": 7}}]}
    running.api.put(merge_patch(running.pod(job, 0), {"spec": bad}))
    inside = {"spec": bad | {"schedulingGates": None, "nodeName": "a-node"}}
    running.api.put(merge_patch(running.pod(job, 1), inside))
    running.api.put(
        manifest("kubeflow.org/v1", "PyTorchJob", "odd", namespace=team, status={"conditions": 7})
    )
    jobs = [running.submit(team, f"single-{number}", 1) for number in range(3)]
    running.until(lambda: running.processes[0].metric(f'used_nodes{{queue="{team}-h100"}}') == 3)
    running.until(lambda: sum(map(running.is_in, jobs)) == 2)
    assert running.count("patch", "pods", team) == 2
    assert running.processes[0].metric("unreadable_objects_total") == 3


@pytest.mark.parametrize("kind", ["TFJob", "MPIJob"], ids=["installed-now", "never-served"])
def test_a_gang_does_not_wait_for_the_next_search_for_its_kind(running, team, kind):
    running.api.absent.discard("tfjobs")
    job = running.api.put(manifest("kubeflow.org/v1", kind, "new-kind", namespace=team))
    running.api.put(manifest(VOLCANO_API, "PodGroup", "new-kind", namespace=team))
    running.api.put(running.pod(job, 0))
    running.until(lambda: running.is_in(job))
    (admission,) = running.admissions(job)
    assert admission.job == (job["metadata"]["uid"] if kind == "TFJob" else "")


def test_events_that_are_throttled_hold_up_no_lift(running, team):
    running.api.before = lambda one: refusal(429, retry_after=2) if one.plural == "events" else None
    running.submit(team, "told", 1)
    running.until(lambda: running.count("create", "events", team))
    later = running.submit(team, "told-later", 1)
    running.until(lambda: running.is_in(later))
    assert running.count("create", "events", team) == 1
    running.api.before = lambda _: None
    running.until(lambda: running.events(later))
    assert running.count("create", "events", team) == 2


def test_nothing_was_listed_twice_without_cause_and_no_work_raised(running):
    lists = (one for one in running.api.requests if one.verb == "list")
    kinds = sorted((one.api_version, one.plural) for one in lists)
    repeated = {kind[1] for kind, same in itertools.groupby(kinds) if len(list(same)) > 1}
    assert repeated <= {"pods", "tfjobs", "mpijobs"}
    assert running.processes[0].metric("faults_total") == 0, running.processes[0].log.read_text()
    assert running.processes[0].metric("leader") == 1
    assert labels.GATE_NOTES in map(name_of, running.api.all("configmaps"))
