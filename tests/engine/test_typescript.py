"""The SDK that Pulumi generates from the plugin's schema, under tsc and on the real engine."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from pulumi_batchml.components.plugin.provider import ComponentProvider
from pulumi_batchml.sandbox.engine import Engine
from pulumi_batchml.sandbox.programs import all_programs
from pulumi_batchml.spec.stack_file import load_any_stack
from tests.support.docs import blocks
from tests.support.paths import EXAMPLES, ROOT
from tests.support.stacks import stack_config
from tests.support.typescript import sdk_generator

pytestmark = pytest.mark.live

IMPORTS = """
import * as pulumi from "@pulumi/pulumi";
import * as batchml from "./sdk/nodejs";
"""

# Each is the example with one change, and what tsc must say of it.
MISTAKES = {
    "misspelt-key": ("maxNodes:", "maxNode:", "Did you mean to write 'maxNodes'"),
    "missing-key": ("maxNodes: 8,", "", "Property 'maxNodes' is missing"),
    "text-for-a-number": ("{ h100: 8 }", '{ h100: "8" }', "'string' is not assignable"),
    "unknown-scheduler": ('"volcano"', '"slurm"', "'\"slurm\"' is not assignable"),
    "output-for-a-size": ("maxNodes: 8", "maxNodes: pulumi.output(8)", "to type 'number'"),
    "unknown-output": ("research.namespace", "research.name", "'name' does not exist"),
}

# The Automation API serves the program itself, so that no language host is needed.
PREVIEW = """
const { LocalWorkspace } = require("@pulumi/pulumi/automation");

async function main() {
    const exported = { clusterName: "ml-prod", nodeRole: "ml-node", reservation: "cr-0a1b" };
    const base = { stackName: "typescript", projectName: "base", program: async () => exported };
    await (await LocalWorkspace.createOrSelectStack(base)).up();

    const program = async () => require("./index");
    const own = { stackName: "typescript", projectName: "in-typescript", program };
    const stack = await LocalWorkspace.createOrSelectStack(own, { workDir: "." });
    await stack.setConfig("base", { value: "organization/base/typescript" });
    console.log((await stack.preview({ diff: true })).stdout);
}

main().catch((error) => {
    console.log(error.message);
    process.exit(1);
});
"""


def run(folder, *command, env=None):
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.run(command, cwd=folder, env=env, timeout=900, **output)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A copy of the example, with its packages and the SDK."""
    assert shutil.which("npm"), "these tests need Node.js 20 or later, and npm"
    root, ignore = (
        tmp_path_factory.mktemp("checkout"),
        shutil.ignore_patterns("node_modules", "sdk"),
    )
    shutil.copytree(ROOT / "components", root / "components")
    folder = shutil.copytree(EXAMPLES / "typescript", root / "examples/typescript", ignore=ignore)
    (schema := root / "schema.json").write_text(ComponentProvider().schema)
    install = ("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund")
    for command in ((sdk_generator(), schema, "sdk/nodejs"), install):
        done = run(folder, *command)
        assert done.returncode == 0, done.stdout
    return folder


def tsc(project, *arguments):
    return run(project, "node_modules/.bin/tsc", *arguments)


def type_check(project, programs):
    for name, text in programs.items():
        (project / f"{name}.ts").write_text(text)
    settings = {"extends": "./tsconfig.json", "files": [f"{name}.ts" for name in programs]}
    (project / "others.json").write_text(json.dumps(settings))
    return tsc(project, "--noEmit", "--project", "others.json")


def test_the_example_the_docs_and_the_shipped_stacks_type_check(project):
    (documented,) = blocks(ROOT / "docs/components.md", "typescript")
    programs = {"example": (project / "index.ts").read_text(), "documented": documented}
    for name in ("dev", "staging", "prod", "sandbox"):
        arguments = json.dumps({"spec": stack_config(name)})
        programs[name] = f'{IMPORTS}new batchml.BatchPlatform("ml", {arguments});'
    fleet = load_any_stack(EXAMPLES / "federation/Pulumi.fleet.yaml").config["batchml:federation"]
    programs["fleet"] = f'{IMPORTS}new batchml.Federation("fleet", {json.dumps({"spec": fleet})});'
    result = type_check(project, programs)
    assert result.returncode == 0, result.stdout


def test_a_wrong_program_fails_the_type_check(project):
    example = (project / "index.ts").read_text()
    wrong = {name: example.replace(right, typo) for name, (right, typo, _) in MISTAKES.items()}
    result = type_check(project, wrong)
    assert result.returncode != 0
    for name, (*_, message) in MISTAKES.items():
        assert re.search(rf"^{name}\.ts.*{re.escape(message)}", result.stdout, re.M), result.stdout


def test_the_example_previews_with_another_stacks_outputs(project, bare_home):
    assert tsc(project).returncode == 0
    env = Engine(bare_home, all_programs()).environment()
    # The engine would ask the inline program's server to start the plugin, which it cannot.
    starter = project / "../../components/pulumi-resource-batchml"
    starter.write_text(f'#!/bin/sh\nexec "{sys.executable}" "$(dirname "$0")/__main__.py" "$@"\n')
    starter.chmod(0o755)

    result = run(project, "node", "--eval", PREVIEW, env=env)
    assert result.returncode == 0, result.stdout
    assert "batchml:index:GangPool$kubernetes:karpenter.sh/v1:NodePool::h100:h100" in result.stdout
    assert "::research:research-h100" in result.stdout
    assert re.search(
        r'capacityReservationSelectorTerms: \[\s+\[0\]: \{\s+id: "cr-0a1b"', result.stdout
    )
