"""Edges that a running reconciler reaches only by chance."""

from argparse import Namespace

import pytest

from pulumi_batchml.agent.gate.model import Admission, Budget, Gang, Note, Pod, Pool, State
from pulumi_batchml.agent.gate.reading import shape_of
from pulumi_batchml.agent.reconciler.client import Client, RefusedError
from pulumi_batchml.agent.reconciler.cluster import Cluster
from pulumi_batchml.agent.reconciler.deciding import decide_safely
from pulumi_batchml.agent.reconciler.main import Replica
from pulumi_batchml.agent.reconciler.notes import Notes
from pulumi_batchml.agent.scheduler_parts import agent_of
from pulumi_batchml.core.model import labels
from pulumi_batchml.sandbox.waiting import becomes_true
from tools.mock_api import MockApi


@pytest.fixture
def api(tmp_path, monkeypatch):
    api = MockApi(tmp_path)
    (tmp_path / "token").write_text("test")
    (tmp_path / "ca.crt").write_text(api.certificate)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(api.server_port))
    yield api
    api.close()


def test_a_deposed_leader_can_store_no_notes(api, tmp_path):
    client, noted = Client(tmp_path), {("a", "q/job"): Note(needs_since=5)}
    deposed = Notes(client, "first")
    deposed.store(noted)
    assert Notes(client, "second").current == noted
    with pytest.raises(RefusedError, match="it has changed"):
        deposed.store({})


def test_a_leader_that_cannot_watch_leaves_the_lead_to_the_standby(api, tmp_path, monkeypatch):
    def replica(name):
        flags = {"job_kinds": [], "gate": False, "lock": False, "interval": 3600}
        options = Namespace(name=name, account=tmp_path, lease_seconds=3, **flags)
        return Replica(agent_of("volcano"), options)

    def comes_to_lead(leader, other):
        for one in (leader, other):
            one._turn()
        return becomes_true(leader._lease.is_held, 10, every=0.01) and not other._lease.is_held()

    first, second = replica("first"), replica("second")
    monkeypatch.setattr(Replica, "_leads", lambda _: False)  # It has no cluster to do chores on.
    try:
        for leader, other in ((first, second), (second, first), (first, second)):
            is_fresh = property(lambda cluster, leader=leader: cluster is leader._cluster)
            monkeypatch.setattr(Cluster, "is_fresh", is_fresh)
            assert comes_to_lead(leader, other)
    finally:
        first._lease.release()
        second._lease.release()


def test_the_notes_of_thousands_of_gangs_fit_their_config_map(api, tmp_path):
    kept = Note(kept=Admission("q/job", "run", 1, (), "x" * 100), lost_at=2)
    many = {("team", f"queue/{number}"): kept for number in range(8000)}
    for noted in (many, {("a", "q/job"): kept}):
        Notes(Client(tmp_path), "first").store(noted)
        assert len(str(api.all("configmaps"))) < 2**20
        assert Notes(Client(tmp_path), "second").current == noted


def test_a_list_of_several_pages_is_read_whole(api, tmp_path):
    for number in range(600):
        api.put({"apiVersion": "v1", "kind": "Node", "metadata": {"name": str(number)}})
    assert len(list(Client(tmp_path).list("/api/v1/nodes"))) == 600
    assert len(api.requests) == 3


def test_a_gang_on_which_the_decision_raises_stops_only_its_own_pool(capsys):
    def gang(pool, name, priority):
        pod = Pod("a", name, name, shape_of(pool, {"cpu": 1000}), gates=(labels.QUOTA_GATE,))
        return Gang(("a", f"{pool}/{name}"), "a", pool, name, 0, priority, wanted=(pod,))

    gangs = [gang("ill", "bad", "no number"), gang("ill", "beside", 0), gang("well", "good", 0)]
    pools = dict.fromkeys(("ill", "well"), Pool({"cpu": 1000}, 2))
    budgets = {name: Budget(name, "a", {name: 2}) for name in pools}
    notes = {gangs[1].key: Note(needs_since=1)}
    decision = decide_safely(State(pools, budgets, {one.key: one for one in gangs}, {}, notes), 2)
    assert [admit.gang.title for admit in decision.admits] == ["good"]
    assert decision.notes == notes
    assert "deciding for ill: Traceback" in capsys.readouterr().err
