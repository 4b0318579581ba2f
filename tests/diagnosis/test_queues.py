"""Causes in a scheduler's own queue, where no gate runs.

YuniKorn's reasons and messages are those of its shim's source, at 1.9.0.
"""

import pytest

from pulumi_batchml.core.kube.objects import name_of
from pulumi_batchml.core.kube.resources import GPU
from pulumi_batchml.core.model import labels
from tests.diagnosis.cluster import HOUR, NO_GATE, Cluster, both
from tests.support.builders import pytorch_job
from tests.support.slots import described_with_slots

QUEUE = ("scheduling.volcano.sh/v1beta1", "Queue", "vision-h100")
NO_ROOM = "queue resource quota insufficient: insufficient nvidia.com/gpu"
CPU_NODES = {"gpus": 0, "requests": {"cpu": "15"}}


@pytest.fixture
def cluster():
    return Cluster(changes=NO_GATE)


def behind(cluster, job, as_member=True):
    return [(one["object"], one["holds"]) for one in cluster.why(job, as_member)["behind"]]


def queued(cluster, job, team="vision", age=HOUR, **options):
    job = cluster.submit(job, team, age, **options)
    group = cluster.group(job, "Pending", age)
    cluster.event(group, "Unschedulable", NO_ROOM, source="volcano", warning=False)
    return job


def test_job_is_behind_holders_then_higher_priorities_then_older_jobs(cluster):
    cluster.started(pytorch_job(3, "holder"), team="vision")
    cluster.started(pytorch_job(1, "other-queue", **CPU_NODES), team="vision")
    queued(cluster, pytorch_job(2, "older"), age=300)
    queued(cluster, pytorch_job(5, "never-starts"), age=300)
    job = queued(cluster, pytorch_job(2), age=200)
    queued(cluster, pytorch_job(2, "newer"), age=100)
    queued(cluster, pytorch_job(2, "urgent"), age=50, priority="urgent")
    assert cluster.causes(job) == both("waiting-for-quota")
    assert "needs 16 GPUs, and other jobs hold 24 GPUs of the 32" in cluster.why(job)["summary"]
    assert behind(cluster, job) == [
        ("PyTorchJob/holder", "24 GPUs"),
        ("PyTorchJob/urgent", None),
        ("PyTorchJob/older", None),
    ]


def test_group_that_holds_the_queue_and_gets_no_pods_is_not_waited_for(cluster):
    holder = cluster.submit(pytorch_job(3, "holder"), "vision")
    cluster.group(holder)
    cluster.event(holder, "FailedCreatePod", 'pods "holder-0" is forbidden: no such account')
    assert cluster.causes(queued(cluster, pytorch_job(2))) == both("behind-blocked-job")


def test_other_teams_jobs_are_named_only_to_who_may_see_them(cluster):
    cluster.started(pytorch_job(20, "theirs", **CPU_NODES))
    job = queued(cluster, pytorch_job(2, **CPU_NODES))
    assert cluster.causes(job) == both("waiting-for-quota")
    assert behind(cluster, job, as_member=False) == [("PyTorchJob/theirs", "300 CPUs")]
    assert behind(cluster, job) == []
    assert "you may not see their jobs" in cluster.why(job, as_member=True)["summary"]


def test_admitted_job_whose_pods_wait_at_the_gate(cluster):
    job, _ = cluster.started(pytorch_job(2), "SchedulingGated", "vision")
    cluster.get("scheduling.volcano.sh/v1beta1", "PodGroup", "train")["spec"]["minResources"] = {}
    assert cluster.causes(job) == both("misconfigured?")
    cluster.started(pytorch_job(3, "holder"), team="vision")
    assert cluster.causes(job) == both("waiting-for-quota")


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda queue: queue["spec"].pop("guarantee"), "misconfigured"),
        (lambda queue: queue.update(status={"state": "Closed"}), "misconfigured"),
        (lambda queue: queue["spec"]["capability"].update({GPU: "8"}), "never-fits"),
    ],
)
def test_queue_that_was_edited_by_hand(cluster, edit, cause):
    edit(cluster.get(*QUEUE))
    assert cluster.causes(queued(cluster, pytorch_job(2))) == (cause, "misconfigured?")


def test_gang_too_large_for_its_quota_unless_volcano_took_it(cluster):
    job = queued(cluster, pytorch_job(5))
    assert cluster.causes(job) == both("never-fits")
    cluster.get("scheduling.volcano.sh/v1beta1", "PodGroup", "train")["status"]["phase"] = "Inqueue"
    cluster.pods(job, "Unschedulable", age=5)
    assert cluster.causes(job) == both("too-early")


class TestYuniKorn:
    @pytest.fixture
    def cluster(self):
        return Cluster("yunikorn")

    @pytest.fixture
    def with_slots(self):
        return Cluster("yunikorn", described=described_with_slots())

    def reserving(self, cluster, job, state=None, team="research", age=HOUR):
        """Its placeholders belong to its first pod."""
        job = cluster.submit(job, team, age)
        pods = cluster.pods(job, None, age)
        placeholders = cluster.pods(job, state, age, owner=pods[0], placeholders=True)
        cluster.event(placeholders[0], "Scheduling", "is queued", source="yunikorn", warning=False)
        return job, pods, placeholders

    def test_job_waits_for_a_slot_of_its_own_size(self, with_slots):
        cluster = with_slots
        cluster.pods(cluster.submit(pytorch_job(5, "large")))
        cluster.pods(cluster.submit(pytorch_job(2, "one")))
        self.reserving(cluster, pytorch_job(2, "older"), age=2 * HOUR)
        job, _, _ = self.reserving(cluster, pytorch_job(2))
        assert cluster.causes(job) == both("unknown?")
        self.reserving(cluster, pytorch_job(2, "two"), "Running")
        assert cluster.causes(job) == both("waiting-for-quota")
        assert behind(cluster, job) == [
            ("PyTorchJob/one", "16 GPUs"),
            ("PyTorchJob/two", "16 GPUs"),
            ("PyTorchJob/older", None),
        ]

    def test_shared_slot_is_only_inferred_by_a_researcher(self, with_slots):
        cluster = with_slots
        theirs = cluster.submit(pytorch_job(2, "theirs", **CPU_NODES))
        theirs["metadata"]["namespace"] = "vision"
        cluster.pods(theirs)
        job, _, _ = self.reserving(cluster, pytorch_job(2, **CPU_NODES))
        assert cluster.causes(job) == ("waiting-for-quota", "waiting-for-quota?")

    @pytest.mark.parametrize(
        ("leaf", "cause"), [("largest", "waiting-for-quota?"), ("jobs", "unknown?")]
    )
    def test_gang_past_the_gate_waits_only_in_an_old_leaf(self, cluster, leaf, cause):
        job, pods, placeholders = self.reserving(cluster, pytorch_job(2))
        for pod in (*pods, *placeholders):
            pod["metadata"]["labels"]["yunikorn.apache.org/queue"] = f"root.research-h100.{leaf}"
        assert cluster.causes(job) == both(cause)

    def test_placeholders_ask_for_the_nodes_and_are_no_running_pods(self, cluster):
        job, _, (first, second) = self.reserving(cluster, pytorch_job(2), "Unschedulable")
        cluster.move(first, "Running")
        cluster.event(second, "Nominated", "on: nodeclaim/h100-a", source="karpenter")
        cluster.claim("h100-a", Launched="True")
        assert cluster.causes(job) == ("nodes-starting", "nodes-starting?")

    def test_half_gangs_that_wait_for_each_other(self, with_slots):
        cluster = with_slots
        jobs = [self.reserving(cluster, pytorch_job(2, name)) for name in ("a", "b")]
        for _, pods, placeholders in jobs:
            cluster.move(placeholders[0], "Running")
            for pod in (*pods, *placeholders):  # The leaf with two nodes and no slots.
                pod["metadata"]["labels"]["yunikorn.apache.org/queue"] = "root.research-h100.pods"
        assert cluster.causes(jobs[0][0]) == both("partial-fit")

    def test_pods_made_again_after_the_timeout(self, cluster):
        job = cluster.submit(pytorch_job(2))
        failed = cluster.pods(job, None)
        said = "Application train scheduling failed, reason: ResourceReservationTimeout"
        cluster.event(failed[0], "ApplicationFailed", said)
        cluster.objects = [obj for obj in cluster.objects if obj not in failed]
        pods = cluster.pods(job, None, age=5)
        assert cluster.causes(job) == both("gang-timed-out")
        for pod in pods:  # The gate has let them in, as a new application.
            pod["metadata"]["annotations"][labels.ADMITTED] = "{}"
        assert cluster.causes(job) == both("too-early")

    @pytest.mark.parametrize(("nodes", "cause"), [(5, "never-fits"), (2, "misconfigured")])
    def test_rejected_job_gives_the_reason_and_not_just_its_end(self, cluster, nodes, cause):
        job = cluster.submit(pytorch_job(nodes), "vision")
        job["status"] = {"conditions": [{"type": "Failed", "status": "True"}]}
        for pod in cluster.pods(job, None):
            pod["status"] = {"phase": "Failed", "reason": "ApplicationRejected"}
        assert cluster.causes(job) == both(cause)

    @pytest.mark.parametrize(("answers", "cause"), [(False, "guard-down"), (True, "pods-refused")])
    def test_pods_wait_for_the_guard(self, cluster, answers, cause):
        cluster.guard_answers = answers
        job = cluster.submit(pytorch_job(2))
        said = f'pods "{name_of(job)}" is forbidden: denied request: The guard did not answer, so'
        cluster.event(job, "FailedCreatePod", said)
        assert cluster.causes(job) == both(cause)
