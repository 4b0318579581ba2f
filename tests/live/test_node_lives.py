"""Old nodes, sick nodes, and nodes that EC2 does not have."""

import pytest

from pulumi_batchml.commands.why.status import is_true
from pulumi_batchml.core.kube.objects import annotation, dig, label, name_of
from pulumi_batchml.core.model import labels
from tests.live.causes import expect_cause
from tests.live.platform import NODE_POOL, STALL_SECONDS, patience
from tests.support.builders import GPU, pytorch_job
from tests.support.waiting import becomes_true, wait_for

pytestmark = pytest.mark.live

LONG_AGO = "2000-01-01T00:00:00Z"


@pytest.fixture
def changes():
    pools = {
        "a100": {"maxNodes": 5, "spareNodes": 1},
        "brief": {"idleTimeout": "1h", "startDeadline": "8s", "retryAfter": "30s"},
    }
    return {"nodeRepair": True, "pools": pools}


def noted(key, value):
    return lambda _: {"metadata": {"annotations": {key: value}}}


def nodes_of(platform, job):
    return {pod["spec"]["nodeName"] for pod in platform.cluster.pods(job, "Running")}


def test_old_nodes_go_once_free_on_a_pool_that_is_never_idle(platform, safeguard):
    """The next job always waits, and a node would have to be empty for an hour."""
    lasting, first = (platform.submit(pytorch_job(2, name)) for name in ("lasting", "first"))
    assert all(platform.runs(job, 2) for job in (lasting, first))
    second = platform.submit(pytorch_job(2, "second"))
    pods, kept, old = platform.uids(lasting), nodes_of(platform, lasting), nodes_of(platform, first)

    def new_image(_):
        template = {"template": {"metadata": {"labels": {"image": "new"}}}}
        return {"spec": template} | noted(labels.KEEP_OLD_NODES, None if safeguard else "true")(_)

    def cordoned():
        return {
            name_of(n) for n in platform.cluster.nodes("h100") if annotation(n, labels.CORDONED)
        }

    with platform.edited(*NODE_POOL, "h100", new_image):
        assert becomes_true(lambda: cordoned() == kept | old, 60 if safeguard else 6) == safeguard
        platform.remove(first)
        assert platform.runs(second, 2)
        assert nodes_of(platform, second).isdisjoint(old) == safeguard
        if safeguard:
            wait_for(lambda: cordoned() == kept, "the free old nodes to go")
            assert not old & set(map(name_of, platform.cluster.nodes()))
        assert platform.uids(lasting) == pods


def run_on_initialised_nodes(platform, size, team="research"):
    """Pods can run on a node before Karpenter is done with it."""
    job = platform.submit(pytorch_job(size), team)
    assert platform.runs(job, size)

    def initialised():
        claims = platform.cluster.claims.all()
        return {dig(c, "status", "nodeName") for c in claims if is_true(c, "Initialized")}

    wait_for(lambda: nodes_of(platform, job) <= initialised(), "Karpenter to initialise its nodes")
    return job


def a_worker(platform, job):
    return next(pod for pod in platform.cluster.pods(job) if "worker" in name_of(pod))


def claim_under(platform, job):
    """One of its workers, and the NodeClaim of that pod's node."""
    pod = a_worker(platform, job)
    node, claims = pod["spec"]["nodeName"], platform.cluster.claims.all()
    return pod, next(claim for claim in claims if dig(claim, "status", "nodeName") == node)


def fall_sick(platform, job, since):
    """The sandbox has no kubelet or node controller, so this writes what they would."""
    pod = a_worker(platform, job)
    node = platform.cluster.all_nodes.get(pod["spec"]["nodeName"])
    taint = {"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}
    platform.api.patch(node, {"spec": {"taints": [*node["spec"]["taints"], taint]}})
    sick = {"type": "Ready", "status": "False", "lastTransitionTime": since}
    platform.api.patch(node, {"status": {"conditions": [sick]}}, "status")
    return pod


def has_left(platform, job, pod, expected):
    def is_whole_elsewhere():
        nodes = nodes_of(platform, job)
        return len(nodes) == 4 and pod["spec"]["nodeName"] not in nodes

    return becomes_true(is_whole_elsewhere, patience(expected))


def test_a_spare_node_lets_a_full_quota_gang_restart_beside_a_sick_one(platform, safeguard):
    no_spare = {"spec": {"limits": {GPU: "32"}}}
    with platform.edited(*NODE_POOL, "a100", lambda _: no_spare, when=not safeguard):
        job = run_on_initialised_nodes(platform, 4, "robotics")
        pod = fall_sick(platform, job, since=job["metadata"]["creationTimestamp"])
        platform.api.delete(pod)  # As Kubernetes does after five minutes.
        assert has_left(platform, job, pod, safeguard) == safeguard
        assert platform.launched() == 4 + safeguard
        if not safeguard:
            expect_cause(platform, job, "sick-node", researcher="pool-at-limit")
            platform.remove(job)


def test_no_spare_is_bought_for_a_node_that_falls_sick_before_it_is_initialised(platform):
    """A startup taint that stops no pod keeps Karpenter waiting for the node."""
    taints = [{"key": "example.com/setup", "effect": "PreferNoSchedule"}]
    unfinished = {"spec": {"template": {"spec": {"startupTaints": taints}}}}
    with platform.edited(*NODE_POOL, "a100", lambda _: unfinished):
        job = platform.submit(pytorch_job(4), "robotics")
        assert platform.runs(job, 4)
        pod = fall_sick(platform, job, since=job["metadata"]["creationTimestamp"])
        platform.api.delete(pod)
        assert not becomes_true(lambda: platform.launched() > 4, STALL_SECONDS)
        platform.api.delete(platform.cluster.all_nodes.get(pod["spec"]["nodeName"]))
        assert has_left(platform, job, pod, expected=True)
        assert platform.launched() == 5
        platform.remove(job)


def test_repair_replaces_a_node_that_stays_sick(platform):
    """The test above, without its spare node, shows the gang stuck until then."""
    with platform.edited(*NODE_POOL, "a100", lambda _: {"spec": {"limits": {GPU: "32"}}}):
        job = run_on_initialised_nodes(platform, 4, "robotics")
        pods, lost = platform.uids(job), fall_sick(platform, job, since=LONG_AGO)
        wait_for(lambda: not platform.cluster.all_nodes.get(lost["spec"]["nodeName"]), "its end")
        platform.cluster.orphan(lost)
        assert has_left(platform, job, lost, expected=True)
        assert pods.isdisjoint(platform.uids(job))
        assert (platform.launched(), len(platform.cluster.nodes("a100"))) == (5, 4)


def test_a_node_that_is_due_for_maintenance_waits_for_its_gang(platform):
    """On EC2's notice, Karpenter deletes the NodeClaim. The pool has room for another node."""
    job = run_on_initialised_nodes(platform, 2)
    pods, (pod, claim) = platform.uids(job), claim_under(platform, job)
    name = pod["spec"]["nodeName"]

    def is_draining():
        taints = dig(platform.cluster.all_nodes.get(name), "spec", "taints") or ()
        return any(taint["key"] == "karpenter.sh/disrupted" for taint in taints)

    platform.api.delete(claim)
    wait_for(is_draining, "Karpenter to drain the node")
    assert not becomes_true(
        lambda: platform.uids(job) != pods or platform.launched() > 2, STALL_SECONDS
    )
    platform.remove(job)
    wait_for(lambda: not platform.cluster.all_nodes.get(name), "the free node to go")


def test_a_node_that_fails_its_status_check_is_replaced_under_its_gang(platform):
    """Then Karpenter first marks the NodeClaim as out of time."""
    job = run_on_initialised_nodes(platform, 4)
    pods, (lost, claim) = platform.uids(job), claim_under(platform, job)
    platform.api.patch(claim, noted("karpenter.sh/nodeclaim-termination-timestamp", LONG_AGO)(None))
    platform.api.delete(claim)
    wait_for(lambda: not platform.cluster.all_nodes.get(lost["spec"]["nodeName"]), "its end")
    platform.cluster.orphan(lost)
    assert has_left(platform, job, lost, expected=True)
    assert pods.isdisjoint(platform.uids(job))
    assert platform.launched() == 5


@pytest.mark.parametrize(
    "scheduler", ["volcano", pytest.param("coscheduling", marks=pytest.mark.slow), "yunikorn"]
)
def test_a_start_deadline_releases_idle_nodes_and_tries_again(platform, safeguard):
    def claims():
        return [c for c in platform.cluster.claims.all() if label(c, labels.POOL) == "brief"]

    no_deadline = noted(labels.START_DEADLINE, None)
    with platform.edited(*NODE_POOL, "brief", no_deadline, when=not safeguard):
        # Fake machines never run out, so a limit stands in for EC2.
        with platform.edited(*NODE_POOL, "brief", lambda _: {"spec": {"limits": {GPU: "16"}}}):
            job = platform.submit(pytorch_job(4), "speech")
            wait_for(lambda: len(platform.cluster.nodes("brief")) == 2, "half of its nodes")
            assert becomes_true(lambda: not claims(), patience(safeguard)) == safeguard
            if safeguard:
                assert all(told["certain"] for told in expect_cause(platform, job, "no-capacity"))
                assert (platform.launched(), platform.is_waiting(job)) == (2, True)
        assert platform.runs(job, 4)
    assert platform.launched() == (6 if safeguard else 4)
