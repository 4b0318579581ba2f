"""What the reconciler's account may do to a job and its pods in order to evict or end it."""

import pytest

from pulumi_batchml.core.kube.api import ApiError
from pulumi_batchml.core.kube.objects import merge_patch
from pulumi_batchml.core.model import labels
from pulumi_batchml.plan.guard.reconciler import USER
from tests.support.builders import lone_pod, prepared, pytorch_job

MARK = {"metadata": {"annotations": {labels.EVICTED: "true"}}}
CAUSE = {"metadata": {"annotations": {labels.ENDED: "TimeLimit: Its time is up."}}}


def refuses(api, obj, patch, subresource=""):
    with pytest.raises(ApiError, match="not the reconciler's"):
        api.as_user(USER).patch(obj, patch, subresource)


def suspension(is_on):
    return {"spec": {"runPolicy": {"suspend": is_on}}}


def test_it_suspends_a_job_only_with_its_mark_and_resumes_only_that(api, made, platform_spec):
    job = made(prepared(pytorch_job(1, "evicted"), platform_spec))
    evicting = merge_patch(suspension(True), MARK)
    refuses(api, job, suspension(True))
    for more in (
        {"spec": {"runPolicy": {"backoffLimit": 99}}},
        {"spec": {"nprocPerNode": "3"}},
        {"metadata": {"annotations": {labels.PREEMPTIBLE: "true"}}},
        {"metadata": {"labels": {"other": "label"}}},
    ):
        refuses(api, job, merge_patch(evicting, more))
    resuming = suspension(False) | {"metadata": {"annotations": {labels.EVICTED: None}}}
    for patch in (evicting, resuming):
        api.as_user(USER).patch(job, patch)

    api.patch(job, suspension(True))
    refuses(api, job, resuming)
    refuses(api, job, MARK)


def test_it_takes_from_a_pod_only_the_finalizer_by_which_its_end_is_counted(api, made):
    counted, other = "batch.kubernetes.io/job-tracking", "example.com/stay"
    pod = made(
        merge_patch(lone_pod(name="evicted"), {"metadata": {"finalizers": [counted, other]}})
    )
    try:
        refuses(api, pod, {"metadata": {"finalizers": [counted]}})
        marks = {"volcano.sh/controller-out-of-sync": "true"}
        api.as_user(USER).patch(pod, {"metadata": {"finalizers": [other], "annotations": marks}})
    finally:
        api.patch(pod, {"metadata": {"finalizers": None}})


def test_it_fails_a_job_only_with_a_cause_and_never_revives_one(api, made, platform_spec):
    job = made(prepared(pytorch_job(1, "ended"), platform_spec))

    def state(name):
        return {"status": {"conditions": [{"type": name, "status": "True"}]}}

    refuses(api, job, state("Failed"), "status")
    api.as_user(USER).patch(job, CAUSE)
    refuses(api, job, state("Succeeded"), "status")
    early = {"status": {"startTime": "2020-01-01T00:00:00Z"}}
    refuses(api, job, merge_patch(state("Failed"), early), "status")
    refuses(api, job, {"metadata": {"annotations": {labels.TIME: "1s"}}})
    api.as_user(USER).patch(job, state("Failed"), "status")
    refuses(api, job, state("Running"), "status")


def test_it_gives_a_deadline_only_to_a_bare_pod_and_with_a_cause(api, made):
    deadline, bare = {"spec": {"activeDeadlineSeconds": 1}}, made(lone_pod(name="bare"))
    owner = {"apiVersion": "v1", "kind": "Pod", "name": "bare", "uid": bare["metadata"]["uid"]}
    owned = made(merge_patch(lone_pod(name="owned"), {"metadata": {"ownerReferences": [owner]}}))
    refuses(api, owned, deadline | CAUSE)
    refuses(api, bare, deadline)
    refuses(api, bare, CAUSE | {"spec": {"schedulingGates": None}})
    api.as_user(USER).patch(bare, deadline | CAUSE)
