import json
import re
import shlex
from contextlib import chdir

import click
import pulumi
import pulumi_kubernetes
import pytest
import yaml
from click.testing import CliRunner

from pulumi_batchml.check.settings import CheckSettings
from pulumi_batchml.cli.main import main
from pulumi_batchml.commands.prepare.preflight import checked_plan
from pulumi_batchml.core.kube.objects import merge_patch
from pulumi_batchml.core.model import versions
from pulumi_batchml.integrations.karmada.chart import GATES
from pulumi_batchml.plan.guard.lock import UNLOCK
from pulumi_batchml.policy.evaluation import PackSettings
from pulumi_batchml.spec.parse import parse_platform
from tests.support.builders import config, prepared, pytorch_job, spec
from tests.support.docs import blocks
from tests.support.mocks import Recorder
from tests.support.paths import ROOT
from tests.support.stacks import stack_config
from tools.embed_scripts import embedded
from tools.generate_reference import generated

FOLDERS = ("components", "examples", "policies", "stacks")
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES += [ROOT / folder / "README.md" for folder in FOLDERS]


def yaml_blocks(page):
    return [yaml.safe_load(block) for block in blocks(ROOT / page, "yaml")]


def test_reference_pages_are_current():
    for name, text in generated().items():
        assert (ROOT / "docs" / name).read_text() == text, "run ./dev generate"


def test_each_copy_of_an_example_script_is_current():
    copies = embedded()
    assert ROOT / "examples/jobs/pytorchjob.yaml" in copies
    for file, text in copies.items():
        assert file.read_text() == text, "run python -m tools.embed_scripts"


def test_readme_stack_passes_the_checks():
    (stack,) = yaml_blocks("README.md")
    spec = parse_platform(stack["config"]["batchml:platform"], None)
    assert checked_plan(spec, ROOT / "stacks").warnings == []


def test_data_jobs_of_the_docs_pass_the_checks():
    (operators,) = yaml_blocks("docs/ray-and-spark.md")
    jobs = {"teams": {"research": {"jobs": ["examples/data-jobs"]}}}
    platform = config(merge_patch(operators | {"scheduler": "yunikorn"}, jobs))
    assert checked_plan(parse_platform(platform, "us-west-2"), ROOT).warnings == []


def test_operating_keys_pass_the_checks():
    keys, replaced = yaml_blocks("docs/operating.md")
    assert parse_platform(stack_config("prod", replaced), "us-west-2").cluster.replace == "ml-prod"
    platform = config(keys | {"karpenter": {"featureGates": {"nodeRepair": True}}})
    assert checked_plan(parse_platform(platform, "us-west-2"), ROOT).warnings == []
    assert UNLOCK in (ROOT / "docs/operating.md").read_text()


def test_first_job_fits_the_first_stack_and_dev():
    (stack,) = yaml_blocks("docs/eks.md")
    job = yaml.safe_load((ROOT / "examples/first-job.yaml").read_text())
    for platform in (stack["config"]["batchml:platform"], stack_config("dev")):
        spec = parse_platform(platform, "us-west-2")
        assert checked_plan(spec, ROOT / "stacks").warnings == []
        assert prepared(job, spec, "dev")["spec"]["queue"].endswith("a10g")


def test_aws_pages_pass_the_checks_and_name_the_pinned_versions():
    stack, adoption, source = yaml_blocks("docs/existing-cluster.md")
    stack = merge_patch(stack, {"config": {"batchml:platform": adoption}})
    described, zoned, reserved, team, _, overrides, containers = yaml_blocks("docs/aws.md")
    pool = described | reserved | {"maxNodes": 1, "zone": "us-west-2a"}
    patch = {"cluster": source, "teams": team, "pools": {"next": pool, "wide": zoned}}
    platform = merge_patch(
        stack["config"]["batchml:platform"], patch | merge_patch(overrides, containers)
    )
    assert checked_plan(parse_platform(platform, "us-west-2"), ROOT / "stacks").warnings == []

    text = (ROOT / "docs/aws.md").read_text()
    installed = "Karpenter Volcano YuniKorn training KubeRay Spark NVIDIA EFA DCGM"
    pinned = {one.title.split()[0]: one.version for one in versions.UPSTREAMS}
    for name in installed.split():
        assert f"| {pinned[name]} |" in text


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("folder", FOLDERS[1:])
def test_a_folders_readme_links_to_all_that_it_holds(folder):
    targets = re.findall(r"\]\(([^)]+)", (ROOT / folder / "README.md").read_text())
    held = {path.name for path in (ROOT / folder).glob("[!_.]*")} - {"README.md"}
    assert held - set(targets) == set()


def test_commands_of_the_folders_readmes_run(monkeypatch):
    monkeypatch.chdir(ROOT)
    written = [words for folder in FOLDERS for words in commands_in(ROOT / folder / "README.md")]
    failed = [words for words in written if CliRunner().invoke(main, words).exit_code]
    assert len(written) > len(failed)
    assert failed == [["check", "examples/any-cluster"]]


def test_lock_files_hold_no_urls():
    assert "://" not in (ROOT / "requirements.lock").read_text()
    assert '"resolved"' not in (ROOT / "examples/typescript/package-lock.json").read_text()


def test_karmada_guide_has_the_examples_stack_and_every_gate():
    example = (ROOT / "examples/federation/Pulumi.fleet.yaml").read_text()
    assert yaml_blocks("docs/karmada.md") == [yaml.safe_load(example)]
    gates = {f"{name}={str(on).lower()}" for own in GATES.values() for name, on in own.items()}
    assert set(re.findall(r"`(\w+=\w+)`", (ROOT / "docs/karmada.md").read_text())) == gates


@pytest.mark.parametrize("page", ["README.md", "docs/karmada.md"])
def test_docs_show_what_the_check_prints(monkeypatch, page):
    monkeypatch.chdir(ROOT)
    command, shown = re.search(
        r"\$ batchml (.*?)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL
    ).groups()
    assert shown in CliRunner().invoke(main, command.split()).stdout


def test_settings_in_the_docs_are_valid():
    (settings,) = yaml_blocks("docs/check.md")
    assert CheckSettings.model_validate(settings).waivers
    config = re.search(r"```json\n(.*?)```", (ROOT / "docs/policy-packs.md").read_text(), re.DOTALL)
    assert PackSettings.model_validate(json.loads(config[1])["settings"]).levels


@pytest.mark.parametrize("page", ["docs/trainer.md"])
def test_train_jobs_pass_the_checks_on_the_platforms_of_the_docs(page):
    (keys,) = yaml_blocks(page)
    platform = config(keys | {"teams": {"research": {"jobs": ["examples/trainer-jobs"]}}})
    (warning,) = checked_plan(parse_platform(platform, "us-west-2"), ROOT).warnings
    assert "deepspeed-runtime" in warning.fault.problem  # The pool has EFA, and that image has not.


def commands_in(page):
    text = "\n".join([*blocks(page, "sh"), *blocks(page, "console")]).replace("\\\n", " ")
    for found in re.findall(r"(?:^|\$ |\| |\./dev )batchml ([^|#>&\n)]*)", text, re.MULTILINE):
        yield shlex.split(found)


def test_every_command_in_the_docs_has_those_options():
    written = [words for page in PAGES for words in commands_in(page)]
    assert len(written) > 30
    for words in written:
        command, context = main, click.Context(main, **main.context_settings)
        while isinstance(command, click.Group) and not words[0].startswith("-"):
            _, command, words = command.resolve_command(context, words)
            context = click.Context(command, context, **command.context_settings)
        command.make_parser(context).parse_args(words)


# A live test runs that of rehearse.md.
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page, "python") and page.stem != "rehearse"],
    ids=lambda page: page.stem,
)
def test_python_in_the_docs_builds_components(page, tmp_path):
    (tmp_path / "jobs").mkdir()
    (tmp_path / "jobs/train.yaml").write_text(yaml.safe_dump(pytorch_job()))

    def program():
        settings = {f"{pulumi.get_project()}:platform": json.dumps(spec().as_config())}
        pulumi.runtime.set_all_config(settings)
        provider = pulumi_kubernetes.Provider("theirs")
        names = {"pulumi": pulumi, "k8s": provider, "karmada": provider}
        for block in blocks(page, "python"):
            exec(block, names)

    with chdir(tmp_path):
        made = Recorder().run(program)
    assert any(request.type.startswith("kubernetes:") for request in made.requests.values())


def test_the_researchers_job_and_commands_work_on_a_new_project(tmp_path):
    page = ROOT / "docs/researchers.md"
    with chdir(tmp_path):
        CliRunner().invoke(main, ["init"])
        (tmp_path / "train.yaml").write_text(blocks(page, "yaml")[0])
        offline = [words for words in commands_in(page) if words[0] in ("capacity", "prepare")]
        assert len(offline) == 2
        for words in offline:
            assert CliRunner().invoke(main, [*words, "--stack=dev"]).exit_code == 0
