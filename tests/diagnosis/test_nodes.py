"""Causes among the nodes. The messages are those of Karpenter 1.14.1."""

import pytest

from pulumi_batchml.commands.why.reader import NODE_POOL
from pulumi_batchml.core.kube.resources import GPU
from tests.diagnosis.cluster import HOUR, both, conditions
from tests.support.builders import pytorch_job

TAINT = "did not tolerate taint (taint=batchml.io/pool=cpu:NoSchedule)"
LIMIT = "all available instance types exceed limits for nodepool (NodePool={})"
NO_OFFERING = "no instance type has the required offering, requirements=batchml.io/pool In [h100]"
READY = dict.fromkeys(("Launched", "Registered", "Initialized"), "True")


class Gang:
    """Two pods that Volcano has admitted, and that wait for nodes."""

    def __init__(self, cluster):
        self.cluster, self.pool = cluster, cluster.get(*NODE_POOL, "h100")
        self.job, self.pods = cluster.started(pytorch_job(2), "Unschedulable")

    def refuse(self, *reasons, age=60):
        message = f"Failed to schedule pod, {'; '.join((TAINT, *reasons))}"
        self.cluster.event(self.pods[1], "FailedScheduling", message, age, "karpenter")

    def nominate(self, *claims, age=30):
        for pod, claim in zip(self.pods, claims, strict=False):
            message = f"Pod should schedule on: nodeclaim/{claim}"
            self.cluster.event(pod, "Nominated", message, age, "karpenter", warning=False)

    def fill_pool(self):
        self.pool["status"] = {"resources": self.pool["spec"]["limits"]}
        self.refuse(LIMIT.format("h100"))

    def run_out(self, pool="h100", code="InsufficientInstanceCapacity", age=50):
        claim = self.cluster.claim(f"{pool}-gone")
        self.cluster.event(claim, "InsufficientCapacityError", code, age, "karpenter")
        self.cluster.objects.remove(claim)

    def causes(self):
        return self.cluster.causes(self.job)


@pytest.fixture
def gang(cluster):
    return Gang(cluster)


@pytest.mark.parametrize(
    ("reasons", "cause"),
    [
        ([LIMIT.format("h100-helpers")], "no-capacity?"),
        ([LIMIT.format("h100-helpers"), NO_OFFERING], "no-capacity?"),
        (["no instance type has enough resources, requirements=..."], "never-fits"),
        (["unsatisfiable topology constraint for pod anti-affinity"], "unknown?"),
    ],
)
def test_only_what_karpenter_says_of_the_jobs_own_pool_counts(gang, reasons, cause):
    gang.refuse(*reasons)
    assert gang.causes() == both(cause)


def test_a_schedulers_event_is_not_karpenters(cluster, gang):
    cluster.event(gang.pods[0], "FailedScheduling", "0/2 nodes are unavailable", source="volcano")
    assert gang.causes() == both("unknown?")
    assert any("no event of Karpenter's" in line for line in cluster.why(gang.job)["evidence"])


def test_limit_holds_until_it_is_raised(cluster, gang):
    gang.fill_pool()
    assert gang.causes() == both("pool-at-limit")
    gang.pool["spec"]["limits"] = {GPU: "256"}
    assert gang.causes() == ("unknown?", "pool-at-limit")
    gang.nominate("h100-a", "h100-b")
    cluster.claim("h100-a", Launched="True", Registered="Unknown NodeNotFound")
    assert gang.causes() == ("nodes-starting", "nodes-starting?")


@pytest.mark.parametrize(
    "status",
    [
        {"allocatable": {GPU: "7"}},
        {"conditions": conditions(Ready="Unknown")},
        {"conditions": conditions(Ready="True", DiskPressure="True")},
    ],
)
def test_sick_node_that_fills_the_pool(cluster, gang, status):
    gang.fill_pool()
    node = cluster.node(cluster.claim("h100-a", **READY)["status"]["nodeName"])
    assert gang.causes() == both("pool-at-limit")
    node["status"] |= status
    assert gang.causes() == ("sick-node", "pool-at-limit")


def test_shortage_lasts_until_a_later_launch(cluster, gang):
    gang.nominate("h100-a", "h100-gone", age=55)
    cluster.claim("h100-a", age=55, Launched="True")
    gang.run_out("h100-helpers")
    gang.run_out(age=HOUR)
    assert gang.causes()[0] == "nodes-starting"
    gang.run_out()
    assert gang.causes() == ("no-capacity", "nodes-starting?")
    cluster.claim("h100-b", age=20, Launched="True")
    assert gang.causes()[0] == "nodes-starting"


def test_accounts_quota_is_not_to_be_waited_out(cluster, gang):
    gang.refuse()
    gang.run_out(code="with fleet error(s), VcpuLimitExceeded: You have requested more vCPU")
    answer = cluster.why(gang.job)
    assert (answer["cause"], "Service Quotas" in answer["fix"]) == ("launch-failed", True)


def test_researcher_sees_launches_come_and_go(gang):
    for attempt, cause in enumerate(["nodes-starting?", "nodes-starting?", "no-capacity?"]):
        gang.nominate(f"h100-a{attempt}", f"h100-b{attempt}", age=600 - 200 * attempt)
        assert gang.causes()[1] == cause


def test_nodes_do_not_start_for_ever(gang):
    gang.nominate("h100-a", "h100-b", age=HOUR)
    assert gang.causes() == both("unknown?")


@pytest.mark.parametrize(
    ("age", "states", "cause"),
    [
        (5, {"Launched": "Unknown AwaitingReconciliation"}, "nodes-starting"),
        (5, {"Launched": "Unknown Unauthorized"}, "launch-failed"),
        (60, READY | {"Initialized": "Unknown ResourceNotRegistered"}, "nodes-starting"),
        (HOUR, READY | {"Initialized": "Unknown ResourceNotRegistered"}, "sick-node"),
    ],
)
def test_claims_conditions(cluster, gang, age, states, cause):
    gang.nominate("h100-a", "h100-b")
    cluster.claim("h100-a", age, **states)
    assert gang.causes() == (cause, "nodes-starting?")


def test_pool_that_is_not_ready_or_whose_nodes_never_join(cluster, gang):
    cluster.claim("h100-a", Launched="True")
    gang.pool["status"] = {"conditions": conditions(NodeRegistrationHealthy="False")}
    assert gang.causes()[0] == "launch-failed?"
    gang.pool["status"] = {"conditions": conditions(Ready="False NodeClassNotFound")}
    assert gang.causes()[0] == "launch-failed"


@pytest.mark.parametrize(
    ("answers", "cause"), [(True, "partial-fit"), (False, "guard-down"), (None, "partial-fit")]
)
def test_hidden_pod(cluster, gang, answers, cause):
    cluster.guard_answers = answers
    cluster.move(gang.pods[1], "Schedulable")
    gang.nominate("h100-warm")
    assert gang.causes() == both(cause)
    assert bool(cluster.why(gang.job)["notAllowed"]) == (answers is None)


def test_hidden_pod_is_no_stall_once_all_nodes_were_launched(cluster, gang):
    cluster.guard_answers = False
    gang.nominate("h100-a", "h100-b")
    cluster.claim("h100-b", Launched="True")
    cluster.move(gang.pods[0], "Schedulable")
    assert gang.causes() == ("nodes-starting", "nodes-starting?")


def test_node_fails_under_a_running_pod(cluster):
    job, (_, pod) = cluster.started(pytorch_job(2))
    node = cluster.get("v1", "Node", pod["spec"]["nodeName"])
    pod["status"]["conditions"] = conditions(10, Ready="False", ContainersReady="False")
    assert cluster.causes(job) == both("running")
    node["status"]["conditions"] = conditions(Ready="True", AcceleratedHardwareReady="False")
    assert cluster.causes(job) == ("sick-node", "running")
    cluster.objects.remove(node)
    cluster.event(pod, "NodeNotReady", "Node is not ready")
    assert cluster.causes(job) == both("sick-node")


def test_pod_that_its_node_failed_counts_until_it_is_replaced(cluster):
    job, (lost,) = cluster.started(pytorch_job(1))
    lost["status"] = {"phase": "Failed", "reason": "UnexpectedAdmissionError"}
    assert cluster.causes(job) == both("sick-node")
    cluster.pods(job, "Unschedulable", age=5)
    assert cluster.causes(job) == both("too-early")
