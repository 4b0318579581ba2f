"""What only YuniKorn needs: slots, an id for each run, and the cure for its restart."""

import itertools
import time

import pytest

from pulumi_batchml.core.kube.objects import dig, label
from pulumi_batchml.core.model import labels
from pulumi_batchml.integrations.schedulers.yunikorn.keys import YUNIKORN_APP_ID
from pulumi_batchml.sandbox.local_pods import is_ready
from tests.live.causes import expect_cause
from tests.live.platform import NODE_POOL, STALL_SECONDS, with_timeout
from tests.support.builders import GPU, pytorch_job, templates
from tests.support.waiting import becomes_true, wait_for

pytestmark = pytest.mark.live

# Another team has four more nodes of the pool, so that its limit is not what holds this one.
SLOTS = {
    "pools": {"h100": {"maxNodes": 20}},
    "teams": {"research": {"quota": {"h100": 10}, "gangSlots": {"h100": [6, 2, 2]}}},
}
SEVEN = [(5, None), (6, None), (2, None), (1, "urgent"), (6, "urgent"), (2, "urgent"), (3, None)]


@pytest.fixture
def scheduler():
    return "yunikorn"


@pytest.fixture
def changes():
    return SLOTS


def warm_all_slots(platform):
    earlier = [platform.submit(pytorch_job(n, f"warm-{i}")) for i, n in enumerate([6, 2, 2])]
    wait_for(lambda: len(platform.cluster.nodes("h100")) == 10, "the team's nodes")
    for job in earlier:
        platform.remove(job)


def run_seven(platform, attempt):
    """Ends each gang once it has run whole for a second. The gangs that never did so."""
    gangs = [
        platform.prepare(pytorch_job(size, f"run-{attempt}-{index}"), priority=priority)
        for index, (size, priority) in enumerate(SEVEN)
    ]
    left = [(platform.create(gang), size) for gang, (size, _) in zip(gangs, SEVEN, strict=True)]

    def whole():
        return [(job, n) for job, n in left if len(platform.cluster.pods(job, "Running")) == n]

    while left and becomes_true(whole, 2 * STALL_SECONDS):
        done = whole()
        time.sleep(1)
        for job, size in done:
            platform.cluster.finish(job)
            left.remove((job, size))
    return [job for job, _ in left]


def test_seven_gangs_sent_together_all_run_whole(platform):
    warm_all_slots(platform)
    for attempt in range(5):
        assert run_seven(platform, attempt) == []
        assert platform.launched() == 10


def test_without_slots_half_gangs_wait_for_each_other(platform):
    warm_all_slots(platform)
    with platform.with_budget("research-h100", {GPU: "80"}):
        stuck = next(filter(None, (run_seven(platform, attempt) for attempt in range(5))), [])
        expect_cause(platform, stuck[0], "partial-fit")
        held = [
            sum(bool(pod["spec"].get("nodeName")) for pod in platform.cluster.placeholders(job))
            for job in stuck
        ]
    assert sum(held) == 10
    assert sum(count > 0 for count in held) > 1


def test_gangs_sent_together_to_an_empty_pool_buy_no_more_than_all_quotas(platform, safeguard):
    """None has its slot until it has a node, so each asks for its nodes."""
    all_nodes = {"spec": {"limits": {GPU: "160"}}}
    with platform.edited(*NODE_POOL, "h100", lambda _: all_nodes, when=not safeguard):
        jobs = [platform.submit(pytorch_job(4, f"sweep-{index}"), "vision") for index in range(5)]
        wait_for(lambda: any(platform.runs(job, 4, within=0) for job in jobs), "the first")
        assert becomes_true(lambda: platform.launched() > 14, STALL_SECONDS) != safeguard
    assert sum(map(platform.is_waiting, jobs)) == 4
    expect_cause(platform, next(filter(platform.is_waiting, jobs)), "waiting-for-quota")


def restart(platform):
    def ready():
        pods = platform.api.list("v1", "Pod", "yunikorn")
        return {pod["metadata"]["uid"]: pod for pod in pods if is_ready(pod)}

    before = ready()
    for pod in before.values():
        platform.api.delete(pod)
    wait_for(lambda: ready().keys() - before.keys(), "YuniKorn to come back")


def test_restart_buys_no_node_and_fails_no_job(platform, safeguard):
    """The webhook stays off throughout, or the reconciler would send the pods to it."""
    with platform.without_webhook("forget", when=not safeguard):
        job = platform.submit(pytorch_job(4), "vision")
        assert platform.runs(job, 4)
        pods = {pod["metadata"]["uid"] for pod in platform.cluster.pods(job)}
        restart(platform)
        assert becomes_true(lambda: platform.launched() > 4, 2 * STALL_SECONDS) != safeguard
    if safeguard:
        assert {pod["metadata"]["uid"] for pod in platform.cluster.pods(job, "Running")} == pods
        # It still holds its slot, and gives it up when it ends.
        second = platform.submit(pytorch_job(2, "second"), "vision")
        assert not platform.starts(second, 2, expected=False)
        expect_cause(platform, second, "waiting-for-quota")
        platform.cluster.finish(job)
        assert platform.runs(second, 2)
        assert platform.launched() == 4


def test_restart_spares_a_job_that_is_older_than_its_timeout(platform, safeguard):
    platform.warm(3, "vision")  # One of its second set of placeholders then lands at once.
    gang = with_timeout(platform.prepare(pytorch_job(2), "vision"), 10)
    for role in gang["spec"]["pytorchReplicaSpecs"].values():
        role["restartPolicy"] = "Never"
    with platform.without_webhook("forget", when=not safeguard):
        job = platform.create(gang)
        assert platform.runs(job, 2)
        time.sleep(10)
        restart(platform)
        is_broken = becomes_true(lambda: not platform.runs(job, 2, within=0), STALL_SECONDS)
    assert is_broken != safeguard


def test_same_file_twice_in_a_row_gives_two_whole_gangs(platform, safeguard):
    """The second finds half of its nodes, and no more can be bought for a while."""
    gang = platform.prepare(pytorch_job(4), "vision")
    for pod in () if safeguard else templates(gang):
        del pod["metadata"]["annotations"][labels.RUN]
    first = platform.create(gang)
    assert platform.runs(first, 4)
    (first_id,) = {label(pod, YUNIKORN_APP_ID) for pod in platform.cluster.pods(first)}
    with platform.edited(*NODE_POOL, "h100", lambda _: {"spec": {"limits": {GPU: "16"}}}):
        for node in itertools.islice(platform.cluster.nodes("h100"), 2):
            platform.api.patch(
                node, {"spec": {"taints": [{"key": "gone", "effect": "NoSchedule"}]}}
            )
        platform.remove(first)
        second = platform.create(gang)
        assert platform.runs(second, 2, STALL_SECONDS) != safeguard
        assert len(platform.cluster.placeholders(second)) == (4 if safeguard else 0)
        expect_cause(platform, second, "pool-at-limit")
    (second_id,) = {label(pod, YUNIKORN_APP_ID) for pod in platform.cluster.pods(second)}
    assert (second_id != first_id) == safeguard
    assert not safeguard or platform.runs(second, 4)


def test_gang_waits_for_the_guard_and_then_starts_whole(platform):
    with platform.without_webhook("protect"):
        job = platform.submit(pytorch_job(2), "vision")
        assert not becomes_true(lambda: platform.cluster.pods(job), 3)
        expect_cause(platform, job, "guard-down")
    assert platform.runs(job, 2)


def test_placeholders_keep_apart_as_their_pods_do(platform):
    own = {"matchLabels": {"training.kubeflow.org/job-name": "train"}}
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": own}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    job = platform.submit(pytorch_job(3, gpus=1, affinity=apart), "vision")
    assert platform.runs(job, 3)
    assert len({dig(pod, "spec", "nodeName") for pod in platform.cluster.pods(job)}) == 3
    assert platform.launched() == 3
