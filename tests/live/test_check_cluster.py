"""`batchml check --cluster`."""

import json

import pytest
import yaml

from tests.live.platform import NODE_POOL
from tests.support.builders import pytorch_job

pytestmark = [pytest.mark.live, pytest.mark.group("test_why")]


def checked(platform, *arguments, member=None):
    done = platform.batchml("check", "--cluster", "--format=json", *arguments, member=member)
    report = json.loads(done.stdout)
    errors = {(f["rule"], f["object"]) for f in report["findings"] if f["severity"] == "error"}
    return done.returncode, errors, report["notes"]


def test_it_finds_what_was_edited_by_hand_and_what_cannot_start(platform):
    assert platform.runs(platform.submit(pytorch_job(2, "fine")), 2)
    assert checked(platform)[:2] == (0, set())

    large = platform.prepare(pytorch_job(2, "large"))
    large["spec"]["pytorchReplicaSpecs"]["Worker"]["replicas"] = 4
    platform.create(large)
    expiry = {"spec": {"template": {"spec": {"expireAfter": "720h"}}}}
    with platform.edited(*NODE_POOL, "a100", lambda _: expiry):
        found = {("gang-fits-queue", "PyTorchJob/large"), ("gang-pool-expiry", "NodePool/a100")}
        assert checked(platform)[:2] == (1, found)


@pytest.mark.parametrize("member", [None, "research"])
def test_it_checks_files_for_a_team_and_says_what_it_could_not_see(platform, tmp_path, member):
    file = tmp_path / "jobs.yaml"
    file.write_text(yaml.safe_dump_all([pytorch_job(4, "fine"), pytorch_job(5, "large")]))
    status, errors, notes = checked(platform, str(file), "--team=research", member=member)
    assert (status, errors) == (1, {("gang-fits-queue", "PyTorchJob/large")})
    assert ("not allowed to list" in str(notes)) == bool(member)
