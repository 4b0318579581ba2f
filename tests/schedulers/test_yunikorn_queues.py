"""The queues that a quota becomes."""

from pathlib import Path

import pytest
import yaml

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
from tests.support.builders import GPU, spec_on
from tools.check_upstream import unknown_keys


def slots(sizes, **team):
    return {"teams": {"research": {"gangSlots": {"h100": sizes}, **team}}}


def snapshot(platform):
    plan = render_platform(platform, {})
    return Snapshot.of(plan.objects(), plan.charts())


def written(patch=None):
    """By path, below the team's queue."""
    config = snapshot(spec_on("yunikorn", patch)).setups.of(YuniKornSetup).config
    assert config.fault is None
    own = "root.research-h100"
    return {k.removeprefix(own): v for k, v in config.queues.items() if k.startswith(own)}


def test_a_queue_is_as_wide_as_its_pool_and_counts_no_jobs():
    found = written({"pools": {"h100": {"maxNodes": 20}}})
    assert list(found) == ["", ".jobs"]
    assert (found[""].ceiling[GPU], found[".jobs"].ceiling) == (160_000, {})
    assert [queue.max_applications for queue in found.values()] == [0, 0]


def test_an_existing_yunikorn_keeps_the_names_that_it_has_until_the_copy():
    found = written({"scheduler": {"name": "yunikorn", "mode": "existing"}})
    assert {name: queue.max_applications for name, queue in found.items()} == {
        "": 0,
        ".largest": 0,
        ".pods": 0,
    }


@pytest.mark.parametrize(
    ("patch", "message"),
    [
        (slots([0]), "gangSlots"),
        ({"teams": {"vision": {"gangSlots": {"cpu": [1]}}}}, "set pools.cpu.gangSlots instead"),
        ({"teams": {"vision": {"gangSlots": {"h10": [1]}}}}, "did you mean h100"),
        ({"pools": {"h100": {"gangSlots": [1]}}}, "only for a shared pool"),
        (
            {"teams": {"vision": {"quota": {"h100": 3}}, "v" * 50: {"quota": {"h100": 1}}}},
            "by 2 char",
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


@pytest.mark.parametrize("scheduler", ["volcano", "yunikorn"])
def test_slots_change_nothing(scheduler):
    divided, plain = (spec_on(scheduler, one) for one in (slots([2, 2]), {}))
    assert sketch(render_platform(divided, {}).objects()) == sketch(
        render_platform(plain, {}).objects()
    )


def test_a_pool_may_grow_beyond_its_quotas():
    plan = render_platform(spec_on("yunikorn", {"pools": {"h100": {"maxNodes": 20}}}), {})
    (pool,) = (obj for obj in plan.objects() if reference(obj) == "NodePool/h100")
    assert pool["spec"]["limits"] == {GPU: "160"}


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
    assert rows == {"root.research-h100": (12, None), "root.shared-cpu": (20, None)}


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


def test_a_quota_may_be_below_the_sum_of_the_slots():
    platform = spec_on("yunikorn", slots([8, 8]) | {"pools": {"cpu": {"gangSlots": [21]}}})
    assert (
        sum(platform.teams["research"].gang_slots["h100"])
        > platform.teams["research"].quota["h100"]
    )
