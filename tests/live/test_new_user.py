"""The docs' commands that need a sandbox, word for word."""

import os
import re
import subprocess

import pytest

from pulumi_batchml.locations import cache_dir
from pulumi_batchml.sandbox.programs import all_programs
from tests.support.docs import blocks
from tests.support.installs import built_wheel
from tests.support.paths import ROOT

pytestmark = [pytest.mark.live, pytest.mark.slow]


def run(script, folder, tmp_path):
    all_programs()
    own = {"BATCHML_CACHE": str(cache_dir()), "BATCHML_SANDBOX": str(tmp_path / "sandbox")}
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"} | own
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", f"trap 'batchml sandbox down' EXIT\n{script}"],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_a_new_project_runs_its_job_in_the_sandbox(tmp_path, origin):
    repository = ROOT.as_uri().replace("file://", "git+file://localhost")  # pip wants a host.
    source = built_wheel(tmp_path).as_uri() if origin == "wheel" else repository
    install, *steps = blocks(ROOT / "docs/getting-started.md", "sh")[:4]
    script = "".join([re.sub(r"SOURCE=\S+", f"SOURCE={source}", install), *steps])
    done = run(script, tmp_path, tmp_path)
    assert len(re.findall(r"pod/train-worker-\d +\S+ +Running", done.stdout)) == 2
    assert source in (tmp_path / "my-platform/requirements.txt").read_text()


def test_the_sandbox_page_and_the_rehearsal_from_python(tmp_path):
    up, *others, _ = blocks(ROOT / "docs/sandbox.md", "sh")[0].splitlines(keepends=True)
    (tmp_path / "rehearse.py").write_text(blocks(ROOT / "docs/rehearse.md", "python")[0])
    script = "".join([up, f"python {tmp_path / 'rehearse.py'}\n", *others])
    assert "mpijob.kubeflow.org/allreduce created" in run(script, ROOT, tmp_path).stdout
