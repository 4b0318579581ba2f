"""Priorities, adopted namespaces and warnings, as the real API server judges them."""

import pytest

from pulumi_batchml.core.kube.api import ApiError
from pulumi_batchml.core.kube.objects import manifest, merge_patch, name_of
from pulumi_batchml.core.model import labels
from pulumi_batchml.plan.aws.access import member_group
from pulumi_batchml.plan.render.platform import render_platform
from tests.conformance.cluster import is_refused
from tests.conformance.test_refusals import EVERYTHING, JOBS, on_pool, refusal, set_queue, workload
from tests.support.builders import prepared, pytorch_job, spec, template, templates
from tests.support.waiting import wait_for

ADOPTED = "forecasting"
OWNER = [{"apiVersion": "example.com/v1", "kind": "Run", "name": "x", "uid": "1"}]
CLASSES = {
    "low": {"value": -5},
    "patient": {"value": 1000, "preemptionPolicy": "Never"},
    "pushy": {"value": 500},
    "high": {"value": 1001, "preemptionPolicy": "Never"},
    "allowed": {"value": 5000, "labels": {labels.FOR_TEAMS: "true"}},
}


def priority_class(name, **fields):
    return manifest("scheduling.k8s.io/v1", "PriorityClass", name, **fields)


@pytest.fixture(scope="module")
def member(api):
    """The cluster has classes of its own, beside the platform's of 1000."""
    made = [api.create(priority_class(name, **fields)) for name, fields in CLASSES.items()]
    last = workload("Deployment", "research", template(0, priorityClassName="high"))
    wait_for(lambda: is_refused(api, last), "the classes")
    yield api.as_user("someone", member_group("research"))
    for obj in made:
        api.delete(obj)


def pod(namespace=ADOPTED, owned=True, gpus=1, **fields):
    made = workload("Pod", namespace, template(gpus, **fields))
    return merge_patch(made, {"metadata": {"ownerReferences": OWNER if owned else None}})


@pytest.mark.parametrize("kind", ["Pod", "Deployment", "CronJob"])
@pytest.mark.parametrize("name", [*CLASSES, "urgent", "system-cluster-critical"])
def test_a_class_must_neither_outrank_the_platforms_nor_preempt(member, kind, name):
    obj = workload(kind, "research", template(0, priorityClassName=name))
    assert is_refused(member, obj) == (name in ("pushy", "high", "system-cluster-critical"))


@pytest.mark.parametrize("kind", ["PyTorchJob", "Volcano"])
def test_a_job_is_refused_for_its_own_class_and_its_pods(member, kind):
    job = prepared(JOBS[kind])
    holder, key = job["spec"], "priorityClassName"
    if kind == "PyTorchJob":
        holder, key = job["spec"]["runPolicy"]["schedulingPolicy"], "priorityClass"
    holder[key] = "pushy"  # No gang scheduler preempts.
    member.create(job, dry_run=True)
    holder[key] = "high"
    assert "Priority class high" in refusal(member, job)
    del holder[key]
    templates(job)[-1]["spec"]["priorityClassName"] = "high"
    assert "Priority class high" in refusal(member, job)


def test_the_clusters_default_class_is_allowed(api, member):
    default = api.create(priority_class("usual", value=9000, globalDefault=True))
    try:
        plain = pod("research", gpus=0)
        wait_for(lambda: member.create(plain, dry_run=True)["spec"]["priority"] == 9000, "it")
    finally:
        api.delete(default)


@pytest.mark.parametrize(
    ("obj", "is_spared"),
    [
        (pod(), True),
        (pod(owned=False), False),
        (pod("research"), False),
        (pod(tolerations=EVERYTHING), False),
        (pod(**on_pool("h100")), False),
        (pod(nodeName="some-node"), False),
        (pod(schedulerName="volcano"), False),
    ],
)
def test_older_work_gets_pods_back_only_where_it_cannot_reach_our_pools(member, obj, is_spared):
    assert is_refused(member, obj) != is_spared


def test_older_work_keeps_its_priority_only_through_a_controller(api, member):
    assert not is_refused(api, pod(priorityClassName="high"))
    assert is_refused(member, pod(priorityClassName="high"))
    assert is_refused(api, pod(priorityClassName="system-node-critical"))


def test_older_work_takes_no_new_code_under_its_class(api, member):
    held = template(0, priorityClassName="high", schedulingGates=[{"name": "example.com/held"}])
    older = workload("Deployment", ADOPTED, held)
    older = api.create(merge_patch(older, {"metadata": {"ownerReferences": OWNER}}))
    member.patch(older, {"spec": {"replicas": 0}})
    other = {"containers": [{"name": "main", "image": "other"}]}
    with pytest.raises(ApiError, match="Priority class high"):
        member.patch(older, {"spec": {"template": {"spec": other}}})
    api.delete(older)


def test_new_work_cannot_be_changed_into_older_work(member):
    plain = member.create(
        workload("StatefulSet", ADOPTED, template(0))
        | {"metadata": {"name": "new", "namespace": ADOPTED}}
    )
    with pytest.raises(ApiError, match="bypasses the gang scheduler"):
        member.patch(plain, {"spec": {"template": template(8)}})
    member.delete(plain)

    spared = member.create(pod(schedulingGates=[{"name": "example.com/held"}]))
    with pytest.raises(ApiError, match="set up for its pool when it is made"):
        member.patch(spared, {"spec": {"nodeSelector": {labels.POOL: "h100"}}})
    member.delete(spared)


def test_an_older_job_makes_its_next_run_outside_our_queues(api):
    run = merge_patch(
        pytorch_job(1), {"metadata": {"namespace": ADOPTED, "ownerReferences": OWNER}}
    )
    assert not is_refused(api, run)
    set_queue("vision-h100")(run)
    assert is_refused(api, run)


def test_an_older_job_can_be_changed_but_not_onto_our_pools(api, member):
    namespace = api.get("v1", "Namespace", ADOPTED)
    job = merge_patch(pytorch_job(1, "older"), {"metadata": {"namespace": ADOPTED}})
    binding = api.get(
        "admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding", "batchml-team-jobs"
    )
    assert f"--team {namespace['metadata']['labels'][labels.TEAM]}" in refusal(member, job)
    others = {"matchExpressions": [{"key": "older", "operator": "DoesNotExist"}]}
    api.patch(binding, {"spec": {"matchResources": {"objectSelector": others}}})
    job["metadata"]["labels"] = {"older": "true"}
    wait_for(lambda: not is_refused(api, job), "the policy to pass it by")
    made = api.create(job)
    api.patch(binding, {"spec": {"matchResources": None}})
    wait_for(lambda: is_refused(api, job), "the policy")

    member.patch(made, {"spec": {"runPolicy": {"suspend": True}}})
    moved = {"Master": {"template": {"spec": on_pool("h100")}}}
    with pytest.raises(ApiError, match="names no queue"):
        member.patch(made, {"spec": {"pytorchReplicaSpecs": moved}})
    api.delete(made)


def test_a_job_in_an_adopted_namespace_is_marked_as_the_platforms(member, platform_spec):
    job = merge_patch(pytorch_job(2), {"metadata": {"namespace": ADOPTED}})
    job = prepared(job, platform_spec, pool="h100")
    assert member.create(job, dry_run=True)["metadata"]["namespace"] == ADOPTED
    del templates(job)[0]["metadata"]["labels"][labels.TEAM]
    assert f"by the label {labels.TEAM}" in refusal(member, job)


def test_another_operators_pod_is_never_refused_for_its_scheduler(api):
    assert not is_refused(api, pod("elsewhere", schedulerName="volcano"))
    assert is_refused(api, pod("elsewhere", owned=False, schedulerName="volcano"))


def bindings(patch):
    objects = render_platform(spec(patch), {}).objects()
    found = (obj for obj in objects if obj["kind"] == "ValidatingAdmissionPolicyBinding")
    return {name_of(obj): obj["spec"]["validationActions"] for obj in found}


def test_with_warn_only_the_lock_and_the_bounds_on_controllers_refuse():
    refusing = {n for n, does in bindings({"guard": {"enforce": "warn"}}).items() if "Deny" in does}
    of_controllers = {"batchml-reconciler", "batchml-lost-pods"}
    assert {name for name in refusing if "lock" not in name} == of_controllers
    assert "batchml-lock-research" in refusing
    assert bindings({})["batchml-team-pods"] == ["Deny"]
