"""YuniKorn's agent, with the real gate, on the pods that prepared jobs would have."""

import copy
import functools
import json
import uuid
from datetime import UTC, datetime

import pytest

from pulumi_batchml.agent.gate.decision import decide
from pulumi_batchml.agent.gate.index import GangIndex
from pulumi_batchml.agent.gate.model import State
from pulumi_batchml.agent.gate.reading import read_home, read_pod, read_pool
from pulumi_batchml.agent.reconciler.lifts import lifting_patch
from pulumi_batchml.core.jobs.kinds import kind_of
from pulumi_batchml.core.kube.objects import annotation, label, manifest, merge_patch, name_of
from pulumi_batchml.core.kube.placement import ZONE, node_terms
from pulumi_batchml.core.model import labels
from pulumi_batchml.integrations.schedulers.yunikorn.keys import (
    YUNIKORN_APP_ID,
    YUNIKORN_PARAMETERS,
    YUNIKORN_PLACEHOLDER,
    YUNIKORN_QUEUE,
    YUNIKORN_TASK_GROUP,
    YUNIKORN_TASK_GROUPS,
)
from pulumi_batchml.integrations.schedulers.yunikorn.placeholders import (
    placeholders_in,
    with_longer_timeout,
)
from pulumi_batchml.integrations.schedulers.yunikorn.reconciler import YuniKornAgent
from pulumi_batchml.plan.render.platform import describe_team
from tests.support.builders import data_job, prepared, pytorch_job, spec_on, task_groups

PLATFORM = spec_on("yunikorn")
GATE = [{"name": labels.QUOTA_GATE}]
START = 1_700_000_000


@functools.cache
def settings():
    objects = describe_team(PLATFORM, "research").objects
    (home,) = (read_home(obj) for obj in objects if obj["kind"] == "Namespace")
    return home, {name_of(obj): read_pool(obj) for obj in objects if obj["kind"] == "NodePool"}


def pods_of(plain, *roles, owner=None):
    """Of those roles, or of all."""
    job, owner = prepared(plain, PLATFORM), owner or str(uuid.uuid4())
    return [
        new_pod(role.template["metadata"], role.template["spec"], owner)
        for role in kind_of(job).read(job).roles
        for _ in range(role.replicas if role.name in roles or not roles else 0)
    ]


def new_pod(metadata, spec, owner):
    uid = str(uuid.uuid4())
    pod = manifest("v1", "Pod", uid, namespace="research", spec=spec | {"schedulingGates": GATE})
    pod["metadata"] |= {
        **{key: metadata.get(key) or {} for key in ("labels", "annotations")},
        "uid": uid,
        "creationTimestamp": datetime.fromtimestamp(START, UTC).isoformat(),
        "ownerReferences": [{"apiVersion": "v1", "kind": "Any", "name": "a", "uid": owner}],
    }
    return copy.deepcopy(pod)


def marked(pod, key, value, section="annotations"):
    return merge_patch(pod, {"metadata": {section: {key: value}}})


class Cluster:
    def __init__(self, pods, **options):
        self.agent = YuniKornAgent("yunikorn", **options)
        self.index, self.pods = GangIndex(self.agent, ()), {}
        self.notes, self.now = {}, START
        self.index.put_settings({"research": settings()[0]}, {})
        self.put(*pods)

    def put(self, *pods):
        for pod in pods:
            self.pods[name_of(pod)] = pod
            self.index.put_pod(name_of(pod), read_pod(pod, self.agent))

    def remove(self, *pods):
        for pod in pods:
            self.index.put_pod(name_of(self.pods.pop(name_of(pod))), None)

    def decide(self, after=0):
        self.now += after
        home, pools = settings()
        gangs = self.index.gangs(self.notes, self.now)
        decision = decide(State(pools, home.budgets, gangs, notes=self.notes), self.now)
        self.notes = decision.notes
        return decision

    def lift(self, **terms):
        """The pods that are let in, as they are then."""
        lifted = []
        for admit in self.decide().admits:
            admit = admit._replace(admission=admit.admission._replace(**terms))
            for pod in admit.pods:
                patch = lifting_patch(pod, admit, self.agent)
                lifted.append(merge_patch(self.pods[pod.name], patch))
        self.put(*lifted)
        return lifted

    def run(self, pods):
        for pod in pods:
            bound = {"spec": {"nodeName": name_of(pod)}, "status": {"phase": "Running"}}
            self.put(marked(merge_patch(pod, bound), YUNIKORN_TASK_GROUPS, None))

    def reserve(self, first):
        """Makes the placeholders, as YuniKorn does."""
        made = []
        for name, group in task_groups(first).items():
            notes = {YUNIKORN_PLACEHOLDER: "true", YUNIKORN_TASK_GROUP: name}
            spec = first["spec"] | {
                "nodeSelector": group["nodeSelector"],
                "containers": [{"resources": {"requests": group["minResource"]}}],
            }
            for _ in range(group["minMember"]):
                pod = new_pod({"annotations": notes}, spec, name_of(first))
                made.append(merge_patch(pod, {"spec": {"schedulingGates": None}}))
        self.put(*made)
        return made


def applications(pods):
    return {label(pod, YUNIKORN_APP_ID) for pod in pods}


def test_a_gang_goes_in_only_whole_and_jobs_of_one_name_apart():
    first, second = pods_of(pytorch_job(4)), pods_of(pytorch_job(4))
    cluster = Cluster([*first[:3], *second[1:]])
    assert cluster.lift() == []
    cluster.put(first[3], second[0])
    lifted = cluster.lift()
    assert (len(lifted), len(applications(lifted))) == (8, 2)


def test_a_replacement_joins_its_run_and_a_new_run_is_a_new_application():
    cluster = Cluster(pods_of(pytorch_job(3), owner="job"))
    cluster.run(first := cluster.lift())
    cluster.remove(first[2])
    cluster.put(pods_of(pytorch_job(3), owner="job")[2])
    (joiner,) = cluster.lift()
    assert len(applications([*first, joiner])) == 1
    assert annotation(joiner, YUNIKORN_TASK_GROUPS) is None

    cluster.remove(*list(cluster.pods.values()))
    cluster.put(*pods_of(pytorch_job(3), owner="job"))
    second = cluster.lift()
    assert len(applications([*first, *second])) == 2
    assert [len(task_groups(pod)) for pod in second] == [2] * 3


def test_a_gang_from_before_the_gate_keeps_its_id_and_its_quota():
    def old(pod):
        pod = marked(marked(pod, labels.RUN, "named"), YUNIKORN_APP_ID, "train-1f", "labels")
        return merge_patch(pod, {"spec": {"schedulingGates": None}})

    cluster = Cluster([])
    cluster.run(running := [old(pod) for pod in pods_of(pytorch_job(12), owner="job")])
    cluster.decide()
    cluster.remove(running[5])
    cluster.put(*pods_of(pytorch_job(1)))
    assert cluster.lift() == []
    cluster.put(pods_of(pytorch_job(12), owner="job")[5])
    assert applications(cluster.lift()) == {"train-1f"}


def test_nobody_chooses_an_application():
    (pod,) = pods_of(pytorch_job(1))
    chosen = marked(marked(pod, labels.RUN, None), YUNIKORN_APP_ID, "vision-1", "labels")
    (own,) = applications(Cluster([chosen]).lift())
    assert own.startswith("research-")


@pytest.mark.parametrize(
    ("named", "has_old_leaves", "leaf"),
    [
        ("", False, "jobs"),
        (".upto-2", False, "jobs"),
        (".pods", False, "jobs"),
        ("", True, "largest"),
        (".upto-2", True, "largest"),
        (".pods", True, "pods"),
    ],
)
def test_the_gate_picks_the_leaf(named, has_old_leaves, leaf):
    (pod,) = pods_of(pytorch_job(1))
    pod = marked(pod, YUNIKORN_QUEUE, f"root.research-h100{named}", "labels")
    (lifted,) = Cluster([pod], has_old_leaves=has_old_leaves).lift()
    assert label(lifted, YUNIKORN_QUEUE) == f"root.research-h100.{leaf}"


def test_placeholders_go_to_the_gangs_zone_and_the_wait_is_not_timed():
    pod, _ = Cluster(pods_of(pytorch_job(2))).lift(zone="b")
    selectors = [group["nodeSelector"] for group in task_groups(pod).values()]
    assert selectors == [pod["spec"]["nodeSelector"]] * 2 == [{labels.POOL: "h100", ZONE: "b"}] * 2
    age = datetime.now(UTC).timestamp() - START
    style, timeout = annotation(pod, YUNIKORN_PARAMETERS).rsplit("=", 1)
    assert style.startswith("gangSchedulingStyle=Hard ")
    assert int(timeout) == pytest.approx(7 * 86_400 + age, abs=60)


def test_placeholders_keep_off_the_blocks_that_their_gang_avoids():
    plain, _ = Cluster(pods_of(pytorch_job(2))).lift()
    pod, _ = Cluster(pods_of(pytorch_job(2))).lift(avoids=("cr-0a",))
    away = {"key": labels.RESERVATION_ID, "operator": "NotIn", "values": ["cr-0a"]}
    for name, group in task_groups(pod).items():
        assert [term[-1] for term in node_terms(group)] == [away]
        del group["affinity"]["nodeAffinity"]
        assert group["affinity"] == task_groups(plain)[name].get("affinity", {})


@pytest.mark.parametrize("stated", [None, "placeholderTimeoutInSeconds=-5", "a=b=c  d"])
def test_a_timeout_that_yunikorn_would_not_read_is_its_default(stated):
    assert "placeholderTimeoutInSeconds=910" in with_longer_timeout(stated, 10).split()


def test_a_driver_goes_in_alone_and_is_charged_for_its_executors():
    def spark(role):
        pods = pods_of(data_job("spark-gpu", executor={"instances": 24}), role)
        return [marked(pod, "spark-app-selector", "spark-1", "labels") for pod in pods]

    cluster = Cluster(spark("driver"))
    (driver,) = cluster.lift()
    cluster.reserve(driver)
    cluster.run([driver])
    cluster.put(*pods_of(pytorch_job(1)))
    assert (cluster.lift(), cluster.decide(after=600).admits) == ([], [])
    cluster.put(*spark("executor"))
    executors = cluster.lift()
    assert (len(executors), applications(executors)) == (24, applications([driver]))


def test_a_ray_job_does_not_wait_for_its_submitter():
    plain = data_job("rayjob")
    workers = plain["spec"]["rayClusterSpec"]["workerGroupSpecs"][0]["groupName"]
    (admit,) = Cluster(pods_of(plain, "headgroup", workers)).decide().admits
    assert (len(admit.pods), sum(count for _, count in admit.admission.needs)) == (5, 6)


def test_rays_clean_up_after_redis_reserves_no_second_gang():
    (head,) = pods_of(data_job("raycluster"), "headgroup")
    assert Cluster([head]).lift() == []
    (lifted,) = Cluster([marked(head, "ray.io/node-type", "redis-cleanup", "labels")]).lift()
    assert annotation(lifted, YUNIKORN_TASK_GROUPS) is None


@pytest.mark.parametrize("is_swapped", [False, True])
def test_a_gang_that_lost_a_placeholder_is_sent_back_but_not_one_that_is_starting(is_swapped):
    cluster = Cluster(pods_of(pytorch_job(3)))
    lifted = cluster.lift()
    placeholders = cluster.reserve(lifted[0])
    assert cluster.decide(after=600).evicts == []
    cluster.remove(placeholders[1])
    assert cluster.decide(after=1).evicts == []
    cluster.run(lifted[:is_swapped])
    assert [len(evict.pods) for evict in cluster.decide(after=31).evicts] == [3] * (not is_swapped)


def test_pods_that_one_by_one_join_a_run_that_has_timed_out_are_sent_back():
    cluster = Cluster(pods_of(pytorch_job(3), owner="job"))
    for failed, remade in zip(cluster.lift(), pods_of(pytorch_job(3), owner="job"), strict=True):
        cluster.remove(failed)
        cluster.put(remade)
        assert applications(cluster.lift()) == applications([failed])
    assert [len(evict.pods) for evict in cluster.decide(after=31).evicts] == [3]


def test_a_gang_that_waited_before_the_gate_is_not_taken_for_stalled():
    pods = [merge_patch(p, {"spec": {"schedulingGates": None}}) for p in pods_of(pytorch_job(3))]
    cluster = Cluster(pods)
    cluster.reserve(pods[0])
    assert cluster.decide().evicts == cluster.decide(after=600).evicts == []


def test_a_pod_that_calls_itself_a_placeholder_is_charged():
    cluster = Cluster(marked(pod, YUNIKORN_PLACEHOLDER, "true") for pod in pods_of(pytorch_job(12)))
    cluster.run(cluster.lift())
    assert cluster.decide().use["research-h100"].nodes == 12


GROUP = {"name": "a", "minMember": 2, "minResource": {"cpu": "1"}}


@pytest.mark.parametrize(
    "groups",
    [
        {"a": 1},
        [7],
        [GROUP, GROUP | {"minMember": 0}],
        [GROUP | {"minResource": None}],
        [GROUP | {"minResource": {"cpu": "much"}}],
        [GROUP | {"nodeSelector": 3}],
    ],
)
def test_task_groups_that_yunikorn_would_drop_are_none(groups):
    assert placeholders_in(json.dumps([{key.upper(): one for key, one in GROUP.items()}]))
    assert placeholders_in(json.dumps(groups)) == ()


def test_the_pods_of_a_gang_share_their_marks():
    agent, pods = YuniKornAgent("yunikorn"), json.loads(json.dumps(pods_of(pytorch_job(2))))
    assert agent.marks_of(pods[0]) is agent.marks_of(pods[1])
