"""The commands and the demo, as a user runs them."""

import json
import os
import subprocess
import sys

import pytest

from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.sandbox import lifecycle
from tests.support.paths import ROOT

pytestmark = [pytest.mark.live, pytest.mark.group("aws-stacks")]

# None of a user's own settings may be read.
USERS_OWN = {"AWS_PROFILE": "absent", "AWS_REGION": "eu-west-1", "AWS_ACCESS_KEY_ID": "karpenter"}


def run(module, *arguments, **variables):
    command, env = [sys.executable, "-m", module, *arguments], os.environ | USERS_OWN | variables
    return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)


def test_demo_builds_prod_and_destroys_it():
    done = run("tools.demo_aws")
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("p5.48xlarge  cr-0123456789abcdef0") == 4


def test_rehearsal_command_runs_prods_jobs():
    done = run("pulumi_batchml.cli", "rehearse", "--aws", "--stack=prod", "--format=json")
    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads(done.stdout)
    assert {job["outcome"] for job in report["jobs"]} == {"ran"}
    assert not any("reservation" in note["subject"] for note in report["notes"])


def test_sandbox_command_deploys_a_stack_and_reaches_only_loopback(tmp_path):
    def sandbox(*arguments):
        return run("pulumi_batchml.cli", "sandbox", *arguments, BATCHML_SANDBOX=str(tmp_path))

    home = SandboxHome(tmp_path)
    try:
        done = sandbox("up", "--aws", "--stack=dev")
        assert done.returncode == 0, done.stderr
        assert "pool a10g: 0 nodes" in sandbox("status").stdout
        assert "a10g-helpers" in sandbox("kubectl", "get", "ec2nodeclasses").stdout
        assert "has a local AWS" in sandbox("up").stderr
        if not lifecycle.has_private_network(home):
            pytest.skip("this system allows no user namespace")
        seen = tmp_path / "interfaces"
        (home.run / "project/__main__.py").write_text(
            f"import socket\nopen({str(seen)!r}, 'w').write(str(socket.if_nameindex()))\n"
        )
        sandbox("pulumi", "preview")
        assert seen.read_text() == str([(1, "lo")])
    finally:
        lifecycle.stop(home)
