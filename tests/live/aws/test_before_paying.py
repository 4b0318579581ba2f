"""Faults that a preview, an update and the doctor must name while the account is still empty."""

import json
import shutil
import sys

import pytest

from pulumi_batchml.sandbox.aws.account import caller_role
from pulumi_batchml.spec.parse import PLATFORM_KEY
from tests.live.aws.cloud import REGION, empty_account, stack
from tests.support.paths import ROOT

pytestmark = pytest.mark.live

FAULTS = {
    "image": ({"ami": "al2023@v20260301"}, "al2023@v20260301"),
    "reservation": (
        {"pools": {"a10g": {"zone": "us-west-2a", "reservation": "cr-0bad"}}},
        "cr-0bad",
    ),
    "creator": ({"cluster": {"admins": [caller_role(REGION)]}}, caller_role(REGION)),
}


@pytest.fixture(scope="module")
def cloud(tmp_path_factory):
    with empty_account(tmp_path_factory.mktemp("aws")) as cloud:
        cloud.engine.provide(stack("dev"))
        yield cloud


@pytest.mark.parametrize("fault", FAULTS)
def test_fault_is_named_before_anything_is_made(cloud, fault):
    patch, named = FAULTS[fault]
    wrong = stack("dev", patch, {"operators": []})
    problems = [one["detail"] for one in cloud.doctor(wrong) if one["status"] == "problem"]
    assert len(problems) == 1
    assert named in problems[0]
    for command in (["preview"], ["up", "--yes", "--skip-preview"]):
        result = cloud.pulumi(wrong, *command)
        assert result.exit_code != 0
        assert problems[0] in result.output
        assert "Traceback" not in result.output
    assert all(vpc["IsDefault"] for vpc in cloud.client("ec2").describe_vpcs()["Vpcs"])
    assert cloud.client("logs").describe_log_groups()["logGroups"] == []


def test_doctor_refuses_the_subnets_and_group_of_a_clusters_control_plane(cloud):
    cloud.engine.provide(stack("staging"))
    own = stack("staging", {"cluster": {"subnets": "cluster", "securityGroups": "cluster"}})
    cloud.wait_for_system_nodes(2)

    def problems(chosen):
        return {one["check"] for one in cloud.doctor(chosen) if one["status"] == "problem"}

    assert problems(own) - problems(stack("staging")) == {"routes", "DNS"}


def test_platform_of_another_language_asks_the_account_too(cloud, tmp_path):
    """The engine constructs it in the plugin's host, as it does for TypeScript or YAML."""

    def preview(patch):
        spec = stack("dev", patch, {"operators": []}).config[PLATFORM_KEY]
        (tmp_path / "__main__.py").write_text(
            "import pulumi\n"
            f"pulumi.ComponentResource('batchml:index:BatchPlatform', 'ml', {{'spec': {spec!r}}}, "
            "remote=True)\n"
        )
        return cloud.engine.run(["preview", "--config", f"aws:region={REGION}"], tmp_path)

    plugin = {"name": "batchml", "path": str(shutil.copytree(ROOT / "components", tmp_path / "c"))}
    project = {"name": "other", "runtime": "python", "plugins": {"providers": [plugin]}}
    (tmp_path / "Pulumi.yaml").write_text(json.dumps(project))
    (tmp_path / ".venv").symlink_to(sys.prefix)
    cloud.engine.check(cloud.engine.run(["stack", "init", "dev"], tmp_path))

    good = preview({})
    assert good.exit_code == 0, good.output
    assert "aws:eks:Cluster ml-cluster:cluster create" in good.output
    assert "could not" not in good.output
    bad = preview(FAULTS["image"][0])
    assert bad.exit_code != 0, bad.output
    assert FAULTS["image"][1] in bad.output
