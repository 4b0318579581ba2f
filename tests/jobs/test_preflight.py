import pytest
import yaml

from pulumi_batchml.check.rules.finding import RefusedError
from pulumi_batchml.commands.prepare.preflight import checked_plan
from pulumi_batchml.core.model.description import Description
from pulumi_batchml.errors import InputError
from tests.support.builders import pytorch_job, spec

EXISTING = {"operators": [{"name": "training", "mode": "existing"}]}


def check(folder, team):
    return checked_plan(spec(EXISTING | {"teams": {team: {"jobs": ["jobs"]}}}), folder)


def test_jobs_are_held_to_their_own_teams_quota(tmp_path):
    (tmp_path / "jobs/deep").mkdir(parents=True)
    (tmp_path / "jobs/README.md").write_text("not: [yaml")
    (tmp_path / "jobs/deep/big.yml").write_text(yaml.safe_dump(pytorch_job(5)))
    assert check(tmp_path, "research").warnings == []
    with pytest.raises(RefusedError, match=r"big.yml:1: error \[gang-fits-queue\].* vision/train"):
        check(tmp_path, "vision")


def test_a_check_that_would_check_nothing_is_an_error(tmp_path):
    with pytest.raises(InputError, match=r"teams.vision.jobs\[0\]: there is no"):
        check(tmp_path, "vision")
    (tmp_path / "jobs").mkdir()
    with pytest.raises(InputError, match="holds no job"):
        check(tmp_path, "vision")


def test_unsafe_override_is_refused(tmp_path):
    expiring = {"NodePool/h100": {"spec": {"template": {"spec": {"expireAfter": "24h"}}}}}
    with pytest.raises(RefusedError, match="gang-pool-expiry"):
        checked_plan(spec(EXISTING | {"overrides": expiring}), tmp_path)


@pytest.mark.parametrize(("text", "fix"), [('{"format": 2}', "upgrade"), ("{", "--refresh")])
def test_description_that_cannot_be_read_says_why(text, fix):
    with pytest.raises(InputError, match=fix):
        Description.from_json(text)
