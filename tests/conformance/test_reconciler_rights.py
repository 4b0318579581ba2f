"""What the reconciler's account may do. The live tests run it under that account."""

import pytest

from pulumi_batchml.agent.reconciler.lifts import combined
from pulumi_batchml.core.kube.api import ApiError
from pulumi_batchml.core.kube.objects import RBAC, manifest, merge_patch
from pulumi_batchml.core.kube.placement import ZONE
from pulumi_batchml.core.kube.rbac import binding
from pulumi_batchml.core.model import labels
from pulumi_batchml.plan.guard.reconciler import USER
from tests.support.builders import lone_pod
from tests.support.waiting import wait_for

CORDON = {"spec": {"unschedulable": True}}


def test_it_cordons_only_our_nodes_and_changes_nothing_else_of_them(api):
    ours = api.create(manifest("v1", "Node", "ours", labels={labels.POOL: "h100"}))
    theirs, reconciler = api.create(manifest("v1", "Node", "theirs")), api.as_user(USER)
    try:
        assert reconciler.patch(ours, CORDON)["spec"]["unschedulable"]
        evicting = {"spec": {"taints": [{"key": "go", "effect": "NoExecute"}]}}
        claimed = {"metadata": {"labels": {labels.POOL: "h100"}}}
        for node, patch in ((theirs, CORDON), (theirs, claimed), (ours, evicting)):
            with pytest.raises(ApiError, match="not the reconciler's"):
                reconciler.patch(node, patch)
    finally:
        api.delete(ours)
        api.delete(theirs)


def test_it_lists_the_locks_users_and_cannot_open_it(api):
    lock = api.get("v1", "ConfigMap", labels.LOCK, labels.SYSTEM_NAMESPACE)
    api.as_user(USER).patch(
        lock, {"metadata": {"annotations": {labels.USERS: "<team a>Job a/b<team a>"}}}
    )
    for key in (labels.LOCKED, labels.PARTS, labels.COMMON, labels.INDEX):
        with pytest.raises(ApiError, match="not the reconciler's"):
            api.as_user(USER).patch(lock, {"metadata": {"annotations": {key: "false"}}})


def test_it_makes_only_its_own_notes_and_lease_and_reads_no_secret(api):
    reconciler, home = api.as_user(USER), {"namespace": labels.SYSTEM_NAMESPACE}
    for api_version, kind, own in (
        ("v1", "ConfigMap", labels.GATE_NOTES),
        ("coordination.k8s.io/v1", "Lease", labels.RECONCILER),
    ):
        assert reconciler.create(manifest(api_version, kind, own, **home), dry_run=True)
        with pytest.raises(ApiError, match="not the reconciler's"):
            reconciler.create(manifest(api_version, kind, "other", **home), dry_run=True)
    with pytest.raises(ApiError, match="forbidden"):
        reconciler.list("v1", "Secret", labels.SYSTEM_NAMESPACE)


def test_it_sees_which_teams_exist_by_one_binding_and_reads_no_other(api):
    def bindings(name):
        return api.as_user(USER).list(f"{RBAC}/v1", "RoleBinding", fields=f"metadata.name={name}")

    assert "research" in [one["metadata"]["namespace"] for one in bindings(labels.JOBS_ROLE)]
    with pytest.raises(ApiError, match="forbidden"):
        bindings("batchml-edit")


def test_it_lifts_our_gate_with_an_admission_and_changes_nothing_else_of_a_pod(api, made):
    gates = [{"name": labels.QUOTA_GATE}, {"name": "example.com/other"}]
    pod = made(merge_patch(lone_pod(name="rights"), {"spec": {"schedulingGates": gates}}))
    reconciler = api.as_user(USER)
    lifting = {
        "metadata": {"annotations": {labels.ADMITTED: "{}", labels.WAITS: None}},
        "spec": {"schedulingGates": gates[1:], "nodeSelector": {ZONE: "us-west-2a"}},
    }
    for more in (
        {"metadata": {"annotations": {labels.ADMITTED: None}}},  # As release 0.1.0 would.
        {"metadata": {"annotations": {"other": "note"}}},
        {"metadata": {"labels": {"other": "label"}}},
        {"metadata": {"finalizers": ["example.com/stay"]}},
        {"spec": {"schedulingGates": None}},
        {"spec": {"nodeSelector": {"other": "node"}}},
        {"spec": {"activeDeadlineSeconds": 1}},
    ):
        with pytest.raises(ApiError, match="not the reconciler's"):
            reconciler.patch(pod, combined(lifting, more))
    reconciler.patch(pod, {"metadata": {"annotations": {labels.WAITS: "{}"}}})
    assert reconciler.patch(pod, lifting)["spec"]["schedulingGates"] == gates[1:]
    with pytest.raises(ApiError, match="not the reconciler's"):
        reconciler.patch(pod, {"metadata": {"annotations": {labels.ADMITTED: '{"run": "2"}'}}})
    reconciler.patch(pod, {}, "status")


def test_of_a_pods_status_it_changes_neither_the_phase_nor_the_metadata(api, made):
    pod, reconciler = made(lone_pod(name="rights-status")), api.as_user(USER)
    disrupted = {"type": "DisruptionTarget", "status": "True"}
    for status in ({"nominatedNodeName": None}, {"conditions": [disrupted]}):
        reconciler.patch(pod, {"status": status}, "status")
    spec = {"containers": [{"name": "web", "image": "web"}]}
    notebook = made(manifest("v1", "Pod", "rights-notebook", namespace="research", spec=spec))
    for target, patch in (
        (pod, {"status": {"phase": "Failed"}}),
        (pod, {"metadata": {"labels": {"other": "label"}}}),
        (pod, {"metadata": {"annotations": {labels.WAITS: "{}"}}}),
        (notebook, {"status": {"conditions": [disrupted]}}),
    ):
        with pytest.raises(ApiError, match="not the reconciler's"):
            reconciler.patch(target, patch, "status")


def test_it_opens_a_group_and_neither_changes_nor_ends_one(api, made):
    group = manifest("scheduling.volcano.sh/v1beta1", "PodGroup", "rights", namespace="research")
    group, reconciler = made(group | {"spec": {"queue": "research-h100"}}), api.as_user(USER)
    assert reconciler.patch(group, {"status": {"phase": "Inqueue"}})["status"]["phase"] == "Inqueue"
    with pytest.raises(ApiError, match="not the reconciler's"):
        reconciler.patch(group, {"spec": {"minMember": 2}})
    with pytest.raises(ApiError, match="forbidden"):
        reconciler.delete(group)


def test_it_ends_only_teams_pods_on_our_pools_even_with_an_administrators_role(api, made):
    def plain(namespace):
        spec = {"containers": [{"name": "web", "image": "web"}]}
        return made(manifest("v1", "Pod", "rights-web", namespace=namespace, spec=spec))

    reconciler, outside, notebook = api.as_user(USER), plain("default"), plain("research")
    ours = made(lone_pod(name="rights-evicted"))
    reconciler.delete(ours)
    assert api.get("v1", "Pod", "rights-evicted", "research") is None
    with pytest.raises(ApiError, match="cannot delete resource"):
        reconciler.delete(outside)

    everything = manifest(f"{RBAC}/v1", "ClusterRole", "cluster-admin")
    made(binding("widened", everything, [{"apiGroup": RBAC, "kind": "User", "name": USER}]))

    def refusal(method, pod, tail="", body=None):
        path = f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods{tail}"
        with pytest.raises(ApiError) as refused:
            reconciler.request(method, path, body)
        return str(refused.value)

    wait_for(lambda: "not the reconciler's" in refusal("DELETE", outside, "/rights-web"), "RBAC")
    eviction = manifest("policy/v1", "Eviction", "rights-web")
    for pod in (outside, notebook):
        assert "not the reconciler's" in refusal("DELETE", pod, "/rights-web")
        assert "not the reconciler's" in refusal("POST", pod, "/rights-web/eviction", eviction)
        with pytest.raises(ApiError, match="not the reconciler's"):
            reconciler.patch(pod, {"metadata": {"annotations": {labels.WAITS: "{}"}}})
