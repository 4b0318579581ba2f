"""What every rule must have, and that none can take the others down."""

import dataclasses
import re
from collections import Counter

import pytest

from pulumi_batchml.check.rules import engine
from pulumi_batchml.check.rules.registry import BY_ID, RULES, run_rules
from pulumi_batchml.check.rules.topics import HoldsFor
from pulumi_batchml.integrations import registry
from tests.rules.cases.case import VOLCANO
from tests.rules.cases.every import CASES
from tests.rules.test_our_platform import GANG_CASES, MOOT_AT_THE_GATE, PLATFORM_CASES
from tests.support import clusters as c
from tools import sample_jobs

# Each of these needs a file, a stack or a fault of ours, and has a test of its own.
TESTED_APART = {
    "controllers-fit-system-nodes",
    "file-readable",
    "gang-keeps-to-own-nodes",
    "gang-uses-own-queue",
    "kind-not-read",
    "neuron-one-device-or-all",
    "preemptible-pod-returns",
    "rule-crashed",
    "yk-gang-fits-slot",
}


def test_every_rule_has_a_case():
    ours = PLATFORM_CASES + GANG_CASES + MOOT_AT_THE_GATE
    tested = {case.rule for case in CASES} | {case[0] for case in ours}
    assert tested == BY_ID.keys() - TESTED_APART


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.id)
def test_rule_has_a_reason_a_fix_and_versions(rule):
    assert re.fullmatch(r"[a-z]+(-[a-z]+)+", rule.id)
    assert rule.reason.endswith(".")
    assert rule.fix.endswith(".")
    assert rule.holds_for


def test_what_a_folder_says_of_a_rule_reaches_it():
    for claim in registry.provided("rules", HoldsFor):
        assert all(claim.release in BY_ID[name].holds_for for name in claim.rule_ids)
    for cause in RULES:
        assert all(cause.id in BY_ID[name].unless for name in cause.explains)


def test_no_finding_is_more_severe_than_its_rule():
    assert [one.rule for one in CASES if one.severity == "error" != BY_ID[one.rule].severity] == []


def test_a_crash_is_reported_and_hides_nothing():
    real = BY_ID["gang-min-partial"]

    def fragile(gang, snapshot):
        yield from real.judge(gang, snapshot) if gang.name != "first" else {}["oops"]

    jobs = [c.vcjob(name=name, minAvailable=2) for name in ("first", "second")]
    rules = [dataclasses.replace(real, judge=fragile), BY_ID["gang-pool-expiry"]]
    objects = [*VOLCANO[1:], c.pool(node={"expireAfter": "1h"}), *jobs]
    found = run_rules(c.snapshot_of(objects), rules)
    assert [(one.rule, one.severity, one.fault.object) for one in found] == [
        ("rule-crashed", "error", "Job/first"),
        ("gang-min-partial", "warning", "Job/second"),
        ("gang-pool-expiry", "warning", "NodePool/gpu"),
    ]
    assert "gang-min-partial crashed: KeyError" in found[0].fault.problem


def test_a_cause_that_many_jobs_share_is_one_finding():
    jobs = [c.pytorch(name=f"job-{number}") for number in range(30)]
    (found,) = c.findings_of([*VOLCANO, c.deployment("training-operator:v1.9.4"), *jobs])
    assert found.fault.object == "Deployment/training-operator"
    assert found.fault.related[:2] == ("PyTorchJob/job-0", "PyTorchJob/job-1")


def test_pools_that_no_gang_can_use_are_left_alone():
    careless = c.edited(c.pool("web", ["m6i.large"], capacity=[]), "spec.disruption", None)
    assert c.findings_of([*VOLCANO, careless, c.vcjob()]) == []
    anywhere = c.vcjob(template=c.pod({"cpu": "1"}, nodeSelector=None))
    faulty = {found.fault.object for found in c.findings_of([*VOLCANO, careless, anywhere])}
    assert "NodePool/web" in faulty


def test_jobs_get_the_same_findings_in_batches(monkeypatch):
    objects = sample_jobs.cluster() + sample_jobs.jobs(90)
    at_once = Counter(map(str, c.findings_of(objects)))
    monkeypatch.setattr(engine, "_BATCH", 7)
    assert Counter(map(str, c.findings_of(objects))) == at_once
    assert len(at_once) > 5
    monkeypatch.setattr(engine, "_BATCH", 1)
    for case in CASES:
        found = {(f.rule, f.severity) for f in c.findings_of(case.bad, case.complete)}
        assert (case.rule, case.severity) in found
