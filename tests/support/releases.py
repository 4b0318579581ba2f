"""The source of the last release, from this clone's history."""

import io
import subprocess
import sys
import tarfile

import pytest
import yaml

from tests.support.paths import ROOT

RELEASE = "e91ecda"


def last_release(folder):
    done = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True)
    if done.returncode:
        pytest.skip(f"this clone lacks the commit {RELEASE}")
    with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
        archive.extractall(folder, filter="data")
    return folder


def deploy_by(release, engine, stack):
    """In a sandbox, with the package in the folder that `last_release` gave."""
    engine.load(stack)
    (engine.project / "__main__.py").write_text(
        f"{_importing(release)}pulumi_batchml.run_stack()\n"
    )
    engine.check(engine.run(["up", "--yes", "--skip-preview"]))


def prepared_by(release, stack, job, team, *flags):
    program = f"{_importing(release)}from pulumi_batchml.cli.main import main\nmain()"
    arguments = ["prepare", "-", f"--team={team}", f"--stack={stack.path}", *flags]
    command = [sys.executable, "-c", program, *arguments]
    done = subprocess.run(command, input=yaml.safe_dump(job), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return yaml.safe_load(done.stdout)


def _importing(release):
    return (
        f"import sys\nsys.path.insert(0, {str(release / 'src')!r})\nimport pulumi_batchml\n"
        "assert pulumi_batchml.__file__.startswith(sys.path[0])\n"
    )
