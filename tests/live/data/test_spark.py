"""The real Spark operator and its webhook, around a stand-in for Spark itself."""

import itertools
import random

import pytest

from pulumi_batchml.core.jobs.kinds import kind_of
from pulumi_batchml.core.kube.objects import annotation, dig, label, merge_patch
from pulumi_batchml.core.kube.resources import parse_resources, pod_requests, total
from pulumi_batchml.core.model import labels
from pulumi_batchml.errors import InputError
from pulumi_batchml.integrations.schedulers.yunikorn.keys import YUNIKORN_TASK_GROUPS
from pulumi_batchml.integrations.schedulers.yunikorn.task_groups import (
    parse_task_groups,
    task_groups_of,
)
from tests.live.causes import expect_cause
from tests.live.platform import NODE_POOL, on_both
from tests.support.builders import GPU, data_job, renamed
from tests.support.waiting import becomes_true, wait_for

pytestmark = [pytest.mark.live, pytest.mark.slow]  # Its operator takes minutes to build.


@pytest.fixture
def changes(changes):
    return changes | {"operators": [*changes["operators"], "spark"]}


def bought_as(platform, job):
    def capacity_type(pod):
        return label(platform.cluster.all_nodes.get(pod["spec"]["nodeName"]), labels.CAPACITY_TYPE)

    return {(label(pod, "spark-role"), capacity_type(pod)) for pod in platform.cluster.pods(job)}


@on_both
def test_executors_are_on_spot_if_asked_and_the_driver_never(platform, safeguard):
    gang = platform.prepare(data_job("spark"), spot=True)
    if not safeguard:
        del gang["spec"]["driver"]["nodeSelector"][labels.CAPACITY_TYPE]
        gang["spec"]["driver"]["annotations"] = {
            key: value.replace(f',"{labels.CAPACITY_TYPE}":"on-demand"', "")
            for key, value in gang["spec"]["driver"]["annotations"].items()
        }
    job = platform.create(gang)
    assert platform.runs(job, 4)
    driver = "on-demand" if safeguard else "spot"
    assert bought_as(platform, job) == {("driver", driver), ("executor", "spot")}
    assert platform.launched() == (2 if safeguard else 1)


@on_both
def test_gpu_application_holds_its_room_and_the_next_waits(platform):
    whole_quota = data_job("spark-gpu", executor={"instances": 8})
    first = platform.submit(whole_quota)
    assert platform.runs(first, 9)
    assert platform.pools_of(first) == ["h100"] * 8 + ["h100-helpers"]
    assert platform.cluster.placeholders(first) == []
    if platform.is_volcano:
        used = total(pod_requests(pod["spec"]) for pod in platform.cluster.pods(first))
        assert used == parse_resources(first["spec"]["batchSchedulerOptions"]["resources"])

    second = platform.submit(renamed(whole_quota, "second"))
    wait_for(lambda: platform.cluster.pods(second), "the second driver")
    assert not becomes_true(lambda: platform.cluster.pods(second, "Running"), 8)
    assert platform.is_waiting(second)
    expect_cause(platform, second, "waiting-for-quota")
    platform.cluster.finish(first)
    wait_for(lambda: platform.cluster.has_succeeded(first), "the first to succeed")
    assert platform.runs(second, 9)
    assert platform.launched() == 5


def test_the_gate_keeps_room_for_executors_whatever_the_operator_sums_up(platform):
    gangs = [platform.prepare(data_job("spark-gpu", executor={"instances": 8, "cores": 8}))] * 2
    del gangs[0]["spec"]["batchSchedulerOptions"]["resources"]
    with platform.without_policy("team-jobs"):
        first = platform.create(gangs[0])
        assert platform.runs(first, 9)
        second = platform.create(renamed(gangs[1], "second"))
    expect_cause(platform, second, "waiting-for-quota")
    assert platform.is_waiting(second)


@pytest.mark.parametrize("scheduler", ["yunikorn"])
def test_on_yunikorn_only_our_task_groups_make_gpu_executors_a_gang(platform, safeguard):
    """One of the two nodes can be bought. The operator's placeholders both fit that one."""
    gang = platform.prepare(data_job("spark-gpu", executor={"cores": 8, "memory": "100g"}))
    if not safeguard:
        gang["spec"]["batchScheduler"] = "yunikorn"
    with platform.edited(*NODE_POOL, "h100", lambda _: {"spec": {"limits": {GPU: "8"}}}):
        job = platform.create(gang)
        assert platform.starts(job, 3, not safeguard) != safeguard
        assert bool(platform.cluster.pods(job, "Running")) != safeguard
        expect_cause(platform, job, "pool-at-limit")
    assert platform.runs(job, 5)


SIZES = [None, "512m", "4g", "3G", "2048M", "1gb", "700000k", "4096", "2Gi"]
CHOICES = {
    ("type",): ["Scala", "Python", "R"],
    ("memoryOverheadFactor",): [None, None, "0.25"],
    ("dynamicAllocation",): [
        None,
        None,
        {"enabled": False},
        {"enabled": True},
        {"enabled": True, "minExecutors": 2, "initialExecutors": 5},
    ],
    ("executor", "instances"): [None, None, 3],
    ("executor", "gpu"): [None, {"name": GPU, "quantity": 1}],
    **{
        (role, key): values
        for role in ("driver", "executor")
        for key, values in {
            "cores": [None, 2],
            "coreRequest": [None, "1500m"],
            "coreLimit": [None, "4"],
            "memory": SIZES[:7] * 3 + SIZES,
            "memoryOverhead": [None, None, "1g", "600m", "1G"],
        }.items()
    },
    **{
        ("sparkConf", f"spark.{key}"): [None, None, value]
        for key, value in {
            "driver.cores": "3",
            "executor.cores": "3",
            "driver.memory": "6g",
            "executor.memory": "6g",
            "executor.memoryOverhead": "2g",
            "executor.instances": "4",
            "executor.pyspark.memory": "300",
            "memory.offHeap.enabled": "true",
            "memory.offHeap.size": "1g",
            "dynamicAllocation.enabled": "true",
        }.items()
    },
}


def drawn_application(seed, batch_scheduler):
    draw = random.Random(seed)
    job = renamed(data_job("spark"), f"{batch_scheduler}-{seed}")
    job["metadata"]["namespace"] = "research"
    job["spec"] |= {
        "batchScheduler": batch_scheduler,
        "batchSchedulerOptions": {"queue": "default"},
    }
    for path, values in CHOICES.items():
        patch = draw.choice(values)
        for key in reversed(path):
            patch = {key: patch}
        job = merge_patch(job, {"spec": patch})
    return job


def modelled(job):
    try:
        gang = kind_of(job).read(job)
    except InputError:
        return "fails"
    if job["spec"]["batchScheduler"] == "volcano":
        return gang.declared
    return {group.name: (group.members, group.size) for group in task_groups_of(gang)}


def observed(platform, job):
    name = job["metadata"]["name"]
    if job["spec"]["batchScheduler"] == "volcano":
        group = platform.api.get(
            "scheduling.volcano.sh/v1beta1", "PodGroup", f"spark-{name}-pg", "research"
        )
        return group and parse_resources(group["spec"].get("minResources"))
    if driver := platform.cluster.all_pods.get(f"{name}-driver", "research"):
        groups = parse_task_groups(annotation(driver, YUNIKORN_TASK_GROUPS))
        return {group.name: (group.members, group.size) for group in groups}
    now = platform.api.get(job["apiVersion"], job["kind"], name, "research")
    error = dig(now, "status", "applicationState", "errorMessage") or ""
    return "fails" if "unable to parse byte string" in error else None


def test_the_model_of_the_operator_agrees_with_the_operator(platform):
    """It writes its task groups whether or not a YuniKorn runs."""
    jobs = [
        drawn_application(*one) for one in itertools.product(range(40), ["volcano", "yunikorn"])
    ]
    with (
        platform.without_policy("team-jobs"),
        platform.without_policy("team-pods"),
        platform.without_policy("team-groups"),
    ):
        for job in jobs:
            platform.create(job)
        for job in jobs:
            wait_for(lambda job=job: observed(platform, job) is not None, job["metadata"]["name"])
    assert [observed(platform, job) for job in jobs] == [modelled(job) for job in jobs]
    assert 0 < [modelled(job) for job in jobs].count("fails") < 20
