"""Users' programs under mypy and pyright, each strict and with no plugin."""

import ast
import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.docs import blocks
from tests.support.mocks import Recorder
from tests.support.paths import EXAMPLES, ROOT
from tools import spec_keywords

HERE = Path(__file__).parent
# What the pages take for granted.
PRELUDE = 'import pulumi\n\nk8s = karmada = pulumi.ProviderResource("kubernetes", "theirs")\n'
# These would take most of the time, so both checkers take all that is in them for Any.
LARGE = ("pulumi_aws", "pulumi_eks", "pulumi_kubernetes", "kubernetes", "botocore", "moto")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    for page in [ROOT / "README.md", *ROOT.glob("*/*.md")]:
        if written := blocks(page, "python"):
            name = f"{page.parent.name}_{page.stem}.py".replace("-", "_")
            (folder / name).write_text(PRELUDE + "\n".join(written))
    for program in [*EXAMPLES.glob("*/__main__.py"), ROOT / "stacks/__main__.py"]:
        shutil.copy(program, folder / f"example_{program.parent.name}.py".replace("-", "_"))
    for name in ("right.py", "wrong.py"):
        shutil.copy(HERE / name, folder)
    assert {"docs_components.py", "example_own_stack.py"} < {one.name for one in folder.iterdir()}
    return folder


def run(folder, *command):
    # Or pyright's launcher would ask PyPI for a newer release.
    settings = os.environ | {"PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"}
    done = subprocess.run(
        [sys.executable, "-m", *command], cwd=folder, env=settings, capture_output=True, text=True
    )
    assert done.returncode == 1, done.stdout + done.stderr
    return done.stdout


def mypy(folder):
    skipped = ",".join(f"{name}.*" for name in LARGE)
    (folder / "mypy.ini").write_text(
        f"[mypy]\nstrict = True\n[mypy-{skipped}]\nfollow_imports = skip\n"
    )
    printed = run(folder, "mypy", f"--cache-dir={ROOT / '.mypy_cache/users'}", "--output=json", ".")
    found = map(json.loads, printed.splitlines())
    return {
        (one["file"], one["line"]): one["message"] for one in found if one["severity"] == "error"
    }


def pyright(folder):
    (stubs := folder / ".stubs").mkdir()
    for name in LARGE:
        (stubs / f"{name}.pyi").write_text(
            "from typing import Any\ndef __getattr__(name: str) -> Any: ...\n"
        )
    strict = {"typeCheckingMode": "strict", "reportDuplicateImport": False, "stubPath": stubs.name}
    (folder / "pyrightconfig.json").write_text(json.dumps(strict))
    printed = run(folder, "pyright", "--outputjson", "--pythonpath", sys.executable)
    return {
        (Path(one["file"]).name, one["range"]["start"]["line"] + 1): one["message"]
        for one in json.loads(printed)["generalDiagnostics"]
    }


@pytest.mark.live
@pytest.mark.parametrize("checker", [mypy, pyright])
def test_a_checker_finds_every_fault_and_nothing_else(project, checker):
    function = ast.parse((HERE / "wrong.py").read_text()).body[-1]
    faults = {("wrong.py", statement.lineno) for statement in function.body}
    found = checker(project)
    assert {place: text for place, text in found.items() if place not in faults} == {}
    assert faults - found.keys() == set()


def test_what_the_checkers_take_also_runs():
    made = Recorder().run(lambda: runpy.run_path(str(HERE / "right.py")))
    assert made.inputs["kubernetes", "ml"]["clusterIdentifier"] == "ml-prod"


def test_the_constructors_types_are_current():
    assert spec_keywords.STUB.read_text() == spec_keywords.stub(), "run ./dev generate"


def test_every_spec_has_its_constructor_spelt_out():
    source = "".join(file.read_text() for file in spec_keywords.STUB.parent.glob("*.py"))
    written = [
        one.name for one in ast.parse(spec_keywords.STUB.read_text()).body if hasattr(one, "name")
    ]
    assert [name for name in written if f"Unpack[keywords.{name}]" not in source] == ["_NoText"]
