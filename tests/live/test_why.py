"""`batchml why` on real stalls, several at once, as an administrator and as a researcher."""

import subprocess
import sys
from contextlib import ExitStack

import pytest

from pulumi_batchml.commands.why.status import condition
from pulumi_batchml.core.kube.objects import manifest, merge_patch, name_of, timestamp
from pulumi_batchml.core.kube.placement import ZONE
from pulumi_batchml.core.model import labels
from pulumi_batchml.sandbox.machines import NODE_CLASS
from tests.live.causes import answer_once, expect_cause
from tests.live.platform import NODE_POOL
from tests.support.builders import GPU, lone_pod, pytorch_job, volcano_job
from tests.support.waiting import wait_for

pytestmark = pytest.mark.live

OF_KARPENTER = {"nodepools.karpenter.sh", "nodeclaims.karpenter.sh"}


def hidden_from(answer):
    return {refusal["resource"] for refusal in answer["notAllowed"]}


def rivals(answer):
    return [(one["namespace"], one["object"], one["holds"]) for one in answer["behind"]]


def with_nothing_on_offer(pool):
    """What a pool of one type and zone is like for three minutes after EC2 has refused."""
    node = pool["spec"]["template"]["spec"]
    nowhere = {"key": ZONE, "operator": "In", "values": ["us-west-2z"]}
    return {"spec": {"template": {"spec": {"requirements": [*node["requirements"], nowhere]}}}}


def refused_launch(platform, pool):
    """The fake provider reports insufficient capacity for a node class that does not exist."""
    node = platform.api.get(*NODE_POOL, pool)["spec"]["template"]["spec"]
    spec = {
        "nodeClassRef": node["nodeClassRef"] | {"name": "absent"},
        "requirements": node["requirements"][:-1],
    }
    own_labels = {labels.NODE_POOL: pool}
    platform.api.create(
        manifest(NODE_POOL[0], "NodeClaim", f"{pool}-x", labels=own_labels, spec=spec)
    )


def wait_for_pools(platform):
    """An edited pool is not ready for a moment, and Karpenter keeps to its first word on a pod."""

    def is_ready(pool):
        ready = condition(pool, "Ready")
        return (ready["status"], ready["observedGeneration"]) == (
            "True",
            pool["metadata"]["generation"],
        )

    wait_for(lambda: all(map(is_ready, platform.api.list(*NODE_POOL))), "the pools")


def test_stalls_for_want_of_nodes(platform):
    with ExitStack() as edits:
        for edit in (
            (*NODE_CLASS, "cpu", lambda _: {"spec": {"nodeRegistrationDelay": "24h"}}),
            (*NODE_POOL, "a100", lambda _: {"spec": {"limits": {GPU: "8"}}}),
            (*NODE_POOL, "brief", with_nothing_on_offer),
        ):
            edits.enter_context(platform.edited(*edit))
        wait_for_pools(platform)
        whole_nodes = {"gpus": 0, "requests": {"cpu": "12"}}
        booting = platform.submit(pytorch_job(2, "booting", **whole_nodes), "research")
        limited = platform.submit(pytorch_job(2, "limited"), "robotics")
        short = platform.submit(pytorch_job(2, "short"), "speech")

        admins, members = expect_cause(platform, booting, "nodes-starting")
        assert (hidden_from(admins), hidden_from(members) >= OF_KARPENTER) == (set(), True)
        assert not members["certain"]

        # Only an administrator sees what another team's job holds.
        sharing = platform.submit(pytorch_job(2, "sharing", **whole_nodes), "vision")
        admins, members = expect_cause(platform, sharing, "waiting-for-quota")
        assert rivals(admins) == [("research", "PyTorchJob/booting", "24 CPUs")]
        assert rivals(members) == [("research", "PyTorchJob/booting", "some of the quota")]
        assert "pods" in hidden_from(members)

        # Karpenter's message on these pods names the limit of a100 too, which is not their pool.
        expect_cause(platform, limited, "pool-at-limit")
        assert not any(one["certain"] for one in expect_cause(platform, short, "no-capacity"))
        refused_launch(platform, "brief")
        admins = answer_once(platform.api, short, lambda answer: answer["certain"])
        assert admins["cause"] == "no-capacity"
        assert "InsufficientCapacityError" in admins["evidence"][0]

        wait_for(lambda: platform.cluster.nodes("a100"), "the one node that the limit allows")
        platform.api.patch(platform.cluster.nodes("a100")[0], {"spec": {"unschedulable": True}})
        expect_cause(platform, limited, "sick-node", researcher="pool-at-limit")
        for job in (sharing, booting, limited, short):  # Or the restored pools would launch.
            platform.remove(job)


def test_stalls_of_a_jobs_own_making_and_the_life_of_a_job(platform):
    first = platform.submit(pytorch_job(3, "first"))

    def edited(name, patch):
        return platform.create(merge_patch(platform.prepare(pytorch_job(2, name), "vision"), patch))

    def spec_with(name, **pod):
        return platform.submit(pytorch_job(1, name, **pod), "vision")

    absent = [{"name": "data", "persistentVolumeClaim": {"claimName": "absent"}}]
    five_nodes = {"pytorchReplicaSpecs": {"Worker": {"replicas": 4}}}
    elsewhere = {"runPolicy": {"managedBy": "kueue.x-k8s.io/multikueue"}}
    faulty = {
        "never-fits": edited("large", {"spec": five_nodes}),
        "suspended": edited("paused", {"spec": {"runPolicy": {"suspend": True}}}),
        "no-operator": edited("managed", {"spec": elsewhere}),
        "pods-refused": spec_with("refused", serviceAccountName="absent"),
        "volume-unavailable": spec_with("unmounted", volumes=absent),
    }
    for cause, job in faulty.items():
        assert all(answer["certain"] for answer in expect_cause(platform, job, cause))

    expect_cause(platform, first, "running")
    second = platform.submit(volcano_job(2, "second"))
    for answer in expect_cause(platform, second, "waiting-for-quota"):
        assert rivals(answer) == [("research", "PyTorchJob/first", "24 GPUs")]
    command = [sys.executable, "-m", "pulumi_batchml.cli", "why", "vj/second", "-n", "research"]
    environment = platform.engine.environment()
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert done.stdout.startswith("Job research/second: waiting-for-quota\n")
    assert "behind: PyTorchJob/first, which holds 24 GPUs" in done.stdout

    # The sandbox has no kubelet or node controller, so the test writes what they would.
    pod = platform.cluster.pods(first)[0]
    node = platform.api.get("v1", "Node", pod["spec"]["nodeName"])
    silent = {"type": "Ready", "status": "Unknown", "reason": "NodeStatusUnknown"}
    unready = [
        {"type": "Ready", "status": "False", "lastTransitionTime": timestamp()},
        {"type": "ContainersReady", "status": "True"},
    ]
    platform.api.patch(node, {"status": {"conditions": [silent]}}, "status")
    platform.api.patch(pod, {"status": {"conditions": unready}}, "status")
    for answer in expect_cause(platform, pod, "sick-node"):
        assert (answer["object"], name_of(node) in answer["summary"]) == ("PyTorchJob/first", True)
    platform.api.patch(node, {"status": {"conditions": node["status"]["conditions"]}}, "status")

    platform.cluster.finish(first)
    expect_cause(platform, first, "succeeded")
    expect_cause(platform, second, "running")
    expect_cause(platform, platform.create(lone_pod(platform.stack().spec)), "running")


def test_a_borrower_its_owners_line_and_a_reconciler_that_is_down(platform):
    borrower = platform.submit(pytorch_job(6, "borrower"), "vision", preemptible=True)
    for answer in expect_cause(platform, borrower, "running"):
        assert "It borrows: its team uses 6 nodes on a quota of 4" in answer["summary"]
    owner = platform.submit(pytorch_job(4, "owner"))
    _, members = expect_cause(platform, owner, "waiting-for-quota")
    assert "eviction of PyTorchJob vision/borrower is due in 5 min" in members["summary"]
    later = platform.submit(volcano_job(2, "later"))
    admins, members = expect_cause(platform, later, "waiting-for-quota")
    assert rivals(admins) == [
        ("vision", "PyTorchJob/borrower", "48 GPUs"),
        ("research", "PyTorchJob/owner", None),
    ]
    assert "The first is PyTorchJob research/owner" in members["summary"]

    short_notice = {"metadata": {"annotations": {labels.RECLAIM_AFTER: "1s"}}}
    with platform.edited(*NODE_POOL, "h100", lambda _: short_notice, lag=0):
        expect_cause(platform, owner, "running")
    told = answer_once(platform.api, borrower, lambda one: "must borrow" in one["summary"])
    assert "It was evicted" in told["summary"]
    assert "PyTorchJob research/owner needs the quota" in told["evidence"][0]

    answer_once(
        platform.api, later, lambda one: rivals(one)[0][1:] == ("PyTorchJob/owner", "32 GPUs")
    )
    reconciler = ("apps/v1", "Deployment", labels.RECONCILER, lambda _: {"spec": {"replicas": 0}})
    with platform.edited(*reconciler, namespace=labels.SYSTEM_NAMESPACE, lag=0):
        assert expect_cause(platform, later, "guard-down", "waiting-for-quota")[0]["certain"]
        platform.remove(owner)
        assert not expect_cause(platform, later, "guard-down")[1]["certain"]
    expect_cause(platform, later, "running")


def test_a_gang_beside_a_warm_node_without_the_guard(platform):
    platform.warm(1)
    with platform.without_webhook("reveal"):
        job = platform.submit(pytorch_job(2))
        for answer in expect_cause(platform, job, "partial-fit"):
            assert "the guard changes a dry-run pod" in answer["evidence"][-1]
        with platform.without_webhook("protect"):
            expect_cause(platform, job, "guard-down")
        assert platform.launched() == 1
        assert platform.api.get("v1", "Pod", f"{labels.GUARD}-probe", "research") is None
