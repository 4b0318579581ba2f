"""The reconciler's choices at the edges, on a cluster in memory."""

import time

import pytest

from pulumi_batchml.agent.reconciler.lock import Lock
from pulumi_batchml.agent.reconciler.nodes import Nodes
from pulumi_batchml.agent.reconciler.reserved import ReservedWaits
from pulumi_batchml.agent.reconciler.stalls import Stalls, clear_retry_times
from pulumi_batchml.agent.reconciler.view import View, read_pod
from pulumi_batchml.agent.scheduler_parts import agent_of
from pulumi_batchml.core.kube.objects import dig, manifest, merge_patch, name_of
from pulumi_batchml.core.model import labels

OURS = {labels.POOL: "h100"}
INTERVAL = 10


class Cluster:
    """Answers as the client does."""

    def __init__(self, notes=None):
        self.objects, self.writes, self.jobs, self.now = {}, [], [], 0
        self.pool = self.add("nodepools", "h100", labels=OURS, annotations=notes)

    def add(self, plural, name, **fields):
        self.objects[plural, name] = obj = manifest("v1", plural, name, **fields)
        obj["metadata"] |= {"uid": name, "creationTimestamp": "2026-01-01T00:00:00Z"}
        return obj

    def node(self, name, *conditions, notes=None, **spec):
        states = [{"type": one, "status": "True"} for one in ("Initialized", *conditions)]
        self.add("nodeclaims", name, labels=OURS, status={"nodeName": name, "conditions": states})
        self.add("nodes", name, labels=OURS, annotations=notes, spec=spec)

    def pod(self, name, gang, node=None, status=None, **spec):
        spec = {"schedulerName": "volcano", "nodeSelector": OURS, "nodeName": node, **spec}
        spec.setdefault("containers", [])
        notes = {"scheduling.k8s.io/group-name": gang}
        return self.add(
            "pods", name, namespace="a", annotations=notes, spec=spec, status=status or {}
        )

    def names(self, plural, holds=bool):
        return {name for (kind, name), obj in self.objects.items() if kind == plural and holds(obj)}

    def cordoned(self):
        return self.names("nodes", lambda node: dig(node, "spec", "unschedulable"))

    def view(self):
        pods = filter(None, (read_pod(pod, agent_of("volcano")) for pod in self.list("/pods")))
        pools, nodes = (
            {name_of(o): o for o in self.list(path)} for path in ("/nodepools", "/nodes")
        )
        return View(pools, self.list("/nodeclaims"), nodes, list(pods), self.jobs)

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

    def patch(self, path, patch, why):
        self.writes.append(_key(path))
        self.objects[_key(path)] = merge_patch(self.get(path), patch)

    def delete(self, path, why):
        del self.objects[_key(path)]


def _key(path):
    return tuple(path.removesuffix("/status").split("/")[-2:])


def release(cluster, passes, nodes=None):
    nodes = nodes or Nodes(INTERVAL)
    for _ in range(passes):
        cluster.now += INTERVAL
        nodes.release(cluster, cluster.view(), cluster.now)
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
def test_a_gang_that_restarts_gets_its_old_nodes_back_unless_it_stays_at_the_gate(
    lost, gates, owner
):
    def pod(name, uid, **fields):
        owners = [{"apiVersion": "batch/v1", "kind": "Job", "name": "train", "uid": uid}]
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
    if owner == "same" and not gates:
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


@pytest.mark.parametrize(
    ("listings", "is_deleted", "ends"),
    [([1, 1], True, False), ([1, 0], False, False), ([1, 0], True, True), ([0, 0], True, False)],
)
@pytest.mark.parametrize("node_pool", ["h100", "h100.us-west-2b"])
def test_gangs_are_ended_only_on_a_deleted_pool_that_the_lock_has_let_go(
    listings, is_deleted, ends, node_pool
):
    cluster, lock = Cluster(), Lock()
    cluster.pool["metadata"]["name"] = node_pool  # That of its first zone may have gone already.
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


def test_a_pod_that_the_first_release_hid_after_a_missed_deadline_asks_for_a_node_again():
    cluster = Cluster()
    cluster.pod("paused", "late", status={"nominatedNodeName": f"{labels.RETRY_AT}4000000000"})
    cluster.pod("nominated", "next", status={"nominatedNodeName": "a-node"})
    clear_retry_times(cluster, cluster.view())
    assert [pod.nominated for pod in cluster.view().pods] == ["", "a-node"]
