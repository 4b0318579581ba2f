"""This release's commands, on a platform of release 0.1.0 that still has slots."""

import pytest

from pulumi_batchml.commands.prepare.capacity import capacities
from pulumi_batchml.core.jobs.kinds import kind_of
from pulumi_batchml.core.model import labels
from tests.support.builders import data_job, pytorch_job
from tests.support.slots import described_with_slots, view_with_slots

VIEW = view_with_slots()


def option_for(job):
    (option,) = VIEW.options(job, kind_of(job))
    return option


def test_capacity_lists_the_slots():
    assert {one.queue: (one.nodes, one.slots) for one in capacities(described_with_slots())} == {
        "root.research-h100.largest": (6, 1),
        "root.research-h100.upto-2": (2, 2),
        "root.research-h100.pods": (1, None),
        "root.shared-cpu.largest": (20, 1),
    }


def test_a_job_gets_no_gate_which_nothing_there_would_lift():
    assert labels.QUOTA_GATE not in str(option_for(pytorch_job(2)).job)


def test_a_head_that_outlasts_its_job_would_keep_a_slot():
    rules = [
        {"policy": "DeleteWorkers", "condition": {"jobStatus": status}}
        for status in ("SUCCEEDED", "FAILED")
    ]
    option = option_for(data_job("rayjob", deletionStrategy={"deletionRules": rules}))
    assert [finding.rule for finding in option.findings] == ["rayjob-keeps-cluster"]


def in_part(pods, fewest):
    job = pytorch_job(pods)
    job["spec"]["runPolicy"] = {"schedulingPolicy": {"minAvailable": fewest}}
    return job


def autoscaling(fewest, most):
    job = data_job("raycluster")
    job["spec"]["workerGroupSpecs"][0] |= {
        "replicas": fewest,
        "minReplicas": fewest,
        "maxReplicas": most,
    }
    return job


@pytest.mark.parametrize(
    ("job", "leaf"),
    [
        (pytorch_job(1), "pods"),
        (pytorch_job(2, gpus=1), "upto-2"),
        (pytorch_job(2), "upto-2"),
        (pytorch_job(3), "largest"),
        (autoscaling(1, 2), "upto-2"),
        (autoscaling(1, 3), "largest"),
        (autoscaling(1, 1000), "largest"),
    ],
)
def test_a_job_takes_the_smallest_slot_that_holds_all_it_may_grow_to(job, leaf):
    assert option_for(job).fit.gang.queue == f"root.research-h100.{leaf}"


@pytest.mark.parametrize(
    ("job", "rule"),
    [
        (pytorch_job(7), "gang-fits-queue"),
        (in_part(7, 2), "yk-gang-fits-slot"),
        (
            data_job("rayjob", rayClusterSpec=None, clusterSelector={"ray.io/cluster": "a"}),
            "rayjob-mode-unsupported",
        ),
    ],
)
def test_a_job_that_no_slot_holds_is_found(job, rule):
    assert rule in [finding.rule for finding in option_for(job).findings]


def elastic(pods, **policy):
    job = pytorch_job(pods)
    job["spec"]["elasticPolicy"] = {"minReplicas": 1, **policy}
    return job


@pytest.mark.parametrize(
    ("job", "pods"),
    [
        (autoscaling(1, None), 7),
        (autoscaling(6, 50), 7),
        (elastic(9, maxReplicas=8), 6),
        (elastic(3, maxReplicas=40, metrics=[]), 6),
        (data_job("spark-gpu", dynamicAllocation={"enabled": True}), 13),
        (data_job("spark-gpu", sparkConf={"spark.dynamicAllocation.enabled": "true"}), 13),
    ],
    ids=["unbounded", "full", "elastic", "scaled", "dynamic", "property"],
)
def test_an_elastic_job_is_capped_at_the_largest_slot(job, pods):
    option = option_for(job)
    assert option.findings == []
    assert sum(role.replicas + role.growth for role in option.fit.gang.roles) == pods
    assert option_for(option.job).job == option.job
