"""KubeRay's kinds keep the promise on either scheduler."""

import pytest

from pulumi_batchml.core.kube.objects import label
from pulumi_batchml.integrations.schedulers.yunikorn.keys import YUNIKORN_APP_ID
from tests.live.causes import expect_cause
from tests.live.controllers import assert_all_are_critical
from tests.live.platform import STALL_SECONDS, on_both
from tests.support.builders import data_job, renamed
from tests.support.waiting import becomes_true, wait_for

pytestmark = [pytest.mark.live, on_both]


def ray_pods(platform, job):
    return [pod for pod in platform.cluster.pods(job, "Running") if label(pod, "ray.io/node-type")]


def test_every_controller_outranks_all_team_work(platform):
    assert_all_are_critical(platform, "kuberay-operator", "training-operator", platform.scheduler)


def test_cluster_and_service_start_whole_from_zero(platform):
    cluster = platform.submit(data_job("raycluster"))
    service = platform.submit(data_job("rayservice"), "robotics")
    assert platform.runs(cluster, 3)
    assert platform.runs(service, 2)
    assert platform.pools_of(cluster) == ["h100", "h100", "h100-helpers"]
    assert platform.pools_of(service) == ["a100", "a100-helpers"]
    assert platform.launched() == 5
    assert platform.cluster.placeholders(cluster) == []

    # The autoscaler asks for more than the quota.
    groups = platform.api.get("ray.io/v1", "RayCluster", "workbench", "research")["spec"]
    grown = [groups["workerGroupSpecs"][0] | {"replicas": 6, "maxReplicas": 6}]
    platform.api.patch(cluster, {"spec": {"workerGroupSpecs": grown}})
    assert platform.runs(cluster, 5)
    assert not becomes_true(lambda: platform.launched("h100") > 4, 5)


@pytest.mark.parametrize(("mode", "pods"), [("K8sJobMode", 6), ("SidecarMode", 5)])
def test_job_takes_all_gpus_and_the_next_waits_for_it(platform, mode, pods):
    plain = data_job("rayjob", submissionMode=mode)
    first = platform.submit(plain)
    assert platform.runs(first, pods)
    assert platform.pools_of(first) == ["h100"] * 4 + ["h100-helpers"] * (pods - 4)
    assert (platform.launched("h100"), platform.launched("h100-helpers")) == (4, 1)
    assert len({label(pod, YUNIKORN_APP_ID) for pod in platform.cluster.pods(first)}) == 1
    assert platform.cluster.placeholders(first) == []

    second = platform.submit(renamed(plain, "second"))
    wait_for(lambda: len(platform.cluster.pods(second)) == 5, "the second job's pods")
    assert not becomes_true(lambda: platform.launched() > 5, 8)
    assert platform.is_waiting(second)
    expect_cause(platform, second, "waiting-for-quota")

    platform.cluster.finish(first)
    wait_for(lambda: platform.cluster.has_succeeded(first), "the first job to succeed")
    assert platform.runs(second, pods)
    assert ray_pods(platform, first) == []
    assert platform.launched() == 5


def test_with_the_safeguards_off_a_job_keeps_its_nodes_and_the_next_buys_more(platform):
    kept = platform.prepare(data_job("rayjob"))
    del kept["spec"]["shutdownAfterJobFinishes"]
    first = platform.create(kept)
    assert platform.runs(first, 6)
    platform.cluster.finish(first)
    wait_for(lambda: platform.cluster.has_succeeded(first), "the first job to succeed")

    with platform.without_quota():
        platform.submit(renamed(data_job("rayjob"), "second"))
        wait_for(lambda: platform.launched("h100") == 8, "nodes beyond the quota")
    assert len(ray_pods(platform, first)) == 5


def test_without_room_for_helpers_a_job_on_all_gpus_never_starts(platform):
    with platform.with_quota({"h100-helpers": 0}):
        job = platform.submit(data_job("rayjob"))
        assert not becomes_true(lambda: ray_pods(platform, job), STALL_SECONDS)
        expect_cause(platform, job, "never-fits")
