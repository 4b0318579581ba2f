"""All of the command but the sandbox."""

import json
import os
import re
import signal
from html.parser import HTMLParser

import pytest
import yaml
from click.testing import CliRunner

from pulumi_batchml.cli.main import main
from pulumi_batchml.errors import BatchmlError
from pulumi_batchml.rehearsal import temporary_sandbox as throwaway
from pulumi_batchml.rehearsal.report import Event, LogLine, Note, Outcome, Report
from pulumi_batchml.rehearsal.verdict import judge
from tests.rehearsal.results import job, nodes
from tests.support.builders import config, ray_job, volcano_job, write_stack
from tests.support.forgeries import FORGERIES, forged_in
from tests.support.paths import ROOT

MARKUP = '"><script>alert(1)</script><img src=x>&amp;'
JOB = ["job.yaml", "--team=research"]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_stack(tmp_path / "Pulumi.prod.yaml", config({"operators": []}))
    for name, pods in (("job", 2), ("namesake", 1), ("large", 13)):
        (tmp_path / f"{name}.yaml").write_text(yaml.safe_dump(volcano_job(pods)))

    def invoke(*arguments, sandbox=lambda *_: pytest.fail("it started a sandbox")):
        monkeypatch.setattr(throwaway, "rehearse_stack", sandbox)
        return CliRunner().invoke(main, ["rehearse", "--stack=prod", *arguments])

    return invoke


def seeing(name="train", outcome=None):
    def sandbox(stack, jobs, scenario, listener, logs, on_aws=False):
        seen = job(name, 2)
        fleet = nodes(2, seen)
        if outcome:
            seen.fail(outcome, f"lost pod {name}")
        events, notes = [Event(3, name, is_injected=True)], [Note(name, name)]
        return Report(scenario, [seen], judge([seen], fleet), fleet, events, notes)

    return sandbox


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "no team lists jobs"),
        (["--team=reserch"], "did you mean research?"),
        (["job.yaml"], "give --team, one of: research, vision"),
        (["absent.yaml"], "absent.yaml: cannot read it"),
        (["Pulumi.prod.yaml"], "holds no job"),
        ([*JOB, "namesake.yaml"], "has a job of that name in job.yaml:1"),
        ([*JOB, "--warm-nodes=2"], "write it like h100=2"),
        ([*JOB, "--warm-nodes=h10=2"], "did you mean h100?"),
        ([*JOB, "--warm-nodes=h100=17"], "give 0 to 16"),
        ([*JOB, "--warm-nodes=h100=3", "--ec2-capacity=h100=2"], "warm nodes count"),
        ([*JOB, "--timeout=90"], "write it like 30s"),
        ([*JOB, "--html=job.yaml/report.html"], "cannot write to"),
    ],
)
def test_bad_input_is_explained_before_a_sandbox_starts(run, arguments, message):
    result = run(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_job_that_fails_the_checks_is_refused(run):
    result = run("large.yaml", "--team=research")
    assert result.exit_code == 1
    assert "large.yaml:1: error [gang-fits-queue]" in result.stderr


def test_what_cannot_be_rehearsed_is_refused_with_the_reason(run, tmp_path):
    (tmp_path / "ray.yaml").write_text(yaml.safe_dump(ray_job("RayJob")))
    write_stack(tmp_path / "Pulumi.prod.yaml", config({"operators": ["ray"]}))
    result = run("ray.yaml", "--team=research", "--execute")
    assert (result.exit_code, "the sandbox runs no Ray" in result.stderr) == (2, True)
    write_stack(tmp_path / "Pulumi.prod.yaml", config({"guard": {"reconciler": False}}))
    result = run(*JOB, "--fail-pull")
    assert (result.exit_code, "only the reconciler ends" in result.stderr) == (2, True)
    result = run(f"--stack={ROOT}/stacks/Pulumi.prod.yaml", "--fail-pull", "--aws")
    assert (result.exit_code, "wait it out with --timeout 1h" in result.stderr) == (2, True)


@pytest.mark.parametrize("style", ["text", "json"])
def test_a_ranks_log_is_escaped_and_stays_out_of_the_json(run, style):
    def sandbox(stack, jobs, scenario, listener, *rest):
        listener(LogLine(1, "loss\t1\x1b[2J\r##[error]", pod="train-0"))
        return seeing()(stack, jobs, scenario, listener, *rest)

    result = run(*JOB, "--execute", f"--format={style}", sandbox=sandbox)
    line = r"train-0 | loss    1\x1b[2J\r##\x5berror]"
    assert (line in result.stdout, line in result.stderr) == (style == "text", style == "json")


@pytest.mark.parametrize(
    ("outcome", "status"), [(None, 0), (Outcome.EVICTED, 1), (Outcome.COMMAND_FAILED, 4)]
)
def test_exit_status_follows_the_verdict(run, outcome, status):
    result = run(*JOB, sandbox=seeing(outcome=outcome))
    assert result.exit_code == status
    assert re.search(rf"Job team/train +2.0 s +2 gpu +2 gpu +{outcome or 'ran'}\n", result.stdout)
    assert ("The promise was broken" in result.stdout) == (status == 1)


def test_failed_sandbox_and_ctrl_c_are_no_verdict(run):
    def fail(*_):
        raise BatchmlError("pulumi failed")

    usual = signal.getsignal(signal.SIGTERM)
    assert run(*JOB, sandbox=fail).exit_code == 3
    assert run(*JOB, sandbox=lambda *_: os.kill(os.getpid(), signal.SIGTERM)).exit_code == 143
    assert signal.getsignal(signal.SIGTERM) == usual


def test_every_json_key_and_outcome_is_documented(run):
    report = json.loads(run(*JOB, "--format=json", "--warm-nodes=h100=1", sandbox=seeing()).stdout)
    assert report["scenario"]["warmNodes"] == {"h100": 1}
    entries = [value[0] for value in report.values() if isinstance(value, list)]
    names = {*report, *report["scenario"], *(key for entry in entries for key in entry), *Outcome}
    page = (ROOT / "docs/rehearse.md").read_text()
    assert [name for name in names if f"`{name}`" not in page] == []


def test_page_keeps_text_as_text_and_fetches_nothing(run, tmp_path):
    class Page(HTMLParser):
        def handle_starttag(self, tag, attributes):
            names.update([tag, *dict(attributes)])

        def handle_data(self, data):
            texts.append(data)

    names, texts = set(), []
    run(*JOB, "--html=out/report.html", sandbox=seeing(MARKUP, Outcome.EVICTED))
    Page().feed(html := (tmp_path / "out/report.html").read_text())
    assert f"Job team/{MARKUP}" in texts
    assert not names & {"script", "img", "link", "src", "href"}
    assert "url(" not in html


def test_a_name_forges_nothing_in_any_format(run, tmp_path):
    sandbox = seeing("".join(FORGERIES), Outcome.EVICTED)
    for style in ("text", "json"):
        output = run(*JOB, f"--format={style}", "--html=report.html", sandbox=sandbox).output
        assert "FORGED" in output
        assert not forged_in(output + (tmp_path / "report.html").read_text())
