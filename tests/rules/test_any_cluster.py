"""Each rule on clusters that others built: a case that fires it, and the nearest that must not."""

import pytest

from pulumi_batchml.check.rules.finding import errors_in
from pulumi_batchml.check.rules.registry import run_rules
from pulumi_batchml.policy.evaluation import SELF_CONTAINED
from tests.rules.cases.every import CASES
from tests.support.clusters import findings_of, snapshot_of

each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.rule)


def decided(objects, complete=False):
    found = findings_of(objects, complete)
    return sorted((f.rule, f.severity.value) for f in found if f.severity != "undecided")


@each_case
def test_one_cause_gives_one_finding(case):
    bad, good = decided(case.bad, case.complete), decided(case.good, case.complete)
    assert [found for found in bad if found not in good] == [(case.rule, case.severity)]
    assert [found for found in good if found not in bad or found[1] == "error"] == []


@each_case
def test_an_error_in_one_object_alone_stays_in_any_company(case):
    """The policy pack stops a resource for such an error without seeing the others."""
    for objects in (case.bad, case.good):
        together = decided(objects)
        for one in objects:
            alone = run_rules(snapshot_of([one]), SELF_CONTAINED)
            assert {(f.rule, "error") for f in errors_in(alone)} <= set(together)
