import pytest

from pulumi_batchml.commands.prepare.preflight import checked_plan
from pulumi_batchml.core.kube.objects import reference
from pulumi_batchml.core.model import labels
from pulumi_batchml.plan.render.platform import describe_teams
from pulumi_batchml.rehearsal.sandbox_spec import twin_of
from pulumi_batchml.spec.stack_file import load_stack
from tests.support.builders import config, write_stack
from tests.support.stacks import STACKS

NO_DOWNLOAD = {"operators": []}


@pytest.fixture
def twin(tmp_path):
    def of(patch):
        path = write_stack(tmp_path / "Pulumi.real.yaml", config(NO_DOWNLOAD | patch))
        return twin_of(load_stack(path), "1.34")

    return of


def notes(made):
    return {note.subject: note.text for note in made.notes}


@pytest.mark.parametrize("path", sorted(STACKS.glob("Pulumi.*.yaml")), ids=lambda path: path.stem)
def test_twin_of_each_stack_shows_teams_the_same_pools_and_queues(path):
    real = load_stack(path)
    made = twin_of(real, "1.34").stack
    assert (made.spec.cluster.mode, made.folder) == ("sandbox", real.folder)
    assert describe_teams(made.spec, made.spec.teams) == describe_teams(real.spec, real.spec.teams)


def test_nothing_that_leads_to_the_real_cluster_comes_along(twin):
    cluster = {"context": "real-context", "fromStack": "acme/eks/real", "kubernetesVersion": "1.32"}
    made = twin({"cluster": cluster})
    assert "real" not in str(made.stack.config)
    assert checked_plan(made.stack.spec, made.stack.folder).plan.aws_resources() == []
    assert notes(made)["cluster.kubernetesVersion"] == "the sandbox runs 1.34, not 1.32"
    assert "acme/eks/real" in notes(made)["cluster.fromStack"]


def test_existing_controllers_are_installed_and_said_to_be(twin):
    made = twin(
        {
            "scheduler": {"name": "volcano", "mode": "existing"},
            "operators": [{"name": "ray", "mode": "existing"}],
            "karpenter": {"version": "1.8.0"},
        }
    )
    spec = made.stack.spec
    charts = checked_plan(spec, made.stack.folder).plan.charts()
    assert {chart.release for chart in charts} == {"volcano", "kuberay-operator"}
    assert not spec.scheduler.lifts_gates  # As on the real cluster, where the guard sets none.
    assert {"scheduler", "operators", "karpenter.version"} <= notes(made).keys()


def test_overrides_apply_or_are_noted(twin):
    zone = {"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["us-west-2d"]}
    kind = {"key": "node.kubernetes.io/instance-type", "operator": "In", "values": ["m6i.4xlarge"]}
    bought = {"key": labels.CAPACITY_TYPE, "operator": "In", "values": ["on-demand"]}
    overrides = {
        "NodePool/cpu": {"spec": {"template": {"spec": {"requirements": [zone, kind, bought]}}}},
        "Release/volcano": {"basic": {"scheduler_image_name": "ours"}, "custom": {"x": 1}},
        "Release/nvidia-device-plugin": {"x": 1},
        "EC2NodeClass/h100": {"spec": {"tags": {"a": "b"}}},
        "Aws/efa-h100-group": {"tags": {"a": "b"}},
    }
    made = twin({"overrides": overrides})
    noted = {key.removeprefix("overrides.") for key in notes(made) if key.startswith("overrides.")}
    assert noted == overrides.keys() - {"NodePool/cpu"}

    plan = checked_plan(made.stack.spec, made.stack.folder).plan
    (volcano,) = plan.charts()
    assert (volcano.values["basic"], volcano.values["custom"]["x"]) == ({}, 1)
    (machines,) = (obj for obj in plan.objects() if reference(obj) == "KWOKNodeClass/cpu")
    assert "us-west-2d" in machines["metadata"]["annotations"][labels.SANDBOX_MACHINES]


@pytest.mark.parametrize(
    ("patch", "seconds"),
    [
        ({}, "3s"),
        ({"pools": {"h100": {"reclaimAfter": "1s"}}}, "1s"),
        ({"guard": {"reconciler": False}}, "5m"),
    ],
)
def test_borrowers_get_short_notice(tmp_path, patch, seconds):
    path = write_stack(tmp_path / "Pulumi.real.yaml", config(NO_DOWNLOAD | patch))
    made = twin_of(load_stack(path), "1.34", {"h100"})
    assert [pool.reclaim_after for pool in made.stack.spec.pools.values()] == [seconds, "5m"]
    assert ("pools.h100.reclaimAfter" in notes(made)) == (not patch)


def test_a_failed_pull_is_not_waited_out_for_an_hour(tmp_path):
    path = write_stack(tmp_path / "Pulumi.real.yaml", config(NO_DOWNLOAD))
    made = twin_of(load_stack(path), "1.34", stuck_pools={"h100"})
    assert [pool.ready_deadline for pool in made.stack.spec.pools.values()] == ["15s", "1h"]
    assert "pools.h100.readyDeadline" in notes(made)
