"""The real YuniKorn behind the gate: its placeholders, its applications, and its restart."""

import itertools
import time

import pytest

from pulumi_batchml.core.kube.objects import dig, label
from pulumi_batchml.core.kube.placement import ZONE
from pulumi_batchml.core.model import labels
from pulumi_batchml.integrations.schedulers.yunikorn.keys import YUNIKORN_APP_ID, YUNIKORN_QUEUE
from pulumi_batchml.sandbox.local_pods import is_ready
from tests.live.causes import expect_cause
from tests.live.platform import NODE_POOL, STALL_SECONDS, with_timeout
from tests.support.builders import GPU, pytorch_job, templates
from tests.support.waiting import becomes_true, wait_for

pytestmark = pytest.mark.live

ZONES = ["us-west-2a", "us-west-2b"]
# The pool has room beyond the quotas, so that its limit is not what holds a team.
WIDE = {
    "pools": {"h100": {"maxNodes": 20}, "a100": {"zones": ZONES}},
    "teams": {"research": {"quota": {"h100": 10}, "gangSlots": {"h100": [6, 2, 2]}}},
}
SEVEN = [(5, None), (6, None), (2, None), (1, "urgent"), (6, "urgent"), (2, "urgent"), (3, None)]


@pytest.fixture
def scheduler():
    return "yunikorn"


@pytest.fixture
def changes():
    return WIDE


def limited(platform, nodes):
    """As if EC2 had no more."""
    return platform.edited(
        *NODE_POOL, "h100", lambda _: {"spec": {"limits": {GPU: str(8 * nodes)}}}
    )


def held_by(platform, job):
    return [pod for pod in platform.cluster.placeholders(job) if pod["spec"].get("nodeName")]


def applications(platform, job):
    return {label(pod, YUNIKORN_APP_ID) for pod in platform.cluster.pods(job)}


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
    platform.warm(10)
    for attempt in range(2):
        assert run_seven(platform, attempt) == []
        assert platform.launched() == 10


def test_thirty_jobs_of_one_gpu_run_at_once(platform):
    jobs = [platform.submit(pytorch_job(1, f"sweep-{n}", gpus=1), "vision") for n in range(30)]
    assert all(platform.runs(job, 1) for job in jobs)
    assert all(platform.runs(job, 1, within=0) for job in jobs)
    assert platform.launched() == 4


def test_gangs_sent_together_to_an_empty_pool_buy_only_their_quota(platform):
    jobs = [platform.submit(pytorch_job(4, f"sweep-{index}"), "vision") for index in range(5)]
    wait_for(lambda: any(platform.runs(job, 4, within=0) for job in jobs), "the first")
    assert not becomes_true(lambda: platform.launched() > 4, 8)
    assert sum(map(platform.is_waiting, jobs)) == 4
    expect_cause(platform, next(filter(platform.is_waiting, jobs)), "waiting-for-quota")


def test_files_that_name_a_slot_and_have_no_gate_are_held_to_no_slot(platform):
    def earlier(name, pods, slot):
        job = platform.prepare(pytorch_job(pods, name))
        for pod in templates(job):
            pod["metadata"]["labels"][YUNIKORN_QUEUE] += f".{slot}"
            del pod["spec"]["schedulingGates"]
        return platform.create(job), pods

    jobs = [earlier("a", 2, "largest"), earlier("b", 2, "largest"), earlier("c", 3, "upto-2")]
    jobs += [earlier("d", 3, "pods")]
    assert all(platform.runs(job, pods) for job, pods in jobs)
    last, _ = earlier("e", 1, "pods")
    wait_for(lambda: platform.is_waiting(last), "the last to wait at the gate")
    assert platform.launched() == 10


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
        pods, second = platform.uids(job), platform.submit(pytorch_job(4, "second"), "vision")
        wait_for(lambda: platform.is_waiting(second), "the second to wait at the gate")
        restart(platform)
        assert becomes_true(lambda: platform.launched() > 4, STALL_SECONDS) != safeguard
    if safeguard:
        assert platform.uids(job) == pods
        platform.api.delete(platform.cluster.pods(job)[0])
        wait_for(lambda: len(platform.uids(job) - pods) == 4, "the gang to restart")
        assert (len(applications(platform, job)), platform.cluster.placeholders(job)) == (1, [])
        expect_cause(platform, second, "waiting-for-quota")
        platform.cluster.finish(job)
        assert platform.runs(second, 4)
        assert platform.launched() == 4


def test_restart_spares_a_job_that_is_older_than_its_timeout(platform, safeguard):
    platform.warm(3, "vision")  # One of its second set of placeholders then lands at once.
    gang = with_timeout(platform.prepare(pytorch_job(2), "vision"), 10, restarts="Never")
    with platform.without_webhook("forget", when=not safeguard):
        job = platform.create(gang)
        assert platform.runs(job, 2)
        time.sleep(10)
        restart(platform)
        is_broken = becomes_true(lambda: not platform.runs(job, 2, within=0), STALL_SECONDS)
    assert is_broken != safeguard


@pytest.mark.parametrize("is_resumed", [False, True], ids=["submitted-again", "resumed"])
def test_a_second_run_right_after_the_first_is_a_whole_gang_too(platform, is_resumed):
    """It finds half of its nodes, and no more can be bought for a while."""
    gang = platform.prepare(pytorch_job(4), "vision")
    job = platform.create(gang)
    assert platform.runs(job, 4)
    first = applications(platform, job)
    with limited(platform, 2):
        for node in itertools.islice(platform.cluster.nodes("h100"), 2):
            taint = {"key": "gone", "effect": "NoSchedule"}
            platform.api.patch(node, {"spec": {"taints": [taint]}})
        if is_resumed:
            platform.api.patch(job, {"spec": {"runPolicy": {"suspend": True}}})
            wait_for(lambda: not platform.cluster.pods(job), "its pods to go")
            platform.api.patch(job, {"spec": {"runPolicy": {"suspend": False}}})
        else:
            platform.remove(job)
            job = platform.create(gang)
        wait_for(lambda: len(held_by(platform, job)) == 2, "its placeholders")
        assert not becomes_true(lambda: platform.cluster.pods(job, "Running"), 5)
        expect_cause(platform, job, "pool-at-limit")
    assert platform.runs(job, 4)
    assert len(first | applications(platform, job)) == 2


def test_the_wait_at_the_gate_is_no_part_of_the_timeout(platform):
    holder = platform.submit(pytorch_job(2, "holder"), "vision")
    assert platform.runs(holder, 2)
    job = platform.create(with_timeout(platform.prepare(pytorch_job(4), "vision"), 25))
    wait_for(lambda: len(platform.cluster.pods(job)) == 4, "its pods")
    pods = {pod["metadata"]["uid"] for pod in platform.cluster.pods(job)}
    time.sleep(26)
    platform.remove(holder)  # Two of its nodes are warm, which starts the clock at once.
    assert platform.runs(job, 4)
    assert platform.uids(job) == pods


def test_a_gang_that_has_timed_out_forms_again(platform):
    with limited(platform, 2):
        job = platform.create(with_timeout(platform.prepare(pytorch_job(4), "vision"), 10))
        wait_for(lambda: len(held_by(platform, job)) == 2, "its placeholders")
        first = applications(platform, job)
        wait_for(lambda: first.isdisjoint(applications(platform, job)), "the timeout", within=90)
    assert platform.runs(job, 4)


def test_a_gang_that_loses_a_node_before_it_is_whole_forms_again(platform):
    with limited(platform, 3):
        job = platform.submit(pytorch_job(4), "vision")
        wait_for(lambda: len(held_by(platform, job)) == 3, "its placeholders")
        first, lost = applications(platform, job), held_by(platform, job)[0]
        with limited(platform, 2):
            platform.vanish(platform.cluster.all_nodes.get(lost["spec"]["nodeName"]))
            platform.cluster.orphan(lost)
            wait_for(lambda: first.isdisjoint(applications(platform, job)), "its end", within=90)
    assert platform.runs(job, 4)


def test_two_gangs_that_split_scarce_nodes_end_with_one_whole(platform):
    """Each is steered to two of the four nodes, which YuniKorn does by itself now and then."""

    def reserving(job, nodes, open_nodes):
        for node in nodes:
            platform.api.patch(node, {"spec": {"unschedulable": node not in open_nodes}})
        time.sleep(1)
        job = platform.create(job)
        wait_for(lambda: len(held_by(platform, job)) == 2, "half of its nodes")
        return job

    platform.warm(4)
    nodes = platform.cluster.nodes("h100")
    with limited(platform, 4):
        older = reserving(platform.prepare(pytorch_job(4, "older"), "vision"), nodes, nodes[:2])
        # The other two have a taint, which only the newer gang tolerates until both hold nodes.
        taint = {"key": "newer", "effect": "NoSchedule"}
        for node in nodes[2:]:
            platform.api.patch(node, {"spec": {"taints": [*node["spec"]["taints"], taint]}})
        plain = pytorch_job(4, "newer", tolerations=[{"key": "newer", "operator": "Exists"}])
        newer = reserving(platform.prepare(plain), nodes, nodes)
        for node in nodes[2:]:
            platform.api.patch(node, {"spec": {"taints": node["spec"]["taints"]}})
        assert platform.runs(older, 4, within=90)
        assert not platform.cluster.pods(newer, "Running")
        platform.remove(older)
        assert platform.runs(newer, 4)
    assert platform.launched() == 4


@pytest.mark.parametrize("zone", ZONES)
def test_a_gang_and_its_placeholders_go_whole_to_the_zone_with_most_warm_nodes(platform, zone):
    (other,) = set(ZONES) - {zone}
    earlier = [
        (platform.submit(pytorch_job(n, f"in-{where}", nodeSelector={ZONE: where}), "robotics"), n)
        for where, n in ((zone, 2), (other, 1))
    ]
    assert all(platform.runs(job, pods) for job, pods in earlier)
    for job, _ in earlier:
        platform.remove(job)
    job = platform.submit(pytorch_job(3), "robotics")
    assert platform.runs(job, 3)
    nodes = [
        platform.cluster.all_nodes.get(p["spec"]["nodeName"]) for p in platform.cluster.pods(job)
    ]
    assert {(label(node, labels.POOL), label(node, ZONE)) for node in nodes} == {("a100", zone)}
    assert platform.launched() == 4


def test_a_prepared_gang_starts_whole_while_the_guard_is_down(platform):
    with platform.without_webhook(("protect", labels.PLACEHOLDER_HOOK, "forget")):
        job = platform.submit(pytorch_job(2), "vision")
        assert platform.runs(job, 2)
    assert len(applications(platform, job)) == 1


def test_placeholders_keep_apart_as_their_pods_do(platform):
    own = {"matchLabels": {"training.kubeflow.org/job-name": "train"}}
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": own}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    job = platform.submit(pytorch_job(3, gpus=1, affinity=apart), "vision")
    assert platform.runs(job, 3)
    assert len({dig(pod, "spec", "nodeName") for pod in platform.cluster.pods(job)}) == 3
    assert platform.launched() == 3
