"""batchml check, explain and capacity, as a user runs them."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from pulumi_batchml.check.rules.registry import BY_ID
from tests.cli.checking import batchml, report, rules, write
from tests.rules.cases.case import VOLCANO
from tests.support import clusters as c
from tests.support.builders import WITH_DEADLINE, config, prepared, pytorch_job, write_stack
from tests.support.paths import EXAMPLES, ROOT

TOO_LARGE, PARTIAL = c.vcjob(9, name="large"), c.vcjob(name="partial", minAvailable=2)


@pytest.fixture(autouse=True)
def repository(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    write("cluster/platform.yaml", *VOLCANO)
    write_stack(tmp_path / ".stack.yaml", config(WITH_DEADLINE))


def test_exit_status():
    assert rules(".", write("jobs/ok.yaml", c.vcjob()), "--strict") == (0, [])
    write("jobs/partial.yaml", PARTIAL)
    assert (rules(".")[0], rules(".", "--strict")[0]) == (0, 1)
    write("jobs/large.yaml", TOO_LARGE)
    assert rules(".") == (1, ["gang-fits-queue", "gang-min-partial"])
    assert rules(".", "absent.yaml") == (
        2,
        ["file-readable", "gang-fits-queue", "gang-min-partial"],
    )


def test_json_has_the_contracts_keys_and_each_gangs_answer():
    lost = c.vcjob(template=c.pod(tolerations=[]), name="lost")
    lines = write("jobs.yaml", c.vcjob(), lost).read_text().split("\n")
    _, document = report(".")
    (found,) = document["findings"]
    assert found.pop("problem").startswith("worker does not tolerate the taint dedicated")
    assert found == {
        "rule": "gang-matches-pool",
        "severity": "error",
        "object": "Job/lost",
        "namespace": "ml",
        "related": ["NodePool/gpu"],
        "relatedPlaces": [
            {
                "object": "NodePool/gpu",
                "namespace": None,
                "file": "cluster/platform.yaml",
                "line": 1,
            }
        ],
        "file": "jobs.yaml",
        "line": lines.index("    template:", lines.index("---")) + 1,
        "fix": "add the toleration {key: dedicated, operator: Exists}",
    }
    answers = [(gang["fit"], gang["nodes"]) for gang in document["gangs"]]
    assert answers == [("fits", {"gpu": 4}), ("cannot fit", None)]


def test_a_job_alone_is_undecided_and_says_what_is_missing():
    result = batchml("check", "-", "--strict", stdin=json.dumps(c.vcjob()))
    assert result.exit_code == 0
    assert "<stdin>:1: undecided [gang-matches-pool] Job ml/train" in result.stdout
    assert "queue training, which is not in the input" in result.stdout
    assert "1 gang: 0 can fit, 0 cannot, 1 undecided" in result.stdout
    assert rules("cluster", write("job.yaml", c.vcjob(queue="other")), "--complete")[0] == 1


def test_sarif():
    write("my jobs/a.yaml", TOO_LARGE, PARTIAL)
    write(
        ".batchml.yaml",
        {"waivers": [{"rule": "gang-min-partial", "object": "Job/partial", "reason": "elastic"}]},
    )
    (run,) = json.loads(batchml("check", Path.cwd(), "--format=sarif").stdout)["runs"]
    assert [rule["id"] for rule in run["tool"]["driver"]["rules"]] == list(BY_ID)
    error, waived = run["results"]
    assert (error["ruleId"], error["level"]) == ("gang-fits-queue", "error")
    assert error["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "my%20jobs/a.yaml"},
        "region": {"startLine": 1},
    }
    assert waived["suppressions"] == [{"kind": "external", "justification": "elastic"}]


@pytest.mark.parametrize("style", ["github", "text"])
def test_an_objects_text_cannot_pass_for_a_command(style):
    write("a,b.yaml", c.vcjob(queue="x\n::error::forged\x1b[2J"))
    lines = batchml("check", ".", f"--format={style}").stdout.splitlines()
    commands = [line for line in lines if line.lstrip().startswith("::")]
    assert "\x1b" not in "".join(lines)
    assert len(commands) == (style == "github")
    assert all(
        line.startswith("::warning file=a%2Cb.yaml,line=1,title=gang-queue-exists%3A Job/train::")
        for line in commands
    )


def test_a_folder_skips_what_is_no_manifest_and_names_what_is_broken():
    write("jobs/large.yaml", TOO_LARGE)
    for name, text in {
        "README.md": "apiVersion: x\nkind: y",
        "mkdocs.yml": "a: !!python/name:b.c",
        "package.json": '{"kind": "module"}',
        "node_modules/a.yaml": "apiVersion: [\nkind: a",
        "chart/templates/job.yaml": "apiVersion: v1\nkind: Pod\n{{- if .Values.a }}\n",
        "chart/templates/quoted.yaml": 'apiVersion: v1\nkind: Pod\nspec:\n  a: "{{ .Values.a }}"',
        "prod/kustomization.yaml": "patches: [{path: more.yaml}]",
        "prod/more.yaml": "apiVersion: batch.volcano.sh/v1alpha1\nkind: Job\nspec: {}",
    }.items():
        write(name).write_text(text)
    Path("logo.json").write_bytes(b"\x89PNG\xff")
    status, document = report(".")
    found = [(one["file"], one["line"], one["rule"]) for one in document["findings"]]
    assert found == [
        ("chart/templates/job.yaml", 3, "file-readable"),
        ("chart/templates/quoted.yaml", 4, "file-readable"),
        ("jobs/large.yaml", 1, "gang-fits-queue"),
    ]
    assert (status, document["summary"]["skipped"]) == (1, 6)
    assert rules(".", "--exclude", "chart/") == (1, ["gang-fits-queue"])
    above = ("--exclude", Path.cwd().name, "--exclude", ".*", "--exclude", "*/templates")
    assert rules(Path.cwd(), *above) == (1, ["gang-fits-queue"])


def test_no_gang_is_said_to_fit_beside_a_queue_that_cannot_be_read():
    write("cluster/platform.yaml", c.pool(), c.queue(capability={"memory": "9GB"}), c.vcjob())
    assert [gang["fit"] for gang in report(".")[1]["gangs"]] == ["undecided"]


def test_nothing_to_check_is_said():
    result = batchml(
        "check", write("web.yaml", c.obj("v1", "Service", "web"), c.pool()), "--strict"
    )
    assert (result.exit_code, "nothing was checked" in result.stdout) == (0, True)
    empty = batchml("check", "-", "--strict", "--format=json", stdin="")
    assert (empty.exit_code, "holds no Kubernetes object" in empty.stderr) == (1, True)
    assert rules("web.yaml", "--gang-pool=gpu") == (0, ["gang-pool-drift"])


def test_a_waiver_covers_one_rule_on_one_object():
    write("jobs.yaml", TOO_LARGE, c.vcjob(9, name="other"))
    waivers = [
        {"rule": rule, "object": "Job/large", "reason": "the quota grows on Monday"}
        for rule in ("gang-fits-queue", "gang-min-partial")
    ]
    _, document = report(".", "--config", write(".other.yaml", {"waivers": waivers}))
    assert [found["object"] for found in document["findings"]] == ["Job/other"]
    assert [found["reason"] for found in document["waived"]] == ["the quota grows on Monday"]
    assert document["notes"] == ["the waiver of gang-min-partial for Job/large matches no finding"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"reason": None}, ".batchml.yaml:2: settings.waivers[0].reason: is missing"),
        ({"reason": " "}, "say why"),
        ({"rule": "gang-fit-queue"}, "did you mean gang-fits-queue?"),
        ({"object": "Job/*"}, "is not one object"),
        ({"rule": "file-readable"}, "cannot be waived"),
        ({"until": "never"}, "unknown key"),
    ],
)
def test_a_bad_waiver_is_refused(change, message):
    waiver = {"rule": "gang-fits-queue", "object": "Job/large", "reason": "because"} | change
    write(".batchml.yaml", {"waivers": [{key: value for key, value in waiver.items() if value}]})
    result = batchml("check", ".")
    assert (result.exit_code, message in result.stderr) == (2, True)


def test_a_baseline_lets_old_findings_pass_and_no_new_one():
    write("jobs.yaml", TOO_LARGE, PARTIAL)
    assert rules(".", "--strict", "--write-baseline=old.json") == (0, [])
    Path("jobs.yaml").unlink()
    write("moved.yaml", c.vcjob(), TOO_LARGE, c.vcjob(9, name="new"))
    status, document = report(".", "--baseline=old.json")
    assert (status, [found["object"] for found in document["findings"]]) == (1, ["Job/new"])
    assert document["notes"] == ["1 of the baseline's findings are gone; write it again"]


def test_a_baseline_never_overwrites_another_file():
    before = write("jobs.yaml", TOO_LARGE).read_text()
    result = batchml("check", ".", "--write-baseline=jobs.yaml")
    assert (result.exit_code, Path("jobs.yaml").read_text()) == (2, before)


def test_against_a_stack():
    stack = ("--stack", ".stack.yaml", "--strict")
    assert rules(*stack) == (0, [])
    assert rules(write("ready.yaml", prepared(pytorch_job(12))), *stack) == (0, [])
    assert "gang-matches-pool" in rules(plain := write("plain.yaml", pytorch_job(12)), *stack)[1]
    assert rules(plain, *stack, "--team=research") == (0, [])
    assert rules(plain, *stack, "--team=vision") == (1, ["gang-fits-queue"])
    astray = c.edited(prepared(pytorch_job(2)), "metadata.namespace", "vision")
    assert rules(write("astray.yaml", astray), *stack) == (1, ["gang-uses-own-queue"])


def test_a_stacks_own_jobs_are_checked_for_their_teams():
    shutil.copytree(EXAMPLES / "cannot-run", "large")
    write_stack(
        Path(".stack.yaml"),
        config(WITH_DEADLINE | {"teams": {n: {"jobs": ["large"]} for n in ("research", "vision")}}),
    )
    for paths in ((), ("large",)):
        (found,) = report(*paths, "--stack=.stack.yaml")[1]["findings"]
        assert (found["namespace"], found["file"], found["line"]) == (
            "vision",
            "large/too-large.yaml",
            2,
        )


def test_capacity_is_the_largest_gang_that_passes():
    rows = json.loads(batchml("capacity", "--stack=.stack.yaml", "--format=json").stdout)[
        "capacity"
    ]
    assert [
        (row["team"], row["pool"], row["nodes"], row["gpus"]) for row in rows if row["gpus"]
    ] == [
        ("research", "h100", 12, 96),
        ("vision", "h100", 4, 32),
    ]
    for row in rows:
        largest = row["largestPod"]
        more_cpu = largest | {"cpu": f"{int(largest['cpu'][:-1]) + 1}m"}
        for pods, size, status in (
            (row["nodes"], largest, 0),
            (row["nodes"] + 1, largest, 1),
            (1, more_cpu, 1),
        ):
            write("job.yaml", pytorch_job(pods, gpus=0, requests=size))
            assert rules("job.yaml", "--stack=.stack.yaml", "--team", row["team"])[0] == status
    assert "research-h100" not in batchml("capacity", "--stack=.stack.yaml", "--team=vision").stdout


@pytest.mark.parametrize("scheduler", ["volcano", "yunikorn", "coscheduling"])
def test_capacity_tells_the_quota_and_what_may_be_borrowed(scheduler):
    teams = {
        "research": {"quota": {"h100": 8}, "borrow": {"h100": 2}, "gangSlots": {"h100": [4, 4]}},
        "vision": {"quota": {"h100": {"gpus": 12}}},
        "interns": {"quota": {"h100": {"gpus": 2}}},
    }
    write_stack(Path("shared.yaml"), config({"scheduler": scheduler, "teams": teams}))
    rows = json.loads(batchml("capacity", "--stack=shared.yaml", "--format=json").stdout)
    rows = [row for row in rows["capacity"] if row["gpus"]]
    keys = ("nodes", "gpus", "quota", "borrow", "preemptible", "slots")
    assert [[*map(row.get, keys), int(row["largestPod"][c.GPU])] for row in rows] == [
        [10, 80, 8, 2, 10, None, 8],
        [1, 12, 1.5, 0, 10, None, 8],
        [1, 2, 0.25, 0, 10, None, 2],
    ]
    shown = batchml("capacity", "--stack=shared.yaml", "--team=interns").stdout.splitlines()
    assert shown[0].split()[3:8] == ["NODES", "GPUS", "QUOTA", "BORROW", "PREEMPTIBLE"]
    assert shown[1].split()[3:9] == ["1", "2", "2", "GPUs", "0", "10"]


def test_capacity_without_the_gate_is_that_of_the_queue():
    write_stack(Path("alone.yaml"), config({"guard": {"reconciler": False}}))
    shown = batchml("capacity", "--stack=alone.yaml", "--team=vision").stdout.splitlines()
    assert shown[0].split()[3:] == ["NODES", "GPUS", "LARGEST", "POD"]
    assert ["vision-h100", "4", "32"] in [line.split()[2:5] for line in shown]


def test_explain():
    assert all(f"  {name} " in batchml("explain").stdout for name in BY_ID)
    assert "Holds for: YuniKorn" in batchml("explain", "yk-gang-hard").stdout
    wrong = batchml("explain", "yk-gang-hart")
    assert (wrong.exit_code, "did you mean yk-gang-hard?" in wrong.stderr) == (2, True)


def test_the_pre_commit_hook_checks_the_repository():
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    write("jobs.yaml", TOO_LARGE)
    _, *command = hook["entry"].split()
    assert batchml(*command, *hook["args"]).exit_code == 1


def test_check_imports_nothing_slow():
    command = [sys.executable, "-X", "importtime", "-m", "pulumi_batchml.cli", "check", "cluster"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "pulumi_batchml.check.rules.registry" in imported
    assert imported.isdisjoint(["pulumi", "pydantic", "kubernetes", "urllib3", "cryptography"])
