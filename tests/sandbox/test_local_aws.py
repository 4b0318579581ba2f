"""What the local AWS refuses before it starts, and the replies that need no cluster."""

from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from pulumi_batchml.cli.main import main
from pulumi_batchml.sandbox.aws.front.images import Images
from tests.support.builders import config, write_stack
from tests.support.paths import EXAMPLES
from tests.support.stacks import STACKS


@pytest.mark.parametrize("command", [["sandbox", "up"], ["rehearse"]], ids=lambda words: words[0])
def test_stack_that_cannot_run_there_is_refused_with_its_fix(command, tmp_path):
    def refusal(file):
        result = CliRunner().invoke(main, [*command, "--aws", "--stack", str(file)])
        assert result.exit_code == 2
        return result.stderr

    assert "fix: leave out --aws" in refusal(STACKS / "Pulumi.sandbox.yaml")
    assert "has no aws:region" in refusal(write_stack(tmp_path / "Pulumi.a.yaml", config()))
    assert "federation" in refusal(EXAMPLES / "federation/Pulumi.fleet.yaml")


@pytest.mark.parametrize(
    ("date", "exists"),
    [("20260724", True), ("20260301", False), ("20260801", True), ("29990101", False)],
    ids=["released", "never-released", "later", "future"],
)
def test_image_release_exists_unless_it_is_known_not_to(date, exists):
    name = f"amazon-eks-node-al2023-x86_64-nvidia-1.35-v{date}"
    path = f"/aws/service/eks/optimized-ami/1.35/amazon-linux-2023/x86_64/nvidia/{name}/image_id"
    reply = Images().ssm_get_parameters(SimpleNamespace(params={"Names": [path]}))
    assert reply["InvalidParameters"] == ([] if exists else [path])
