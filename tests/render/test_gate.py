"""What the gate is told, read back as the reconciler reads it."""

from pathlib import Path

import pytest

from pulumi_batchml.agent.gate.model import Budget
from pulumi_batchml.agent.gate.reading import read_home, read_pool
from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.commands.prepare.preflight import checked_plan
from pulumi_batchml.core.kube.objects import reference
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.plan import Plan, sketched
from pulumi_batchml.core.schedulers.by_name import SCHEDULERS
from pulumi_batchml.errors import InputError
from pulumi_batchml.plan.aws.context import EksCluster
from pulumi_batchml.plan.render.lone_team import Neighbours, lone_team_part
from pulumi_batchml.plan.render.platform import describe_team, render_platform
from pulumi_batchml.spec.controllers import GuardSpec, SchedulerSpec
from pulumi_batchml.spec.team import GpuQuotaSpec, TeamSpec
from tests.support.builders import GPU, spec

OFF = {"guard": {"reconciler": False}}
BARE = {"operators": []}


def rendered(patch):
    objects = render_platform(spec(BARE | patch), {}).objects()
    return {reference(obj): sketched(obj) for obj in objects}


def quotas(**by_team):
    return {"teams": {team: {"quota": {"h100": quota}} for team, quota in by_team.items()}}


@pytest.mark.parametrize("mode", ["install", "existing"])
@pytest.mark.parametrize("scheduler", SCHEDULERS)
def test_the_keys_work_together_on_every_scheduler(scheduler, mode):
    timers = {"overtakeFor": "1h", "startDeadline": "20m", "reclaimAfter": "0s"}
    patch = {
        "scheduler": {"name": scheduler, "mode": mode},
        "pools": {"h100": timers | {"maxNodes": 17, "spareNodes": 1, "helpers": {"perNode": 2}}},
        "teams": {"vision": {"borrow": {"h100": 2}, "gangSlots": {"h100": [2, 2]}}},
    }
    made = {reference(one): one for one in checked_plan(spec(BARE | patch), Path()).plan.objects()}
    nodes, borrow = {"h100": 4, "h100-helpers": 8}, {"h100": 2, "h100-helpers": 4}
    assert read_home(made["Namespace/vision"]).budgets == {
        "vision-h100": Budget("h100", "vision", nodes, borrow, lends=True),
        "shared-cpu": Budget("cpu", None, {"cpu": 20}, lends=True),
    }
    pool = read_pool(made["NodePool/h100"])
    assert (pool.nodes, pool.overtake_for, pool.start_deadline) == (16, 3600, 1200)
    assert (pool.reclaim_after, read_pool(made["NodePool/cpu"]).reclaim_after) == (0, 300)
    assert read_pool(made["NodePool/h100-helpers"]).nodes == 34


@pytest.mark.parametrize(
    "patch",
    [
        {},
        {"gpuMetrics": True, "karpenter": {"featureGates": {"nodeOverlay": True}}},
        {"pools": {"cpu": {"instanceTypes": ["m6i.4xlarge", "r6id.4xlarge"], "disk": "50Gi"}}},
    ],
)
def test_a_nodes_room_is_what_the_fit_analysis_finds(patch):
    plan = checked_plan(spec(BARE | patch), Path()).plan
    pools = Snapshot.of(plan.objects(), plan.charts()).pools
    assert len(pools) == 3
    for pool in pools.values():
        assert read_pool(pool.entry.value).room == pool.most_room


def test_behind_the_gate_volcanos_queues_are_flat_and_as_wide_as_the_pool():
    made = rendered({"teams": {"vision": {"borrow": {"h100": 2}}}})
    queues = {key: obj["spec"] for key, obj in made.items() if key.startswith("Queue/")}
    assert queues.keys() == {"Queue/research-h100", "Queue/vision-h100", "Queue/shared-cpu"}
    own = queues["Queue/vision-h100"]
    assert own["capability"] == own["deserved"] == own["guarantee"]["resource"]
    assert (own["capability"][GPU], own.get("parent")) == ("128", None)


@pytest.mark.parametrize("scheduler", SCHEDULERS)
def test_no_queue_is_widened_before_the_gate_is_added_and_then_demanded(scheduler):
    parts = render_platform(spec(BARE | {"scheduler": scheduler}), {}).parts
    (guard,) = (part for part in parts if part.component == "GangGuard")
    assert {*map(reference, guard.stages[-1])} >= {"ValidatingAdmissionPolicy/batchml-team-gate"}
    for part in parts:
        own = Plan((part,)).objects()
        if any(
            o["kind"] == "Queue" or reference(o) == SCHEDULERS[scheduler].queue_file for o in own
        ):
            assert guard.key in part.after


def test_only_volcano_can_do_without_the_gate():
    assert read_home(rendered(OFF)["Namespace/vision"]).budgets == {}
    assert not describe_team(spec(OFF), "vision").has_gate
    assert describe_team(spec(OFF | {"scheduler": "yunikorn"}), "vision").has_gate
    assert f"Deployment/{labels.RECONCILER}" in rendered(OFF | {"scheduler": "yunikorn"})


def test_gpus_that_fill_nodes_are_those_nodes():
    assert (
        rendered(quotas(vision={"gpus": 32}) | OFF)["Queue/vision-h100"]
        == (rendered(OFF)["Queue/vision-h100"])
    )
    assert TeamSpec(quota={"a": 2, "b": GpuQuotaSpec(gpus=4)}).as_config()["quota"] == {
        "a": 2,
        "b": {"gpus": 4},
    }


def test_teams_with_parts_of_nodes_share_those_that_they_add_up_to():
    made = rendered(quotas(research=14, vision={"gpus": 12}, interns={"gpus": 4}))
    budget = read_home(made["Namespace/vision"]).budgets["vision-h100"]
    assert (budget.gpus, budget.nodes["h100"]) == (12, 2)


@pytest.mark.parametrize(
    ("patch", "words"),
    [
        (
            quotas(research=14, vision={"gpus": 12}, interns={"gpus": 5}),
            r"17 nodes \(research 14, vision 12 GPUs, interns 5 GPUs\)",
        ),
        (quotas(vision={"gpus": 4}) | OFF, "or give a multiple of 8 GPUs"),
        (quotas(vision={"gpus": 0}), "quota.h100.gpus: 0 is too low"),
        (quotas(vision={"gpu": 4}), "did you mean gpus"),
        (quotas(vision={"gpus": True}), "is not a number"),
        (quotas(vision=0.5), "quota.h100: 0.5 is not a whole number"),
        (
            {"pools": {"cpu": {"sharedBy": None}}, "teams": {"a": {"quota": {"cpu": {"gpus": 1}}}}},
            "pool cpu has no GPUs",
        ),
    ],
)
def test_a_quota_in_gpus_that_could_not_work_is_refused(patch, words):
    with pytest.raises(InputError, match=words):
        spec(patch)


@pytest.mark.parametrize(
    ("guard", "gpus", "lends"),
    [(None, "32", [False]), (GuardSpec(), "128", [True]), (GuardSpec(reconciler=False), "32", [])],
)
def test_a_lone_teams_queue_is_wide_only_if_it_is_told_of_the_gate(guard, gpus, lends):
    around = Neighbours({"h100": spec().pools["h100"]}, {}, SchedulerSpec(), (), {}, guard=guard)
    part, described = lone_team_part("a", TeamSpec(quota={"h100": 4}), EksCluster("c"), around)
    made = {reference(obj): obj for obj in Plan((part,)).objects()}
    assert made["Queue/a-h100"]["spec"]["capability"][GPU] == gpus
    assert [one.lends for one in read_home(made["Namespace/a"]).budgets.values()] == lends
    assert described.has_gate == (lends == [True])
