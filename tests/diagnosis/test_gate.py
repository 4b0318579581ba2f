"""Causes at the gate. Of the 16 nodes of h100, research has 12 and vision 4."""

import pytest

from pulumi_batchml.agent.gate.actions import Cause, Wait
from pulumi_batchml.core.kube.objects import branch
from pulumi_batchml.core.model import labels
from tests.diagnosis.cluster import NOW, Cluster, ago, both, conditions
from tests.diagnosis.gate import arrive, pods_of, publish, reconcile, renew_lease
from tests.support.builders import pytorch_job

CPU_NODES = {"gpus": 0, "requests": {"cpu": "15"}}


def behind(answer):
    return [(one["namespace"], one["object"], one["holds"]) for one in answer["behind"]]


def at_gate(cluster, wait=None, age=600, name="train"):
    """With a reason that the test chooses."""
    renew_lease(cluster)
    job = cluster.submit(pytorch_job(2, name), "vision", age)
    pods = cluster.pods(job, "SchedulingGated", age)
    if wait:
        publish(pods[0], wait)
    return job


def break_image(cluster, job):
    for pod in pods_of(cluster, job):
        waiting = {"name": "main", "state": {"waiting": {"reason": "ImagePullBackOff"}}}
        pod["status"] = {"phase": "Pending", "containerStatuses": [waiting]}


@pytest.mark.parametrize("scheduler", ["volcano", "yunikorn", "kai", "coscheduling"])
def test_job_is_behind_the_holders_and_then_the_whole_line(scheduler):
    cluster = Cluster(scheduler)
    arrive(cluster, pytorch_job(3, "holder"), age=900)
    arrive(cluster, pytorch_job(5, "never-starts"), age=850)
    first = arrive(cluster, pytorch_job(4, "first"), age=800)
    arrive(cluster, pytorch_job(2, "second"), age=700)
    job = arrive(cluster, pytorch_job(1))
    arrive(cluster, pytorch_job(2, "later"), age=500)
    assert cluster.causes(job) == both("waiting-for-quota")
    answer = cluster.why(job, as_member=True)
    assert behind(answer) == [
        ("vision", "PyTorchJob/holder", "24 GPUs"),
        ("vision", "PyTorchJob/first", None),
        ("vision", "PyTorchJob/second", None),
    ]
    assert "The first is PyTorchJob vision/first: queue vision-h100 has no" in answer["summary"]
    assert "needs 32 GPUs; queue vision-h100 has 4 nodes" in cluster.why(first)["evidence"][0]


def test_line_of_a_shared_pool_is_followed_as_far_as_the_user_may_see(cluster):
    arrive(cluster, pytorch_job(17, "holder", **CPU_NODES), age=900)
    arrive(cluster, pytorch_job(2, "small", **CPU_NODES), age=900)
    arrive(cluster, pytorch_job(3, "theirs", **CPU_NODES), "research", age=800)
    job = arrive(cluster, pytorch_job(2, **CPU_NODES))
    theirs = ("research", "PyTorchJob/theirs", None)
    assert behind(cluster.why(job))[1:] == [("vision", "PyTorchJob/small", "30 CPUs"), theirs]
    members = cluster.why(job, as_member=True)
    assert (members["cause"], behind(members)) == ("waiting-for-quota", [theirs])
    assert "you may not see what that waits for" in members["summary"]


def test_owner_is_told_who_is_evicted_and_when_and_the_borrower_that_it_borrows(cluster):
    within = arrive(cluster, pytorch_job(4, "within"), preemptible=True)
    assert "can be evicted if its team needs more" in cluster.why(within)["summary"]
    borrower = arrive(cluster, pytorch_job(10, "borrower"), preemptible=True)
    assert "It borrows: its team uses 14 nodes on a quota of 4" in cluster.why(borrower)["summary"]
    assert "It borrows" not in cluster.why(within)["summary"]
    owner = arrive(cluster, pytorch_job(4), "research")
    assert cluster.causes(owner) == both("waiting-for-quota")
    members = cluster.why(owner, as_member=True)
    assert members["summary"].endswith("eviction of PyTorchJob vision/borrower is due in 5 min")
    assert behind(members) == [("vision", "PyTorchJob/borrower", "some of the quota")]
    assert behind(cluster.why(owner)) == [("vision", "PyTorchJob/borrower", "80 GPUs")]


def test_borrower_that_cannot_be_evicted_is_named():
    cluster = Cluster(changes={"teams": {"vision": {"borrow": {"h100": 4}}}})
    borrower = arrive(cluster, pytorch_job(8, "borrower"))
    assert "preemptible" not in cluster.why(borrower)["summary"]
    answer = cluster.why(arrive(cluster, pytorch_job(12), "research"), as_member=True)
    assert answer["summary"].startswith("team vision has borrowed")
    assert behind(answer) == [("vision", "PyTorchJob/borrower", "some of the quota")]


def test_evicted_job_is_told_by_whom(cluster):
    arrive(cluster, pytorch_job(12, "owner"), "research")
    job = arrive(cluster, pytorch_job(6), preemptible=True)
    said = "It is preemptible, and PyTorchJob research/owner needs the quota that it borrowed."
    cluster.event(job, "Evicted", "Not the gate's.", source="kubelet")
    assert "evicted" not in cluster.why(job)["summary"]
    cluster.event(job, "Evicted", said, age=180, source=labels.RECONCILER)
    answer = cluster.why(job, as_member=True)
    assert answer["summary"].startswith("it must borrow")
    assert "It was evicted 3 min ago" in answer["summary"]
    assert (answer["cause"], answer["evidence"][0].endswith(said)) == ("waiting-for-quota", True)


def test_suspension_for_an_eviction_is_not_the_users(cluster):
    renew_lease(cluster)
    job = cluster.submit(pytorch_job(2), preemptible=True)
    job["spec"]["runPolicy"]["suspend"] = True
    assert cluster.causes(job) == both("suspended")
    job["metadata"]["annotations"][labels.EVICTED] = "run"
    cluster.event(job, "Evicted", "It is preemptible.", age=2, source=labels.RECONCILER)
    assert cluster.causes(job) == both("waiting-for-quota")
    renew_lease(cluster, age=600)
    assert cluster.why(job)["cause"] == "guard-down"


def test_nobody_is_told_to_wait_behind_a_job_that_cannot_start(cluster):
    stuck, other = (arrive(cluster, pytorch_job(2, name), age=900) for name in ("stuck", "other"))
    first, job = arrive(cluster, pytorch_job(3, "first"), age=800), arrive(cluster, pytorch_job(2))
    assert cluster.why(job)["fix"].startswith("wait")
    break_image(cluster, stuck)
    answer = cluster.why(job, as_member=True)
    assert answer["cause"] == "waiting-for-quota"
    assert answer["fix"].startswith("have PyTorchJob vision/stuck corrected or deleted")
    assert answer["evidence"][0].startswith("PyTorchJob vision/stuck is image-pull")
    other["status"] = {"conditions": conditions(Failed="True")}  # And its pods run on.
    assert cluster.causes(first) == cluster.causes(job) == both("behind-blocked-job")
    for pod in pods_of(cluster, other):
        pod["metadata"]["deletionTimestamp"] = ago(-20)
    assert cluster.causes(job) == both("waiting-for-quota")


FAULTS = {"no-budget": "misconfigured", "too-large": "never-fits", "incomplete": "misconfigured?"}
FAULTS["ended"] = "failed"


@pytest.mark.parametrize("cause", Cause.__args__)
def test_each_cause_of_the_gate_has_its_advice(cluster, cause):
    job = at_gate(cluster, Wait(cause, "Its reason."))
    expected = (FAULTS | dict.fromkeys(("no-capacity", "outlasts-block"), "no-capacity")).get(
        cause, "waiting-for-quota"
    )
    assert cluster.causes(job) == both(expected)
    assert cluster.why(job)["fix"].startswith("wait") == (cause not in FAULTS)


@pytest.mark.parametrize(
    ("cause", "said"),
    [("quota", "it has room in 10 min"), ("outlasts-block", "are drained in 10 min")],
)
def test_what_the_time_limits_tell_is_shown(cluster, cause, said):
    job = at_gate(cluster, Wait(cause, "Its reason.", until=NOW + 600))
    assert cluster.why(job)["summary"].endswith(said)


def test_gang_whose_pods_are_still_being_made_is_no_fault(cluster):
    job = at_gate(cluster, Wait("incomplete", "Too few."), age=3)
    assert cluster.causes(job) == both("too-early")


def test_missed_deadline_says_when_it_asks_again(cluster):
    job = at_gate(cluster, Wait("no-capacity", "EC2 did not have its nodes.", until=NOW + 600))
    assert (
        cluster.why(job)["summary"] == "EC2 did not have its nodes. The next try is due in 10 min"
    )


class TestTheReconcilerIsDown:
    def test_by_its_silence(self, cluster):
        assert cluster.causes(at_gate(cluster, age=3, name="new")) == both("too-early")
        job = at_gate(cluster, age=20)
        assert cluster.causes(job) == ("too-early", "guard-down?")
        cluster.event(job, "Waiting", "It is at work.", age=2, source=labels.RECONCILER)
        assert cluster.causes(job) == both("too-early")
        assert cluster.causes(at_gate(cluster, name="old")) == both("guard-down?")

    @pytest.mark.parametrize("lease", [{"age": 600}, {"holder": None}])
    def test_by_its_lease_whatever_it_last_wrote(self, cluster, lease):
        arrive(cluster, pytorch_job(4, "holder"))
        job = arrive(cluster, pytorch_job(2))
        renew_lease(cluster, **lease)
        assert cluster.causes(job) == ("guard-down", "waiting-for-quota")

    def test_by_a_holder_that_has_gone_and_not_one_that_only_lacks_its_pods(self, cluster):
        holder = arrive(cluster, pytorch_job(4, "holder"), age=900)
        job = arrive(cluster, pytorch_job(2))
        cluster.objects = [obj for obj in cluster.objects if obj not in pods_of(cluster, holder)]
        assert cluster.causes(job) == both("behind-blocked-job?")
        cluster.objects.remove(holder)
        assert cluster.why(job, as_member=True)["cause"] == "guard-down"
        reconcile(cluster)
        assert cluster.causes(job) == both("running")

    def test_by_a_retry_that_is_overdue(self, cluster):
        job = at_gate(cluster, Wait("no-capacity", "EC2 had none.", until=NOW - 600))
        assert cluster.why(job, as_member=True)["cause"] == "guard-down"

    def test_by_a_group_that_it_has_not_let_through(self, cluster):
        job = cluster.submit(pytorch_job(2))
        cluster.group(job, "Pending")
        assert cluster.causes(job) == ("guard-down", "guard-down?")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("not json", "guard-down"),
        ('{"cause": ["x"], "message": 1}', "unknown"),
        ('{"cause": "behind", "message": "", "on": ["Pod ../secrets/x"]}', "waiting-for-quota"),
        (
            '{"cause": "behind", "message": "", "on": ["PyTorchJob vision/train"]}',
            "waiting-for-quota",
        ),
        ('{"cause": "reclaiming", "message": "", "on": "ab", "until": NaN}', "waiting-for-quota"),
    ],
)
def test_a_member_can_write_anything_there(cluster, text, cause):
    job = at_gate(cluster)
    branch(pods_of(cluster, job)[0], "metadata", "annotations")[labels.WAITS] = text
    answer = cluster.why(job, as_member=True)
    assert (answer["cause"], answer["behind"]) == (cause, [])
    assert {one["namespace"] for one in answer["notAllowed"]} <= {None, labels.SYSTEM_NAMESPACE}


@pytest.mark.parametrize(("late", "cause"), [(50, "waiting-for-quota"), (70, "sick-node?")])
def test_pod_that_does_not_go_blocks_its_evicted_job(cluster, late, cause):
    job = arrive(cluster, pytorch_job(2), preemptible=True)
    job["spec"]["runPolicy"]["suspend"] = True
    job["metadata"]["annotations"][labels.EVICTED] = "true"
    left, gone = pods_of(cluster, job)
    cluster.objects.remove(gone)
    left["metadata"]["deletionTimestamp"] = ago(late)
    assert cluster.causes(job) == both(cause)
    assert (left["metadata"]["name"] in cluster.why(job)["summary"]) == (late > 60)


@pytest.mark.parametrize("finalizers", [[], ["example.com/stay"]])
def test_pod_that_does_not_go_blocks_the_job_that_waits_for_its_quota(cluster, finalizers):
    holder, job = (
        arrive(cluster, pytorch_job(4, "holder"), age=900),
        arrive(cluster, pytorch_job(2)),
    )
    for late, cause in ((50, "waiting-for-quota"), (70, "behind-blocked-job?")):
        for pod in pods_of(cluster, holder):
            pod["metadata"] |= {"deletionTimestamp": ago(late), "finalizers": finalizers}
        reconcile(cluster)
        assert cluster.causes(job) == both(cause)
    fix = cluster.why(job)["fix"]
    assert pods_of(cluster, holder)[0]["metadata"]["name"] in fix
    assert ("example.com/stay" if finalizers else "--force") in fix


def test_preemptible_job_on_a_shared_pool_is_told_of_no_quota(cluster):
    summary = cluster.why(arrive(cluster, pytorch_job(2, **CPU_NODES), preemptible=True))["summary"]
    assert ("can be evicted" in summary, "quota" in summary) == (True, False)
