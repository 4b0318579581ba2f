"""Who counts a prepared job's retries."""

import pytest

from pulumi_batchml.core.jobs.retries import UNCOUNTED
from pulumi_batchml.core.kube.objects import annotation, dig, merge_patch
from pulumi_batchml.core.model import labels
from pulumi_batchml.errors import InputError
from pulumi_batchml.integrations.kinds.kubeflow.reconciler import KubeflowAgent
from pulumi_batchml.integrations.kinds.volcano_job.reconciler import VolcanoJobAgent
from tests.support.builders import (
    kubeflow_job,
    prepared,
    pytorch_job,
    spec,
    template,
    templates,
    train_job,
    volcano_job,
)

UNGATED = {"guard": {"reconciler": False}}
ALONE = {"metadata": {"annotations": {labels.RESTART: "pod"}}}


def backoff(job):
    return dig(job, "spec", "runPolicy", "backoffLimit")


def test_the_gate_takes_over_a_gangs_limit_and_gives_it_back_where_there_is_none():
    job = prepared(merge_patch(pytorch_job(), {"spec": {"runPolicy": {"backoffLimit": 2}}}))
    assert (backoff(job), annotation(job, labels.RETRIES)) == (None, "2")
    assert KubeflowAgent().restarted_by(job) == "gate"
    assert prepared(job) == job
    ungated = prepared(job, spec(UNGATED))
    assert (backoff(ungated), annotation(ungated, labels.RETRIES)) == (2, None)


@pytest.mark.parametrize(
    ("pods", "patch", "limit"),
    [
        (1, {}, 6),
        (4, ALONE, 24),
        (4, {"spec": {"elasticPolicy": {"minReplicas": 1, "maxReplicas": 3}}}, 24),
        (4, {"spec": {"pytorchReplicaSpecs": {"Master": {"restartPolicy": "Never"}}}}, 24),
    ],
)
def test_other_jobs_are_left_to_their_operator(pods, patch, limit):
    job = prepared(merge_patch(pytorch_job(pods), patch))
    assert (KubeflowAgent().restarted_by(job), backoff(job)) == (None, limit)


def test_only_an_mpi_jobs_launcher_counts_and_none_waits_for_an_exit_code():
    job = kubeflow_job("MPIJob", {"Launcher": (1, template(0)), "Worker": (4, template())})
    job["spec"]["mpiReplicaSpecs"]["Launcher"]["restartPolicy"] = "ExitCode"
    job = prepared(job, spec(UNGATED))
    assert backoff(job) == 6
    assert job["spec"]["mpiReplicaSpecs"]["Launcher"]["restartPolicy"] == "OnFailure"


def test_a_volcano_job_restarts_whole_and_its_controller_counts_nothing():
    job = merge_patch(volcano_job(restartPolicy="OnFailure"), {"spec": {"maxRetry": 5}})
    job = prepared(job)
    assert (job["spec"]["maxRetry"], annotation(job, labels.RETRIES)) == (UNCOUNTED, "5")
    assert {one["spec"]["restartPolicy"] for one in templates(job)} == {"Never"}
    assert VolcanoJobAgent().restarted_by(job) == "operator"
    assert prepared(job) == job
    assert prepared(job, spec(UNGATED))["spec"]["maxRetry"] == 5
    assert "maxRetry" not in prepared(prepared(volcano_job()), spec(UNGATED))["spec"]


@pytest.mark.parametrize(
    "patch",
    [
        ALONE,
        {"spec": {"minAvailable": 2}},
        {"spec": {"policies": [{"event": "PodFailed", "action": "RestartTask"}]}},
    ],
)
def test_a_volcano_job_whose_crashes_the_gate_would_not_count_keeps_its_limit(patch):
    job = prepared(merge_patch(volcano_job(), patch))
    assert VolcanoJobAgent().restarted_by(job) is None
    assert "maxRetry" not in job["spec"]


@pytest.mark.parametrize(
    ("job", "key", "value", "problem"),
    [
        (pytorch_job(), labels.RESTART, "never", "must be gang or pod"),
        (pytorch_job(), labels.RETRIES, "-1", "must be a whole number"),
        (pytorch_job(), labels.RETRIES, "٣", "must be a whole number"),
        (train_job(), labels.RESTART, "pod", "always restarts whole"),
    ],
)
def test_a_wrong_annotation_is_named(job, key, value, problem):
    marked = merge_patch(job, {"metadata": {"annotations": {key: value}}})
    with pytest.raises(InputError, match=problem):
        prepared(marked, spec({"operators": ["training", "trainer"]}))
