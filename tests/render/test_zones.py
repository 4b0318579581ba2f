"""A pool with several zones: what is rendered, what is refused, and what the checks make of it."""

from pathlib import Path

import pytest

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import RefusedError
from pulumi_batchml.check.rules.registry import PLATFORM_RULES, run_rules
from pulumi_batchml.components import state
from pulumi_batchml.core.kube.objects import label, name_of, reference
from pulumi_batchml.core.kube.placement import ZONE
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.plan import sketched
from pulumi_batchml.errors import InputError
from pulumi_batchml.plan.render.platform import render_platform
from pulumi_batchml.plan.render.sandbox import for_sandbox
from tests.support.builders import prepared, pytorch_job, spec, templates
from tests.support.stacks import deployed

A, B, C = (f"us-west-2{letter}" for letter in "abc")
RESERVED_IN_A = {"reservation": {"id": "cr-0a", "zone": A}}


def zoned(patch=None, **pool):
    return spec({"pools": {"h100": {"zone": None, "zones": [A, B]} | pool}} | (patch or {}))


def rendered(platform, **home_zones):
    plan = render_platform(platform, {}, home_zones).changed(sketched)
    found = {reference(obj): obj for obj in plan.objects()}
    return found | {f"Aws/{one.name}": one.inputs for one in plan.aws_resources()}


def allowed(node_pool, key):
    requirements = node_pool["spec"]["template"]["spec"]["requirements"]
    return next(one["values"] for one in requirements if one["key"] == key)


def zones_by_node_pool(found):
    pools = (obj for key, obj in found.items() if key.startswith("NodePool/h100"))
    return {name_of(obj): allowed(obj, ZONE) for obj in pools}


def group_of(found, name):
    return found[f"EC2NodeClass/{name}"]["spec"].get("placementGroupSelector", {}).get("name")


def findings(platform):
    plan = render_platform(platform, {})
    return run_rules(Snapshot.of(plan.objects(), plan.charts()), PLATFORM_RULES)


def test_one_entry_is_the_same_as_zone():
    one, usual = rendered(zoned(zones=[A])), rendered(spec())
    assert [key for key in usual if "h100" in key and usual[key] != one[key]] == []


def test_each_zone_has_its_own_placement_group_and_helpers_cover_all():
    found = rendered(zoned())
    assert zones_by_node_pool(found) == {"h100": [A], f"h100.{B}": [B], "h100-helpers": [A, B]}
    groups = {one["name"] for key, one in found.items() if key.endswith("-placement")}
    assert len(groups) == 2
    assert {group_of(found, "h100"), group_of(found, f"h100.{B}")} == groups
    first, second = found["NodePool/h100"], found[f"NodePool/h100.{B}"]
    assert first["metadata"]["annotations"] == second["metadata"]["annotations"]
    assert second["metadata"]["annotations"][labels.ZONES] == f"{A}, {B}"
    assert second["metadata"]["annotations"][labels.START_DEADLINE] == "10m"
    assert label(second["spec"]["template"], labels.POOL) == "h100"
    assert second["spec"]["template"]["spec"]["taints"] == [labels.pool_taint("h100")]
    assert second["spec"]["template"]["spec"]["nodeClassRef"]["name"] == f"h100.{B}"


def test_one_node_pool_serves_zones_that_have_no_groups():
    assert zones_by_node_pool(rendered(zoned(efa=False))) == {
        "h100": [A, B],
        "h100-helpers": [A, B],
    }


def test_reservation_and_named_group_stay_in_their_zone():
    found = rendered(zoned(placementGroups={A: "ours"}, **RESERVED_IN_A))
    assert allowed(found["NodePool/h100"], labels.CAPACITY_TYPE) == ["reserved", "on-demand"]
    assert allowed(found[f"NodePool/h100.{B}"], labels.CAPACITY_TYPE) == ["on-demand"]
    assert not found[f"EC2NodeClass/h100.{B}"]["spec"].get("capacityReservationSelectorTerms")
    assert group_of(found, "h100") == "ours"
    assert group_of(found, f"h100.{B}") == found[f"Aws/efa-h100.{B}-placement"]["name"]


@pytest.mark.parametrize("after", [[A, B], [B, A], [C, B, A]])
def test_adding_or_reordering_zones_leaves_what_launched_the_nodes(after):
    before, found = rendered(zoned(zones=[A])), rendered(zoned(zones=after), h100=A)
    for key in ("NodePool/h100", "EC2NodeClass/h100"):
        assert found[key]["spec"] == before[key]["spec"]
    assert found["Aws/efa-h100-placement"] == before["Aws/efa-h100-placement"]
    assert f"NodePool/h100.{B}" in found


def test_update_takes_the_zone_of_the_pools_own_name_from_the_state(monkeypatch):
    def patch(**keys):
        return {"pools": {"a10g": {"efa": True, **keys}}}

    before = deployed("dev", patch(zone=B))
    monkeypatch.setattr(state, "exported_resources", lambda: before.state)
    after = deployed("dev", patch(zones=[A, B]))
    assert {one["urn"] for one in before.state} < {one["urn"] for one in after.state}
    pools = [one["outputs"] for one in after.state if one["type"].endswith(":NodePool")]
    zones = {name_of(obj): label(obj, ZONE) for obj in pools if label(obj, ZONE)}
    assert zones == {"a10g": B, f"a10g.{A}": A}
    subnets = [one["urn"] for one in after.state if one["type"].endswith(":Subnet")]
    assert sum(":nodes-" in urn for urn in subnets) == 2


def test_override_patches_every_zone_or_one():
    overrides = {
        "NodePool/h100": {"spec": {"weight": 5}},
        f"NodePool/h100.{A}": {"spec": {"weight": 9}},
    }
    found = rendered(zoned({"overrides": overrides}))
    assert [found[f"NodePool/{name}"]["spec"]["weight"] for name in ("h100", f"h100.{B}")] == [9, 5]


def test_sandbox_offers_each_zones_machines():
    plan = for_sandbox(render_platform(zoned(), {}), zoned().pools, Path())
    (fake,) = (obj for obj in plan.objects() if reference(obj) == f"KWOKNodeClass/h100.{B}")
    assert B in fake["metadata"]["annotations"][labels.SANDBOX_MACHINES]


@pytest.mark.parametrize(
    ("pool", "message"),
    [
        ({"zone": A}, "as well as zone"),
        ({"zones": [A, B, A]}, "named twice"),
        ({"zones": [A, "us-east-1a"]}, "not in aws:region"),
        ({"reservation": "cr-0a"}, "say which"),
        ({"reservations": [{"id": "cr-0a", "zone": C}]}, f"{C} is not a zone of the pool"),
        (RESERVED_IN_A | {"capacityTypes": ["reserved"]}, f"{B} has no reservation"),
        ({"placementGroup": "ours"}, "placementGroups"),
        ({"placementGroups": {C: "ours"}}, "not a zone of the pool"),
        ({"placementGroups": {A: "ours", B: "ours"}}, "a group is in one zone"),
    ],
)
def test_refused(pool, message):
    with pytest.raises(InputError, match=message):
        zoned(**pool)


def test_zones_need_the_gate():
    with pytest.raises(InputError, match=r"(?s)zones.*guard\.reconciler"):
        zoned({"guard": {"reconciler": False}})


@pytest.mark.parametrize("pool", [{}, {"placementGroup": False}, RESERVED_IN_A])
def test_checks_see_one_pool_and_nothing_wrong(pool):
    platform = zoned(**pool)
    assert findings(platform) == []
    job = prepared(pytorch_job(12), platform)
    assert templates(job)[0]["spec"]["nodeSelector"] == {labels.POOL: "h100"}
    whole = Snapshot.of(render_platform(platform, {}).objects()).pools
    assert (sorted(whole), whole["h100"].max_nodes) == (["cpu", "h100", "h100-helpers"], 16)


@pytest.mark.parametrize(
    ("key", "patch", "problem"),
    [
        (f"NodePool/h100.{B}", {"template": {"spec": {"taints": []}}}, "lacks its taint"),
        ("EC2NodeClass/h100", {"placementGroupSelector": {"name": "g"}}, "holds only one"),
        (
            "NodePool/h100",
            {
                "template": {
                    "spec": {"requirements": [{"key": ZONE, "operator": "In", "values": [A]}]}
                }
            },
            f"cannot launch in {B}",
        ),
    ],
)
def test_checks_judge_each_zone_after_overrides(key, patch, problem):
    assert problem in str(findings(zoned({"overrides": {key: {"spec": patch}}})))


@pytest.mark.parametrize(
    ("master", "worker", "refusal"),
    [(B, B, None), (None, B, None), (C, C, C), (A, B, "select different zones")],
)
def test_job_may_select_one_of_the_zones(master, worker, refusal):
    job = pytorch_job(4)
    for template, zone in zip(templates(job), (master, worker), strict=True):
        template["spec"]["nodeSelector"] = {ZONE: zone} if zone else {}
    if refusal:
        with pytest.raises((RefusedError, InputError), match=refusal):
            prepared(job, zoned(), pool="h100")
    else:
        assert templates(prepared(job, zoned()))[1]["spec"]["nodeSelector"][ZONE] == B
