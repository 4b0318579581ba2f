"""Gangs of fake pods restart whole. tests/live/training has the same with real PyTorch."""

import pytest

from pulumi_batchml.core.jobs.kinds import JOB_KINDS
from pulumi_batchml.core.jobs.status import status_of
from pulumi_batchml.core.kube.objects import annotation, branch, dig, label, merge_patch
from pulumi_batchml.core.model import labels
from pulumi_batchml.sandbox import faults
from tests.live.platform import STALL_SECONDS, on_both
from tests.live.sharing.pools import on_each
from tests.support.builders import job_of_kind, pytorch_job, renamed, templates
from tests.support.waiting import becomes_true, wait_for

pytestmark = [pytest.mark.live, pytest.mark.group("recovery")]

KINDS = {kind.title: kind for kind in JOB_KINDS}


def of_kind(title, retries):
    job = renamed(job_of_kind(KINDS[title])[0], title.lower().replace(" ", "-"))
    return merge_patch(job, {"metadata": {"annotations": {labels.RETRIES: str(retries)}}})


def now(platform, job):
    metadata = job["metadata"]
    return platform.api.get(job["apiVersion"], job["kind"], metadata["name"], metadata["namespace"])


def has_failed(platform, job):
    return status_of(job).outcome(now(platform, job)) == "failed"


def nodes_of(platform, job):
    return {pod["spec"]["nodeName"] for pod in platform.cluster.pods(job, "Running")}


def last_pod(platform, job):
    return max(platform.cluster.pods(job, "Running"), key=lambda pod: pod["metadata"]["name"])


def is_new(platform, job, before):
    return len(uids := platform.uids(job)) == len(before) and not uids & before


def held(platform):
    return [node for node in platform.cluster.nodes() if label(node, labels.HELD)]


def lose_node_of(platform, pod):
    """The pod fails before anything else is known, which leaves its operator the most time."""
    node = pod["spec"]["nodeName"]
    claims = platform.cluster.claims.all()
    platform.vanish(platform.cluster.all_nodes.get(node))
    platform.vanish(next(one for one in claims if dig(one, "status", "nodeName") == node))
    platform.cluster.orphan(pod)


@on_each
def test_a_gang_gets_its_own_nodes_back_before_one_that_waits_for_nodes(platform):
    job = platform.submit(pytorch_job(3))
    assert platform.runs(job, 3)
    only_three = {"spec": {"limits": {"nvidia.com/gpu": "24"}}}
    with platform.edited("karpenter.sh/v1", "NodePool", "h100", lambda _: only_three):
        other = platform.submit(pytorch_job(1, "other"), "vision", priority="urgent")
        wait_for(lambda: platform.cluster.is_admitted(other), "the other job to be let in")
        before, nodes = platform.uids(job), nodes_of(platform, job)
        faults.crash(platform.api, last_pod(platform, job))
        wait_for(lambda: is_new(platform, job, before), "all pods to be new", within=90)
        assert nodes_of(platform, job) == nodes
        wait_for(lambda: not held(platform), "its nodes to be held no more")
        assert not platform.cluster.pods(other, "Running")
    for node in platform.cluster.nodes("h100"):
        assert not annotation(node, labels.DO_NOT_DISRUPT)
        assert labels.HELD not in [taint["key"] for taint in node["spec"]["taints"]]


@on_both
def test_a_lost_node_uses_no_retry_and_a_crash_does(platform):
    titles = ["MPIJob", "XGBoostJob", "TFJob", *["Volcano Job"] * platform.is_volcano]
    teams = ("research", "research", "vision", "vision")
    jobs = [platform.submit(of_kind(t, 1), team) for t, team in zip(titles, teams, strict=False)]
    assert all(platform.runs(job, 2) for job in jobs)

    def restarts_after(fault):
        before = [platform.uids(job) for job in jobs]
        for job in jobs:
            fault(last_pod(platform, job))
        for job, uids in zip(jobs, before, strict=True):
            wait_for(lambda: is_new(platform, job, uids), f"a new {job['kind']}", within=120)  # noqa: B023

    restarts_after(lambda pod: lose_node_of(platform, pod))
    restarts_after(lambda pod: faults.crash(platform.api, pod))
    for job in jobs:
        faults.crash(platform.api, last_pod(platform, job), 3)
    wait_for(lambda: all(has_failed(platform, job) for job in jobs), "the jobs to fail")
    for job in jobs:
        cause = annotation(now(platform, job), labels.ENDED)
        assert "crashed 2 times" in cause
        assert "exited with code 3" in cause
    wait_for(lambda: not any(platform.uids(job) for job in jobs), "their pods to go")
    wait_for(lambda: not held(platform), "their nodes to be held no more")


@pytest.mark.slow
@pytest.mark.parametrize("title", ["MPIJob", "XGBoostJob"])
def test_a_failed_pod_does_not_fail_its_job_even_while_no_reconciler_runs(
    platform, title, safeguard
):
    job = platform.submit(of_kind(title, 0))
    assert platform.runs(job, 2)
    where = {"name": labels.RECONCILER, "namespace": labels.SYSTEM_NAMESPACE}
    stopped = platform.edited(
        "apps/v1", "Deployment", edit=lambda _: {"spec": {"replicas": 0}}, lag=5, **where
    )
    with platform.without_policy("lost-pods", when=not safeguard), stopped:
        pod = last_pod(platform, job)
        platform.api.patch(pod, {"metadata": {"annotations": {labels.SANDBOX_STOP_SECONDS: "0"}}})
        platform.api.delete(pod)
        assert becomes_true(lambda: has_failed(platform, job), STALL_SECONDS) is not safeguard
    assert not safeguard or platform.runs(job, 2)


@pytest.mark.slow
def test_a_job_that_keeps_crashing_fails_within_minutes(platform):
    job = pytorch_job(4)
    for template in templates(job):
        branch(template, "metadata", "annotations").update(faults.crashing(1))
    job = platform.submit(job)
    wait_for(lambda: has_failed(platform, job), "it to fail", within=300)
    assert "5 times in a row" in annotation(now(platform, job), labels.ENDED)
    assert platform.launched("h100") == 4


@pytest.mark.slow
def test_a_pod_that_its_unreachable_node_never_lets_go_does_not_block_the_restart(platform):
    job = platform.submit(pytorch_job(2, terminationGracePeriodSeconds=1))
    assert platform.runs(job, 2)
    before, pod = platform.uids(job), last_pod(platform, job)
    node = platform.cluster.all_nodes.get(pod["spec"]["nodeName"])
    # No kubelet is left to finish the deletion of a pod with this mark.
    platform.api.patch(pod, {"metadata": {"annotations": {labels.SANDBOX_EXECUTE: "true"}}})
    unreachable = {"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}
    platform.api.patch(node, {"spec": {"taints": [*node["spec"]["taints"], unreachable]}})
    platform.api.delete(pod)
    wait_for(lambda: is_new(platform, job, before), "all pods to be new", within=180)
    assert node["metadata"]["name"] not in nodes_of(platform, job)


@pytest.mark.slow
def test_an_elastic_job_keeps_its_other_ranks(platform):
    job = pytorch_job(3)
    job["spec"]["elasticPolicy"] = {"minReplicas": 1, "maxReplicas": 3}
    job = platform.submit(job)
    assert platform.runs(job, 3)
    before = platform.uids(job)
    lose_node_of(platform, last_pod(platform, job))
    wait_for(lambda: len(platform.uids(job) - before) == 1, "one new pod", within=120)
    assert not becomes_true(lambda: len(platform.uids(job) & before) != 2, 5)
