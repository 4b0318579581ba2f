import subprocess
import sys

import pytest
import yaml
from click.testing import CliRunner

from pulumi_batchml.cli.main import main
from tests.support.builders import config, write_stack
from tests.support.paths import EXAMPLES, ROOT

JOB = EXAMPLES / "jobs/mpijob.yaml"
RESEARCH = ("--team", "research", "--stack", "sandbox")


@pytest.fixture
def batchml(monkeypatch, tmp_path):
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("BATCHML_SANDBOX", str(tmp_path / "sandbox"))

    def run(*arguments, stdin=None):
        return CliRunner().invoke(main, list(map(str, arguments)), stdin, catch_exceptions=False)

    return run


def test_prepare_reads_a_file_or_standard_input(batchml):
    from_file = batchml("prepare", JOB, *RESEARCH)
    assert "queue: research-h100" in from_file.stdout
    assert batchml("prepare", "-", *RESEARCH, stdin=JOB.read_bytes()).stdout == from_file.stdout


def test_in_place_keeps_how_the_file_was_saved(batchml, tmp_path):
    def saved(text):
        return text.replace("\n", "\r\n").encode("utf-16")

    (file := tmp_path / "job.yaml").write_bytes(saved(JOB.read_text()))
    file.chmod(0o640)
    assert batchml("prepare", "-i", file, *RESEARCH).stdout == ""
    assert file.read_bytes() == saved(batchml("prepare", JOB, *RESEARCH).stdout)
    assert file.stat().st_mode & 0o777 == 0o640


def test_refused_job_exits_with_1_and_is_left_alone(batchml, tmp_path):
    original = (EXAMPLES / "cannot-run/too-large.yaml").read_bytes()
    (file := tmp_path / "job.yaml").write_bytes(original)
    result = batchml("prepare", "-i", file, *RESEARCH)
    assert (result.exit_code, result.stdout, file.read_bytes()) == (1, "", original)
    assert "job.yaml:2: error [gang-fits-queue]" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (("prepare", "absent.yaml", *RESEARCH), 2, "absent.yaml: cannot read it"),
        (("prepare", JOB, "--team", "reserch", "--stack", "sandbox"), 2, "did you mean research"),
        (("prepare", JOB, "--team", "research"), 2, "or pass --stack"),
        (("render", "--stack", "sandbx"), 2, "did you mean sandbox"),
        (("render", "--stack", JOB), 2, "config has no batchml:platform"),
        (("sandbox", "status"), 1, "batchml sandbox up"),
        (("sandbox", "kubectl", "get", "pods"), 1, "batchml sandbox up"),
    ],
)
def test_errors_have_a_fix_and_a_status(batchml, arguments, status, message):
    result = batchml(*arguments)
    assert result.exit_code == status
    assert message in result.stderr


def test_sandbox_refuses_a_stack_of_a_real_cluster(batchml, tmp_path):
    result = batchml("sandbox", "up", "--stack", write_stack(tmp_path / "prod.yaml", config()))
    assert (result.exit_code, "mode: sandbox" in result.stderr) == (2, True)


def test_render_is_repeatable_and_prints_no_key(batchml, tmp_path):
    stack = write_stack(tmp_path / "prod.yaml", config({"operators": []}))
    text = batchml("render", "--stack", stack).stdout
    assert batchml("render", "--stack", stack).stdout == text
    assert text.startswith("# Release/volcano in namespace volcano-system: chart volcano 1.15.1")
    secrets = [obj["data"] for obj in yaml.safe_load_all(text) if obj["kind"] == "Secret"]
    assert secrets == [{"tls.crt": "", "tls.key": ""}] * 2


def test_commands_do_not_import_pulumi():
    command = [sys.executable, "-X", "importtime", "-m", "pulumi_batchml.cli", "prepare", JOB]
    done = subprocess.run(
        [*command, *RESEARCH], cwd=ROOT, capture_output=True, text=True, check=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "pydantic" in imported
    assert not imported & {"pulumi", "kubernetes", "rattler"}
