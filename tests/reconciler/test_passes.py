"""The reconciler's choices at the edges, on a cluster in memory."""

import time
from argparse import Namespace

import pytest
from pulumi_batchml.agent.reconciler.deadlines import Deadlines
from pulumi_batchml.integrations.schedulers.volcano.queue_holds import keep_turns

from pulumi_batchml.agent.reconciler.lock import Lock
from pulumi_batchml.agent.reconciler.nodes import Nodes
from pulumi_batchml.agent.reconciler.reserved import ReservedWaits
from pulumi_batchml.agent.reconciler.stalls import Stalls
from pulumi_batchml.agent.reconciler.view import View
from pulumi_batchml.agent.scheduler_parts import agent_of
from pulumi_batchml.core.kube.objects import dig, manifest, merge_patch, name_of
from pulumi_batchml.core.model import labels

GPU, OURS = "nvidia.com/gpu", {labels.POOL: "h100"}
DEADLINE = {labels.START_DEADLINE: "10m", labels.RETRY_AFTER: "1h"}


class Cluster:
    """Answers as the client does."""

    def __init__(self, notes=None):
        self.objects, self.writes = {}, []
        self.pool = self.add("nodepools", "h100", labels=OURS, annotations=notes)

    def add(self, plural, name, **fields):
        self.objects[plural, name] = obj = manifest("v1", plural, name, **fields)
        return obj

    def node(self, name, *conditions, notes=None, **spec):
        states = [{"type": one, "status": "True"} for one in ("Initialized", *conditions)]
        self.add("nodeclaims", name, labels=OURS, status={"nodeName": name, "conditions": states})
        self.add("nodes", name, labels=OURS, annotations=notes, spec=spec)

    def pod(self, name, gang, node=None, status=None, **spec):
        spec = {"schedulerName": "volcano", "nodeSelector": OURS, "nodeName": node, **spec}
        notes = {"scheduling.k8s.io/group-name": gang}
        return self.add(
            "pods", name, namespace="a", annotations=notes, spec=spec, status=status or {}
        )

    def group(self, name, gpus, made, phase="Pending", priority=None):
        size = {GPU: gpus, f"requests.{GPU}": gpus, "pods": 1}
        spec = {"queue": "q", "minResources": size, "priorityClassName": priority}
        group = self.add("podgroups", name, namespace="a", spec=spec, status={"phase": phase})
        group["metadata"] |= {"uid": name, "creationTimestamp": f"1970-01-01T00:00:{made:02}Z"}

    def names(self, plural, holds=bool):
        return {name for (kind, name), obj in self.objects.items() if kind == plural and holds(obj)}

    def cordoned(self):
        return self.names("nodes", lambda node: dig(node, "spec", "unschedulable"))

    def view(self):
        return View(self, agent_of("volcano"))

    def list(self, path, labelSelector=None, fieldSelector=""):  # noqa: N803
        key, _, value = fieldSelector.partition(",")[0].partition("=")
        return [
            obj
            for (plural, _), obj in self.objects.items()
            if path.endswith(f"/{plural}")
            and (not labelSelector or dig(obj, "metadata", "labels", labelSelector))
            and (not key or dig(obj, *key.split(".")) == value)
        ]

    def get(self, path):
        return self.objects.get(_key(path))

    def create(self, path, obj, why):
        self.objects[_key(f"{path}/{name_of(obj)}")] = obj

    def patch(self, path, patch, why):
        self.writes.append(_key(path))
        self.objects[_key(path)] = merge_patch(self.get(path), patch)

    def delete(self, path, why):
        del self.objects[_key(path)]


def _key(path):
    return tuple(path.removesuffix("/status").split("/")[-2:])


def release(cluster, passes, nodes=None):
    nodes = nodes or Nodes()
    for _ in range(passes):
        nodes.release(cluster, cluster.view(), ())
    return nodes


def test_only_an_old_node_that_is_free_and_nobody_elses_business_is_released():
    cluster = Cluster()
    for name in ("free", "busy", "with-a-stranger"):
        cluster.node(name, "Drifted")
    cluster.node("new")
    cluster.node("pinned", "Drifted", notes={labels.DO_NOT_DISRUPT: "true"})
    cluster.node("cordoned-by-hand", "Drifted", unschedulable=True)
    cluster.pod("rank", "gang", "busy")
    cluster.pod("stranger", "none", "with-a-stranger", schedulerName="default-scheduler")
    cluster.pod("daemon", "none", "free", schedulerName="default-scheduler")["metadata"] |= {
        "ownerReferences": [{"kind": "DaemonSet"}]
    }
    before = cluster.names("nodeclaims")
    release(cluster, 1)
    assert cluster.names("nodeclaims") == before
    assert cluster.cordoned() == before - {"new", "pinned"}
    release(cluster, 3)
    assert before - cluster.names("nodeclaims") == {"free"}


@pytest.mark.parametrize("gates", [None, [{"name": "quota"}]])
@pytest.mark.parametrize("lost", [["second"], ["first", "second"]])
@pytest.mark.parametrize("owner", ["same", "another"])
def test_a_gang_that_restarts_gets_its_old_nodes_back(lost, gates, owner):
    def pod(name, uid, **fields):
        owners = [{"kind": "Job", "name": "train", "uid": uid}]
        cluster.pod(name, uid, **fields)["metadata"]["ownerReferences"] = owners

    cluster = Cluster()
    for name in ("first", "second"):
        cluster.node(name, "Drifted")
        pod(name, "same", node=name)
    nodes = release(cluster, 2)
    for name in lost:
        del cluster.objects["pods", name]
    release(cluster, 2, nodes)
    for name in lost:
        pod(name, owner, schedulingGates=gates)
    release(cluster, 5, nodes)
    if owner == "same":
        assert (cluster.cordoned(), len(cluster.names("nodeclaims"))) == (set(), 2)
    else:
        assert cluster.names("nodeclaims").isdisjoint(lost)


def test_a_node_that_never_goes_does_not_keep_the_others_cordoned():
    cluster = Cluster()
    for name in ("old", "stuck"):
        cluster.node(name, "Drifted")
    cluster.objects["nodeclaims", "stuck"]["metadata"]["deletionTimestamp"] = "now"
    cluster.pod("lasting", "one", "old")
    cluster.pod("waiting", "another")
    nodes = release(cluster, 20)
    assert cluster.cordoned() == {"old"}
    release(cluster, 50, nodes)
    assert cluster.cordoned() == set()


@pytest.mark.parametrize("gates", [None, [{"name": "quota"}]])
def test_a_half_used_old_node_is_opened_to_a_pod_that_gets_no_other(gates):
    cluster = Cluster()
    cluster.node("old", "Drifted")
    cluster.pod("lasting", "one", "old")
    cluster.pod("waiting", "another", schedulingGates=gates)
    nodes = release(cluster, 3)
    assert cluster.cordoned() == {"old"}
    release(cluster, 6, nodes)
    assert cluster.cordoned() == ({"old"} if gates else set())


def test_a_deadline_runs_from_the_first_idle_node_and_its_pause_outlasts_a_restart():
    cluster, deadlines = Cluster(DEADLINE), Deadlines()
    cluster.pod("rank", "gang")

    def enforce(now):
        return deadlines.enforce(cluster, cluster.view(), now)

    assert (enforce(0), enforce(5000)) == (set(), set())
    cluster.node("first")
    assert (enforce(6000), enforce(6599), enforce(6600)) == (set(), set(), {"h100"})
    deadlines = Deadlines()
    assert (enforce(10_000), enforce(10_300), enforce(10_310)) == ({"h100"}, set(), set())
    assert cluster.view().pods[0].nominated == ""


@pytest.mark.parametrize("case", ["it runs in part", "it waits for quota", "another wants them"])
def test_no_node_is_released_that_a_gang_can_use(case):
    cluster, deadlines = Cluster(DEADLINE), Deadlines()
    cluster.node("idle")
    cluster.pod("rank", "gang", schedulingGates=[{"name": "q"}] if "quota" in case else None)
    if "part" in case:
        cluster.pod("running", "gang", "elsewhere")
    deadlines.enforce(cluster, cluster.view(), 0)
    if "another" in case:
        cluster.pod("newcomer", "another")
    assert deadlines.enforce(cluster, cluster.view(), 700) == set()


def test_few_pods_are_written_while_the_guard_stays_down():
    cluster, stalls = Cluster(), Stalls()
    for number in range(20):
        cluster.pod(f"rank-{number}", "gang", status={"conditions": [{"reason": "Schedulable"}]})
    for _ in range(4):
        stalls.wake(cluster, cluster.view())
    assert len(cluster.writes) == 4 * 3
    for _, name in set(cluster.writes):  # The guard is back.
        cluster.pod(name, "gang")
    cluster.writes.clear()
    stalls.wake(cluster, cluster.view())
    assert len(cluster.writes) == 17


def held_for(cluster, allocated, now=100):
    status = {"allocated": {GPU: allocated, "pods": "1"}}
    cluster.add("queues", "q", labels=OURS, spec={"capability": {GPU: "32"}}, status=status)
    keep_turns(cluster, cluster.view(), now)
    return {
        name.removeprefix("batchml-hold-") for name in cluster.names("podgroups") if "hold" in name
    }


def test_a_queue_is_held_for_the_next_gang_that_could_ever_fit_until_it_does():
    cluster = Cluster({labels.OVERTAKE_FOR: "1m"})
    cluster.group("too-large", 40, made=0)
    cluster.group("whole", 32, made=1)
    cluster.group("small", 8, made=2)
    assert held_for(cluster, "8", now=60) == set()
    assert held_for(cluster, "8") == {"whole"}
    assert held_for(cluster, "0") == set()
    cluster.group("starting", 8, made=3, phase="Inqueue")
    assert held_for(cluster, "0") == {"whole"}
    del cluster.objects["nodepools", "h100"]["metadata"]["annotations"]
    assert held_for(cluster, "0") == set()


@pytest.mark.parametrize("case", ["urgent", "restarting"])
def test_a_hold_yields_to_a_higher_priority_and_to_a_gang_that_has_lost_a_pod(case):
    cluster = Cluster({labels.OVERTAKE_FOR: "1m"})
    cluster.add("priorityclasses", "urgent", value=1000)
    cluster.group("whole", 32, made=1)
    assert held_for(cluster, "8") == {"whole"}
    cluster.group(case, 16, made=50, priority=case)
    if case == "restarting":
        cluster.pod("rank", case, "node")
    assert held_for(cluster, "8") == set()


@pytest.mark.parametrize(
    ("listings", "is_deleted", "ends"),
    [([1, 1], True, False), ([1, 0], False, False), ([1, 0], True, True), ([0, 0], True, False)],
)
def test_gangs_are_ended_only_on_a_deleted_pool_that_the_lock_has_let_go(
    listings, is_deleted, ends
):
    cluster, lock = Cluster(), Lock()
    cluster.node("busy")
    for obj in (cluster.objects["nodeclaims", "busy"], *[cluster.pool] * is_deleted):
        obj["metadata"]["deletionTimestamp"] = "now"
    for lines in listings:
        cluster.add(
            "configmaps", labels.LOCK, annotations={labels.PARTS: "pool h100||h100|" * lines}
        )
        lock.serve(cluster, cluster.view())
    assert (("nodeclaims", "busy") in cluster.writes) == ends


@pytest.mark.parametrize("bought_as", [["reserved", "on-demand"], ["reserved"]], ids="+".join)
def test_pods_are_hidden_from_karpenter_while_it_would_be_refused_their_nodes(bought_as):
    cluster, waits = Cluster(), ReservedWaits()
    allowed = {"key": labels.CAPACITY_TYPE, "operator": "In", "values": bought_as}
    cluster.pool["spec"] = {"template": {"spec": {"requirements": [allowed]}}}
    cluster.node("old", "Drifted")
    cluster.objects["nodeclaims", "old"]["metadata"]["labels"][labels.CAPACITY_TYPE] = "reserved"
    cluster.pod("waiting", "next")
    cluster.pod("gated", "later", schedulingGates=[{"name": "gate"}])
    cluster.pod("paused", "late", status={"nominatedNodeName": f"{labels.RETRY_AT}1"})

    def hidden_after_a_pass():
        waits.keep(cluster, cluster.view(), time.time())
        return cluster.names("pods", lambda pod: labels.AWAITS_RESERVED in pod["status"].values())

    release(cluster, 1)  # It is cordoned.
    assert hidden_after_a_pass() == set()
    assert hidden_after_a_pass() == ({"waiting"} if "on-demand" in bought_as else set())
    del cluster.objects["nodeclaims", "old"]
    assert hidden_after_a_pass() == set()
    assert cluster.objects["pods", "paused"]["status"]["nominatedNodeName"]


@pytest.mark.parametrize(
    ("flag", "left"),
    [(True, {"running", "theirs"}), (False, {"running", "theirs", "done", "lost"})],
)
def test_the_group_of_a_train_job_ends_with_it(flag, left):
    cluster = Cluster()
    states = {"running": "Created", "done": "Complete", "lost": "Failed", "theirs": "Complete"}
    for name, state in states.items():
        spec = {"runtimeRef": {"name": "own" if name == "theirs" else "batchml-torch"}}
        status = {"conditions": [{"type": state, "status": "True"}]}
        cluster.add("trainjobs", name, spec=spec, status=status)["metadata"]["uid"] = name
        cluster.group(name, 1, 0, "Running")
        cluster.objects["podgroups", name]["metadata"]["ownerReferences"] = [{"uid": name}]
    for work in agent_of("volcano").passes(Namespace(train_jobs=flag)):
        work(cluster, cluster.view(), 0)
    assert cluster.names("podgroups") == left
