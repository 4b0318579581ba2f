"""No pod gets around the gate or hangs behind it, as the real API server judges them."""

import pytest

from pulumi_batchml.core.kube.api import ApiError
from pulumi_batchml.core.kube.objects import manifest, merge_patch
from pulumi_batchml.core.kube.rbac import binding, group_subjects, role, rules_for
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.schedulers.by_name import SCHEDULERS
from pulumi_batchml.integrations.schedulers.volcano.keys import VOLCANO_GATE
from pulumi_batchml.plan.aws.access import member_group
from pulumi_batchml.plan.guard.backlog_policy import COUNTS
from pulumi_batchml.plan.guard.quota_gate_policy import gate_policy
from pulumi_batchml.plan.guard.reconciler import USER
from pulumi_batchml.spec.controllers import SchedulerSpec
from tests.conformance.cluster import is_refused
from tests.conformance.test_refusals import refusal, workload
from tests.support.builders import lone_pod, prepared, pytorch_job, template
from tests.support.waiting import wait_for

GATE = {"name": labels.QUOTA_GATE}
LIFTED = {"spec": {"schedulingGates": None}}
DAEMON_SETS = "system:serviceaccount:kube-system:daemon-set-controller"


def admitted(text):
    return {"metadata": {"annotations": {labels.ADMITTED: text}}}


@pytest.fixture
def member(api):
    return api.as_user("someone", member_group("research"))


@pytest.fixture
def waiting(api):
    pod = api.create(lone_pod())
    yield pod
    api.delete(pod)


def test_a_pod_on_a_pool_needs_the_gate_and_no_node_of_its_own(member):
    assert not is_refused(member, lone_pod())
    assert "lacks the scheduling gate" in refusal(member, merge_patch(lone_pod(), LIFTED))
    bound = merge_patch(lone_pod(), {"spec": {"schedulingGates": None, "nodeName": "n"}})
    assert is_refused(member, bound)


def test_a_pod_that_the_gate_would_never_serve_may_not_have_it(member):
    plain = workload("Pod", "research", template(0, schedulingGates=[GATE]))
    assert "would wait for ever" in refusal(member, plain)


def test_only_the_controller_can_pass_a_pod_off_as_a_daemon_sets(api, member):
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "logs", "uid": "1"}
    pod = merge_patch(lone_pod(), LIFTED | {"metadata": {"ownerReferences": [owner]}})
    assert is_refused(member, pod)
    assert not is_refused(api.as_user(DAEMON_SETS), pod)


def test_only_the_reconciler_lifts_the_gate_and_writes_the_admission(api, member, waiting):
    assert labels.ADMITTED in refusal(member, merge_patch(lone_pod(name="b"), admitted("{}")))
    with pytest.raises(ApiError, match="is lifted when the pod's quota has room"):
        member.patch(waiting, LIFTED)
    with pytest.raises(ApiError, match="only the reconciler writes it"):
        member.patch(waiting, admitted("{}"))

    api.as_user(USER).patch(waiting, LIFTED | admitted("{}"))
    for text in ('{"run": "other"}', None):
        with pytest.raises(ApiError, match="only the reconciler writes it"):
            member.patch(waiting, admitted(text))
    assert member.patch(waiting, {"metadata": {"annotations": {"note": "mine"}}})


def test_a_member_can_neither_resize_a_pod_nor_write_its_status(api, member, waiting):
    """A role of the cluster's owner, or of an operator, may well allow a resize."""
    larger = {
        "spec": {"containers": [{"name": "pytorch", "resources": {"requests": {"cpu": "9"}}}]}
    }
    path = f"{api.path('v1', 'Pod', 'research')}/shell"

    def patch(user, part):
        kind = "application/strategic-merge-patch+json"
        try:
            user.request("PATCH", f"{path}/{part}?dryRun=All", larger, kind)
        except ApiError as error:
            return str(error)
        return ""

    for part in ("status", "ephemeralcontainers"):
        assert "cannot patch resource" in patch(member, part)
    own = role("resizes", rules_for({"": ["pods/resize"]}, ["patch"]), "research")
    for obj in (own, binding("resizes", own, group_subjects(["resizers"]), "research")):
        api.create(obj)
    resizer = api.as_user("someone", "resizers")
    wait_for(lambda: "at the size that it has" in patch(resizer, "resize"), "the refusal")
    assert patch(api, "resize") == ""


def test_volcano_lifts_its_own_gate_only_once_the_pod_is_let_in(api):
    """Such a pod is left from before an update, and its queue is now as wide as the pool."""
    theirs = {"spec": {"schedulingGates": [{"name": VOLCANO_GATE}]}}
    pod = lone_pod(name="older")
    pod["spec"]["schedulingGates"] += theirs["spec"]["schedulingGates"]
    pod = api.patch(api.create(pod), theirs)
    with pytest.raises(ApiError, match="is lifted when the pod's quota has room"):
        api.patch(pod, LIFTED)
    api.as_user(USER).patch(pod, admitted("{}"))
    assert "schedulingGates" not in api.patch(pod, LIFTED)["spec"]
    api.delete(pod)


def test_without_the_reconciler_neither_our_gate_nor_a_wide_queue_is_accepted(api):
    """The policy of such a platform, for the pods that have a label."""
    needs = SCHEDULERS["volcano"].needs(SchedulerSpec(), has_gate=False)
    policy, bound = (merge_patch(o, {"metadata": {"name": "off"}}) for o in gate_policy(needs))
    marked = {"objectSelector": {"matchLabels": {"off": "true"}}}
    bound["spec"] |= {"policyName": "off", "matchResources": marked}
    made = [api.create(policy), api.create(bound)]
    pod = merge_patch(lone_pod(), {"metadata": {"labels": {"off": "true"}}})
    wait_for(lambda: is_refused(api, pod), "the policy")
    assert "nothing lifts it" in refusal(api, pod)

    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "logs", "uid": "1"}
    ungated = merge_patch(pod, LIFTED | {"metadata": {"ownerReferences": [owner]}})
    assert "leaves its quota to the gate" in refusal(api.as_user(DAEMON_SETS), ungated)
    for obj in made:
        api.delete(obj)


@pytest.mark.parametrize("resource", ["pods", "services"])
def test_a_job_is_refused_while_its_namespace_is_half_full(api, resource):
    hard = {"count/pods": "10k", "count/services": "10k"}
    quota = manifest("v1", "ResourceQuota", COUNTS, namespace="vision", spec={"hard": hard})
    quota, job = api.create(quota), prepared(pytorch_job(2), team="vision")

    def is_refused_at(count):
        used = dict.fromkeys(hard, "0") | {f"count/{resource}": count}
        api.patch(quota, {"status": {"hard": hard, "used": used}}, "status")
        return is_refused(api, job)

    try:
        wait_for(lambda: is_refused_at("5k"), "the refusal")
        wait_for(lambda: not is_refused_at("4999"), "the job to be accepted")
    finally:
        api.delete(quota)
