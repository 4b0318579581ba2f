import json

import pytest
import yaml

from pulumi_batchml.core.kube.objects import reference
from pulumi_batchml.core.model.description import Description
from pulumi_batchml.errors import InputError
from pulumi_batchml.plan.render.platform import describe_team, render_platform
from pulumi_batchml.plan.render.sandbox import for_sandbox
from tests.support import upstream
from tests.support.builders import GPU, spec
from tools.check_upstream import unknown_keys

FULL = {"cluster": {"systemNodes": {"selector": {"role": "system"}, "tolerate": ["system"]}}}
CHARTS = ("volcano", "nvidia-device-plugin", "aws-efa-k8s-device-plugin")


def objects(patch=None):
    return {reference(obj): obj for obj in render_platform(spec(patch), {}).objects()}


def test_limits_are_whole_nodes():
    rendered = objects()
    assert rendered["NodePool/h100"]["spec"]["limits"] == {GPU: "128"}
    assert rendered["NodePool/h100-helpers"]["spec"]["limits"] == {"cpu": "128"}
    assert rendered["NodePool/cpu"]["spec"]["limits"] == {"cpu": "320"}


def test_each_pool_has_its_own_taint():
    pools = [obj for obj in objects().values() if obj["kind"] == "NodePool"]
    taints = [json.dumps(pool["spec"]["template"]["spec"]["taints"]) for pool in pools]
    assert len(set(taints)) == len(pools) == 3


def test_without_the_gate_a_queue_guarantees_its_nodes_and_room_for_helpers():
    rendered = objects({"guard": {"reconciler": False}})
    assert {key for key in rendered if key.startswith("Queue/")} == {
        "Queue/research-h100",
        "Queue/vision-h100",
        "Queue/shared-cpu",
    }
    queue = rendered["Queue/vision-h100"]["spec"]
    assert queue["capability"] == queue["deserved"] == queue["guarantee"]["resource"]
    assert queue["capability"][GPU] == "32"
    assert queue["capability"]["vpc.amazonaws.com/efa"] == "128"
    assert queue["capability"]["cpu"] == f"{4 * (191450 + 7910)}m"
    assert "ephemeral-storage" in queue["capability"]
    assert rendered["Queue/shared-cpu"]["spec"]["capability"][GPU] == "0"


def test_storage_budget_of_a_large_pool_does_not_overflow_volcano():
    large = {
        "pools": {"h100": {"maxNodes": 2000}},
        "teams": {"research": {"quota": {"h100": 1000}}},
    }
    assert objects(large)["Queue/research-h100"]["spec"]["capability"]["ephemeral-storage"] == "7Pi"


def test_existing_controllers_are_not_installed():
    existing = {
        "scheduler": {"name": "volcano", "mode": "existing"},
        "operators": [{"name": "training", "mode": "existing"}],
        "devicePlugins": "existing",
        "guard": {"reconciler": False},
    }
    assert render_platform(spec(existing), {}).charts() == []
    rendered = objects(existing)
    assert "Deployment/training-operator" not in rendered

    # Unless its owner says so, a gate that the guard added would never be lifted.
    def guard_arguments(found):
        return found["Deployment/batchml-guard"]["spec"]["template"]["spec"]["containers"][0][
            "args"
        ]

    assert not any("--queue-gate" in word for word in guard_arguments(rendered))
    assert any("--queue-gate" in word for word in guard_arguments(objects()))


@pytest.mark.parametrize("name", CHARTS)
def test_every_chart_value_exists(name):
    charts = render_platform(spec(FULL), {}).charts()
    assert {chart.chart for chart in charts} == set(CHARTS)
    defaults = yaml.safe_load(upstream.chart_values(name))
    for chart in (chart for chart in charts if chart.chart == name):
        assert list(unknown_keys(chart.values, defaults)) == []
        assert list(unknown_keys({"tolerationz": []}, defaults)) == [("tolerationz",)]


def test_description_has_the_teams_own_part_after_overrides():
    secret = {
        "spec": {"userData": "password", "blockDeviceMappings": [{"ebs": {"volumeSize": "1Ti"}}]}
    }
    platform = spec({"overrides": {"EC2NodeClass/cpu": secret}})
    (text,) = (
        obj["data"]["platform.json"]
        for obj in render_platform(platform, {}).objects()
        if (obj["kind"], obj["metadata"].get("namespace")) == ("ConfigMap", "vision")
    )
    assert Description.from_json(text) == describe_team(platform, "vision")
    assert "1Ti" in text
    assert not any(word in text for word in ("password", "ml-prod-node", "research"))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"NodePool/h10": {}}, "did you mean NodePool/h100"),
        ({"NodePool/h100": {"metadata": {"name": "other"}}}, "leave those out"),
    ],
)
def test_bad_overrides_are_explained(overrides, message):
    with pytest.raises(InputError, match=message):
        objects({"overrides": overrides})


def test_override_can_remove_a_key():
    rendered = objects({"overrides": {"EC2NodeClass/cpu": {"spec": {"instanceStorePolicy": ""}}}})
    assert "instanceStorePolicy" not in rendered["EC2NodeClass/cpu"]["spec"]
    assert "instanceStorePolicy" in rendered["EC2NodeClass/h100"]["spec"]


def test_sandbox_differs_only_in_machines_and_charts(tmp_path):
    platform = spec()
    real = render_platform(platform, {})
    fake = for_sandbox(real, platform.pools, tmp_path)
    changed = {obj["kind"] for obj in fake.objects() if obj not in real.objects()}
    assert changed == {"KWOKNodeClass", "NodePool"}
    assert [chart.values for chart in fake.charts()] == [real.charts()[0].values]
