"""The ConfigMaps' Python, laid out as a kubelet would, with only the standard library."""

import json
import subprocess
import sys

import pytest

from pulumi_batchml.core.kube.objects import reference
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.schedulers.by_name import SCHEDULERS
from pulumi_batchml.plan.render.platform import render_platform
from tests.support.builders import spec
from tests.support.paths import ROOT


def objects_on(scheduler):
    operators = [] if scheduler == "yunikorn" else ["trainer"]
    platform = spec({"scheduler": scheduler, "operators": operators, "guard": {"mode": "webhook"}})
    return {reference(obj): obj for obj in render_platform(platform, {}).objects()}


def start(deployment, config_map, folder):
    """What it says when its arguments have been taken, and it looks for its missing credentials."""
    pod, data = deployment["spec"]["template"]["spec"], config_map["data"]
    (container,) = pod["containers"]
    mounted = folder / container["volumeMounts"][0]["mountPath"].lstrip("/")
    items = pod["volumes"][0]["configMap"].get("items") or [{"key": k, "path": k} for k in data]
    for item in items:
        (mounted / item["path"]).parent.mkdir(parents=True, exist_ok=True)
        (mounted / item["path"]).write_text(data[item["key"]])
    program = f"{folder}{container['command'][-1]}"
    is_webhook = container["name"] == "webhook"
    missing = f"--{'certificate' if is_webhook else 'account'}={folder / 'missing'}"
    command = [sys.executable, "-I", "-S", program, *container["args"], missing]
    return subprocess.run(command, capture_output=True, text=True, timeout=60).stderr


@pytest.mark.parametrize("name", [labels.GUARD, labels.RECONCILER])
@pytest.mark.parametrize("scheduler", SCHEDULERS)
def test_it_is_complete_and_has_no_other_schedulers_code(scheduler, name, tmp_path):
    objects = objects_on(scheduler)
    config_map = objects[f"ConfigMap/{name}"]
    said = start(objects[f"Deployment/{name}"], config_map, tmp_path)
    assert said.splitlines()[-1].startswith("FileNotFoundError"), said
    shipped = {key.split(".")[3] for key in config_map["data"] if ".schedulers." in key}
    assert shipped <= {scheduler}


def released(name):
    state = json.loads((ROOT / "tests/compatibility/states/0.1.0.json").read_text())
    inputs = (one.get("inputs", {}) for one in state["state"]["deployment"]["resources"])
    return next(one for one in inputs if "kind" in one and reference(one) == f"Deployment/{name}")


def test_a_released_webhook_pod_starts_from_todays_config_map(tmp_path):
    config_map = objects_on("volcano")[f"ConfigMap/{labels.GUARD}"]
    said = start(released(labels.GUARD), config_map, tmp_path)
    assert said.splitlines()[-1].startswith("FileNotFoundError"), said


def test_a_released_reconciler_pod_gets_no_mixture_of_old_and_new_files():
    (volume,) = released(labels.RECONCILER)["spec"]["template"]["spec"]["volumes"]
    listed = {item["key"] for item in volume["configMap"]["items"]}
    assert listed
    assert listed.isdisjoint(objects_on("volcano")[f"ConfigMap/{labels.RECONCILER}"]["data"])
