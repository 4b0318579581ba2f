"""The shipped reconciler is killed after each of its writes, and nothing is lost.

These need no sandbox, but start too many processes for the quick tests.
"""

import math
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from pulumi_batchml.agent.reconciler.cache import STALE_SECONDS
from pulumi_batchml.core.kube.objects import annotation, dig, name_of
from pulumi_batchml.core.model import labels
from tests.reconciler.running import PREEMPTIBLE, QUOTA, Running
from tools.mock_api import Reply, refusal
from tools.mock_platform import is_gated

pytestmark = [pytest.mark.live, pytest.mark.group("busy")]

SUSPEND = ("spec", "runPolicy", "suspend")
SHORT_LEASE = "--lease-seconds=2"


@pytest.fixture
def running(tmp_path):
    with closing(Running(tmp_path, "owner", "borrower")) as running:
        yield running


def is_step(request):
    """Whether it is a write of an admission or an eviction."""
    is_notes = labels.GATE_NOTES in (request.name, dig(request.body, "metadata", "name"))
    is_lift = request.plural == "pods" and "spec" in request.body
    is_eviction = request.verb == "delete" or request.plural == "pytorchjobs"
    return request.is_write and (is_notes or is_lift or is_eviction)


class Story:
    """A borrower is let in, is evicted for the owner, and runs again after it.

    It does the work of the operator, the scheduler and the kubelet, and checks each write.
    """

    def __init__(self, running, last_step, has_standby):
        self.running, self.api, self.last_step = running, running.api, last_step
        self.steps, self.evicted, self.lost_ranks, self.faults = [], [], [], []
        self.api.before, self.api.after = self._before, self._after
        self.successor = None
        self.victim = running.start("first", SHORT_LEASE)
        if has_standby:
            running.until(lambda: self.api.all("leases", "coordination.k8s.io/v1"))
            self.successor = running.start("standby", SHORT_LEASE)

    def tell(self):
        running = self.running
        steady = running.submit("borrower", "steady")
        self._until(lambda: running.is_in(steady))
        borrower = self.borrower = running.submit("borrower", "loan", **PREEMPTIBLE)
        self._until(lambda: running.is_in(borrower))
        (first_run,), lent = self._runs(borrower), running.pods(borrower)
        owner = running.submit("owner", "due")
        self._until(lambda: running.is_in(owner))
        assert running.is_out(borrower)
        assert set(self.evicted) == {pod["metadata"]["uid"] for pod in lent}
        assert len(self._runs(owner)) == len(self._runs(steady)) == 1

        running.remove(owner)
        self._until(lambda: running.is_in(borrower))
        (second_run,) = self._runs(borrower)
        assert second_run != first_run
        assert (len(self.evicted), self.faults) == (QUOTA, [])

    def _runs(self, job):
        """Pods that are let in later may know more of how their run has gone."""
        return {admission.run for admission in self.running.admissions(job)}

    def _is_dead(self):
        return len(self.steps) >= self.last_step

    def _before(self, request):
        """Requests that were on their way are lost with it."""
        return Reply(0) if request.user == "first" and self._is_dead() else None

    def _after(self, request):
        if request.user == "first" and is_step(request):
            self.steps.append(request)
            if self._is_dead():
                self.victim.child.kill()
        inside = [pod for pod in self.api.all("pods") if not is_gated(pod)]
        if len(inside) > 2 * QUOTA:
            self.faults.append(f"{len(inside)} pods are inside after {request}")

    def _until(self, condition):
        def holds():
            if self._is_dead() and not self.successor:
                self.victim.child.wait()
                self.successor = self.running.start("again", SHORT_LEASE, "--name=first")
            for pod in self.api.all("pods"):
                self._tend(pod)
            while self.lost_ranks and not dig(self.api.now(self.borrower), *SUSPEND):
                self.api.put(self.running.pod(self.borrower, self.lost_ranks.pop()))
            return not self.lost_ranks and condition()

        self.running.until(holds)

    def _tend(self, pod):
        if "deletionTimestamp" in pod["metadata"]:
            self.evicted.append(pod["metadata"]["uid"])
            self.api.remove(pod)
            self.lost_ranks.append(name_of(pod).rpartition("-")[2])
        elif not is_gated(pod) and "nodeName" not in pod["spec"]:
            placed = {"spec": {"nodeName": name_of(pod)}, "status": {"phase": "Running"}}
            self.api.patch(pod, placed)


@pytest.mark.parametrize("has_standby", [False, True], ids=["restarted", "standby"])
def test_killing_it_after_any_write_loses_nothing(tmp_path, has_standby):
    def steps_until_killed(last_step):
        (folder := tmp_path / str(last_step)).mkdir()
        with closing(Running(folder, "owner", "borrower")) as running:
            story = Story(running, last_step, has_standby)
            story.tell()
        return [(step.verb, step.plural) for step in story.steps]

    steps = steps_until_killed(math.inf)
    assert (steps.count(("patch", "pods")), steps.count(("delete", "pods"))) == (4 * QUOTA, QUOTA)
    assert ("patch", "configmaps") in steps
    with ThreadPoolExecutor(4) as stories:  # Each spends most of its time waiting.
        list(stories.map(steps_until_killed, range(1, len(steps) + 1)))


def pair(running, *flags):
    leader = running.start("leader", *flags)
    running.until(lambda: leader.metric("decisions_total"))
    standby = running.start("standby", *flags)
    running.until(lambda: standby.get("/readyz"))
    return leader, standby


def test_a_leader_that_is_told_to_end_hands_over_and_its_work_is_seen_first(running):
    leader, standby = pair(running, "--lease-seconds=15")

    def before(request):
        if request.plural == "pods" and request.is_write:
            running.api.mute("pods")

    running.api.before = before
    job = running.submit("owner", "last")
    running.until(lambda: running.is_in(job))
    admissions, began = running.admissions(job), time.monotonic()
    leader.child.terminate()
    running.until(lambda: standby.metric("leader"))
    assert time.monotonic() - began < 10
    time.sleep(1)
    assert standby.metric("decisions_total") == 0
    running.api.mute()
    running.until(lambda: standby.metric("decisions_total"))
    assert (leader.child.wait(), running.admissions(job)) == (0, admissions)


def test_a_leader_that_was_frozen_writes_nothing_once_it_wakes(running):
    leader, standby = pair(running, SHORT_LEASE)
    leader.child.send_signal(signal.SIGSTOP)
    job = running.submit("owner", "meanwhile")
    running.until(lambda: running.is_in(job))
    seen = len(running.api.requests)
    leader.child.send_signal(signal.SIGCONT)
    running.until(lambda: leader.get("/readyz") and not leader.metric("leader"))
    later = running.submit("borrower", "later")
    running.until(lambda: running.is_in(later))
    assert {one.user for one in running.api.requests[seen:] if is_step(one)} == {standby.name}


def test_the_standby_keeps_the_quota_of_a_gang_that_lost_every_pod_unseen(running):
    job = running.submit("owner", "restarts")
    leader, standby = pair(running, SHORT_LEASE)
    running.until(lambda: running.is_in(job))
    time.sleep(1.5)  # A standby sorts its pods once a second.
    leader.kill()
    for pod in running.pods(job):
        running.api.remove(pod)
    rival = running.submit("owner", "rival")
    running.until(lambda: running.waits(rival))
    for rank in range(QUOTA):
        running.api.put(running.pod(job, rank))
    running.until(lambda: running.is_in(job))
    assert (running.is_out(rival), standby.metric("leader")) == (True, 1)


def test_nothing_is_decided_before_all_is_listed_nor_from_a_watch_that_stays_broken(running):
    def is_for_groups(request):
        return request.plural == "podgroups" and not request.is_write

    running.api.before = lambda one: refusal(500) if is_for_groups(one) else None
    process = running.start("only")
    running.until(lambda: running.count("list", "podgroups") > 2)
    assert (process.get("/healthz"), process.get("/readyz")) == ("ok\n", "")
    assert not any(one.is_write for one in running.api.requests)
    running.api.before = lambda _: None
    job = running.job("owner", "held", 1)
    running.until(lambda: process.metric("decisions_total"))

    running.api.before = lambda one: Reply(200, b"garbage\n") if is_for_groups(one) else None
    running.api.cut_watches("podgroups")
    running.until(lambda: not process.get("/readyz"), within=STALE_SECONDS + 30)
    pod = running.api.put(running.pod(job, 0))
    time.sleep(1)
    assert annotation(running.api.now(pod), labels.ADMITTED) is None
    running.api.before = lambda _: None
    running.until(lambda: running.is_in(job))
