"""The queues that a quota becomes."""

from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.registry import run_rules
from pulumi_batchml.commands.prepare.capacity import capacities
from pulumi_batchml.commands.prepare.preflight import checked_plan
from pulumi_batchml.core.kube.objects import dig, merge_patch, reference
from pulumi_batchml.core.model.late import sketch
from pulumi_batchml.errors import InputError
from pulumi_batchml.integrations.schedulers.yunikorn.setup import YuniKornSetup
from pulumi_batchml.plan.render.platform import describe_team, render_platform
from tests.support import upstream
from tests.support.builders import GPU, spec, spec_on
from tools.check_upstream import unknown_keys


def slots(sizes, **team):
    return {"teams": {"research": {"gangSlots": {"h100": sizes}, **team}}}


def snapshot(platform):
    plan = render_platform(platform, {})
    return Snapshot.of(plan.objects(), plan.charts())


def leaves(patch=None, queue="root.research-h100"):
    setup = snapshot(spec_on("yunikorn", patch)).setups.of(YuniKornSetup)
    assert setup.config.fault is None
    found = setup.leaves_of(setup.queues[queue])
    return {leaf.name.removeprefix(f"{queue}."): leaf for leaf in found}, setup.queues[queue]


def test_by_default_one_gang_at_a_time_may_take_the_whole_quota():
    found, parent = leaves()
    assert list(found) == ["largest"]
    assert (found["largest"].max_applications, found["largest"].ceiling) == (1, parent.ceiling)
    assert parent.ceiling[GPU] == 96_000


def test_slots_of_one_size_share_a_leaf_and_the_rest_is_for_single_pods():
    found, _ = leaves(slots([2, 6, 2]))
    assert {n: (q.max_applications, q.ceiling[GPU] // 1000) for n, q in found.items()} == {
        "largest": (1, 48),
        "upto-2": (2, 32),
        "pods": (0, 16),
    }
    assert found["upto-2"].nodes == {"h100": 2, "h100-helpers": 2}


@given(st.lists(st.integers(1, 6), max_size=6).filter(lambda sizes: sum(sizes) <= 12))
def test_all_slots_full_at_once_are_exactly_the_quota(sizes):
    found, parent = leaves(slots(sizes))
    for name, amount in parent.ceiling.items():
        assert sum(leaf.ceiling[name] for leaf in found.values()) == amount
    held = [leaf.nodes["h100"] for leaf in found.values() for _ in range(leaf.max_applications)]
    assert sorted(held) == sorted(sizes)


def test_a_shared_pool_has_slots_of_its_own():
    found, _ = leaves({"pools": {"cpu": {"gangSlots": [10, 5, 5]}}}, "root.shared-cpu")
    assert [(leaf.max_applications, leaf.team) for leaf in found.values()] == [(1, None), (2, None)]


@pytest.mark.parametrize(
    ("patch", "message"),
    [
        (slots([8, 8]), "gangSlots.h100: the slots add up to 16 nodes and the queue has 12"),
        (slots([0]), "gangSlots"),
        ({"teams": {"vision": {"gangSlots": {"cpu": [1]}}}}, "set pools.cpu.gangSlots instead"),
        ({"teams": {"vision": {"gangSlots": {"h10": [1]}}}}, "did you mean h100"),
        ({"pools": {"h100": {"gangSlots": [1]}}}, "only for a shared pool"),
        ({"pools": {"cpu": {"gangSlots": [21]}}}, "pools.cpu.gangSlots: the slots add up to 21"),
        (
            {"teams": {"vision": {"quota": {"h100": 3}}, "v" * 50: {"quota": {"h100": 1}}}},
            "by 5 char",
        ),
        ({"teams": {"yunikorn": {}}}, "yunikorn runs in that one"),
        (
            {"overrides": {"ConfigMap/yunikorn-configs": {"data": {"queues.yaml": "queues: []"}}}},
            "YuniKorn would refuse",
        ),
    ],
)
def test_bad_settings_are_refused(patch, message):
    with pytest.raises(InputError, match=message):
        checked_plan(spec_on("yunikorn", patch), Path())


def test_volcano_needs_no_slots_and_ignores_them():
    divided, plain = (render_platform(spec(one), {}).objects() for one in (slots([2, 2]), {}))
    assert sketch(divided) == sketch(plain)


@pytest.mark.parametrize(("scheduler", "gpus"), [("volcano", "160"), ("yunikorn", "128")])
def test_on_yunikorn_a_pool_stops_at_its_quotas(scheduler, gpus):
    plan = render_platform(spec_on(scheduler, {"pools": {"h100": {"maxNodes": 20}}}), {})
    (pool,) = (obj for obj in plan.objects() if reference(obj) == "NodePool/h100")
    assert pool["spec"]["limits"] == {GPU: gpus}


@pytest.mark.parametrize(
    "scheduler", ["volcano", "yunikorn", {"name": "yunikorn", "mode": "existing"}]
)
@pytest.mark.parametrize("operators", [[], ["training", "ray", "spark"]])
def test_no_rule_has_anything_against_the_platform(scheduler, operators):
    assert run_rules(snapshot(spec_on(scheduler, slots([8, 2]) | {"operators": operators}))) == []


@pytest.mark.parametrize(
    ("override", "rule"),
    [
        ({"Release/yunikorn": {"embedAdmissionController": True}}, "yk-webhook-scope"),
        ({"NodePool/h100": {"spec": {"limits": {GPU: 120}}}}, "queues-fit-pools"),
        ({"MutatingWebhookConfiguration/batchml-guard": {"webhooks": []}}, "guard-is-whole"),
    ],
)
def test_an_override_that_undoes_a_safeguard_is_found(override, rule):
    found = run_rules(snapshot(spec_on("yunikorn", {"overrides": override})))
    assert {finding.rule for finding in found} == {rule}


def test_nothing_preempts():
    config = snapshot(spec_on("yunikorn")).setups.of(YuniKornSetup).config
    assert (config.preempts, config.packs_nodes) == (False, True)
    assert {queue.properties["preemption.policy"] for queue in config.queues.values()} == {
        "disabled"
    }


def test_a_team_is_told_only_of_its_own_queues():
    described = describe_team(spec_on("yunikorn", slots([8, 2])), "research")
    assert "vision" not in described.to_json()
    rows = {one.queue: (one.nodes, one.slots) for one in capacities(described)}
    assert rows == {
        "root.research-h100.largest": (8, 1),
        "root.research-h100.upto-2": (2, 1),
        "root.research-h100.pods": (1, None),
        "root.shared-cpu.largest": (20, 1),
    }


def test_an_existing_yunikorn_keeps_its_own_file():
    plan = render_platform(spec_on({"name": "yunikorn", "mode": "existing"}), {})
    (file,) = (obj for obj in plan.objects() if reference(obj) == "ConfigMap/yunikorn-configs")
    assert file["metadata"]["namespace"] == "batchml-system"
    assert "yunikorn" not in {chart.release for chart in plan.charts()}


@pytest.mark.parametrize("name", ["spark-operator", "kuberay-operator", "yunikorn"])
def test_every_value_is_one_of_its_chart(name):
    nodes = {"cluster": {"systemNodes": {"selector": {"role": "system"}, "tolerate": ["system"]}}}
    charts = {c.chart: c for c in render_platform(spec_on("yunikorn", nodes), {}).charts()}
    defaults = yaml.safe_load(upstream.chart_values(name))
    if name == "kuberay-operator":  # It describes these in comments only.
        defaults = merge_patch(defaults, {"watchNamespace": [], "resources": {"requests": {}}})
    assert list(unknown_keys(charts[name].values, defaults)) == []
    assert charts["kuberay-operator"].values["watchNamespace"] == ["research", "vision"]
    assert dig(charts["spark-operator"].values, "spark", "jobNamespaces") == ["research", "vision"]
