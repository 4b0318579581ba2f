"""A scheduler and a job kind are each one folder and one line of the registry."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import pulumi_batchml
from tests.support.builders import job_in
from tests.support.paths import EXAMPLES, ROOT

TOYS = Path(__file__).with_name("toys")
LAST_FOLDER = '    "kueue",\n'


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Runs a module with a copy of the package that has the toys."""
    home = tmp_path_factory.mktemp("toys")
    package = shutil.copytree(Path(pulumi_batchml.__file__).parent, home / "pulumi_batchml")
    shutil.copytree(TOYS, package / "integrations", dirs_exist_ok=True)
    registry = package / "integrations/registry.py"
    lines = f'{LAST_FOLDER}    "schedulers.abacus",\n    "kinds.choir",\n'
    registry.write_text(registry.read_text().replace(LAST_FOLDER, lines))

    def run(*words, code=0):
        environment = os.environ | {"PYTHONPATH": f"{home}{os.pathsep}{ROOT}"}
        command = [sys.executable, "-m", *map(str, words)]
        done = subprocess.run(command, capture_output=True, text=True, env=environment, cwd=home)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stderr if code == 2 else done.stdout

    return run


@pytest.fixture
def batchml(python, tmp_path):
    def run(command, *words, scheduler="abacus", code=0):
        platform = {
            "cluster": {"name": "toys", "mode": "sandbox", "kubernetesVersion": "1.34"},
            "scheduler": scheduler,
            "operators": ["choir", {"name": "training", "mode": "existing"}],
            "pools": {
                "h100": {"instanceTypes": ["p5.48xlarge"], "maxNodes": 5, "zone": "us-west-2a"}
            },
            "teams": {"research": {"quota": {"h100": 4}}},
        }
        stack = tmp_path / "Pulumi.toys.yaml"
        stack.write_text(yaml.safe_dump({"config": {"batchml:platform": platform}}))
        return python("pulumi_batchml.cli", command, *words, f"--stack={stack}", code=code)

    return run


@pytest.fixture
def choir(tmp_path):
    def write(voices):
        container = {
            "name": "sing",
            "image": "sing:1",
            "resources": {"limits": {"nvidia.com/gpu": 8}},
        }
        spec = {"voices": voices, "template": {"spec": {"containers": [container]}}}
        job = {"apiVersion": "choir.example/v1", "kind": "Choir", "metadata": {"name": "hymn"}}
        file = tmp_path / "choir.yaml"
        file.write_text(yaml.safe_dump(job | {"spec": spec}))
        return file

    return write


def rules_in(report):
    return [finding["rule"] for finding in json.loads(report)["findings"]]


def test_render_installs_both_and_guards_the_kind(batchml):
    printed = batchml("render")
    objects = {
        (obj["kind"], obj["metadata"]["name"]): obj
        for obj in yaml.safe_load_all(printed)
        if obj and "kind" in obj
    }
    assert {("Namespace", "abacus-system"), ("Namespace", "choir-system")} <= objects.keys()
    assert "chart abacus 1.0.0" in printed
    assert "chart choir 2.0.0" in printed
    policies = [obj for (kind, _), obj in objects.items() if kind == "ValidatingAdmissionPolicy"]
    assert any("choirs" in json.dumps(obj["spec"]["matchConstraints"]) for obj in policies)
    assert "volcano" not in printed


def test_prepared_toy_job_passes_the_check(batchml, choir):
    file = choir(2)
    file.write_text(batchml("prepare", file, "--team=research"))
    template = yaml.safe_load(file.read_text())["spec"]["template"]
    assert template["metadata"]["labels"] == {"abacus.example/queue": "research-h100"}
    assert template["spec"]["schedulerName"] == "abacus"
    assert template["spec"]["nodeSelector"] == {"batchml.io/pool": "h100"}
    assert rules_in(batchml("check", file, "--format=json")) == []


def test_general_rules_judge_the_toy_kind(batchml, choir):
    file = choir(2)
    file.write_text(batchml("prepare", file, "--team=research").replace("voices: 2", "voices: 5"))
    assert rules_in(batchml("check", file, "--format=json", code=1)) == ["gang-fits-queue"]


def test_its_own_rule_runs(python, choir):
    report = python("pulumi_batchml.cli", "check", choir(1), "--format=json")
    assert "choir-of-one" in rules_in(report)


def test_toy_scheduler_takes_a_real_kind(batchml):
    job = job_in(batchml("prepare", EXAMPLES / "jobs/pytorchjob.yaml", "--team=research"))
    roles = job["spec"]["pytorchReplicaSpecs"].values()
    assert {role["template"]["spec"]["schedulerName"] for role in roles} == {"abacus"}


def test_real_scheduler_takes_the_toy_kind(batchml, choir):
    job = yaml.safe_load(batchml("prepare", choir(2), "--team=research", scheduler="yunikorn"))
    groups = job["spec"]["template"]["metadata"]["annotations"]["yunikorn.apache.org/task-groups"]
    assert [(one["name"], one["minMember"]) for one in json.loads(groups)] == [("voice", 2)]


def test_kind_that_makes_no_group_is_refused_where_one_is_needed(batchml, choir):
    refusal = batchml("prepare", choir(2), "--team=research", scheduler="volcano", code=2)
    assert "makes no PodGroup, which volcano needs" in refusal
