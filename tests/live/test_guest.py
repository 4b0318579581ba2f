"""The platform is a guest in its cluster."""

import pytest

from pulumi_batchml.core.kube.api import ApiError
from pulumi_batchml.core.kube.objects import annotation
from pulumi_batchml.core.model import labels
from tests.live.causes import expect_cause
from tests.live.platform import NODE_POOL, STALL_SECONDS, on_both
from tests.support.builders import pytorch_job, volcano_job
from tests.support.waiting import becomes_true, wait_for

pytestmark = pytest.mark.live


@on_both
def test_foreign_pool_and_deployment_behave_as_before(platform, neighbour):
    platform.warm(1)  # Free GPUs of ours, which the neighbour's new pod must not take.
    assert [pod["metadata"]["uid"] for pod in neighbour.pods()] == [
        neighbour.first_pod["metadata"]["uid"]
    ]

    neighbour.scale(2)
    own_nodes = {node["metadata"]["name"] for node in neighbour.nodes()}
    assert {pod["spec"]["nodeName"] for pod in neighbour.pods()} == own_nodes
    for pod in neighbour.pods():
        assert pod["spec"]["schedulerName"] == "default-scheduler"
        assert annotation(pod, labels.DO_NOT_DISRUPT) is None

    neighbour.scale(1)
    wait_for(lambda: len(neighbour.nodes()) == 1, "Karpenter to shrink the foreign pool")


def test_foreign_pod_takes_our_gpus_without_the_taint(platform, neighbour):
    untainted = {"spec": {"template": {"spec": {"taints": None}}}}
    # Once the pool has its taint back, the node is old, and the reconciler releases it.
    with platform.edited(*NODE_POOL, "h100", lambda _: untainted):
        platform.warm(1)
        (ours,) = platform.cluster.nodes("h100")
        neighbour.scale(2)
        taken = {pod["spec"]["nodeName"] for pod in neighbour.pods()}
        neighbour.scale(1)
    assert ours["metadata"]["name"] in taken


def test_jobs_outside_team_namespaces_never_starve_in_silence(platform, safeguard):
    platform.namespace("elsewhere")
    jobs = [pytorch_job(2, "torch"), volcano_job(2)]
    for job in jobs:
        job["metadata"]["namespace"] = "elsewhere"
    if safeguard:
        for job in jobs:
            with pytest.raises(ApiError, match=r"belongs to no team.*batchml prepare"):
                platform.create(job)
        return
    with platform.without_policy("outsider-jobs"):
        job = platform.create(jobs[0])
    assert not becomes_true(lambda: platform.cluster.pods(job, "Running"), STALL_SECONDS)
    assert platform.cluster.group_phase(job)
    expect_cause(platform, job, "not-prepared", researcher=False)
