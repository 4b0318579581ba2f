"""What the cases in cases/wiring.py cannot show."""

import pytest

from pulumi_batchml.check.analysis.releases import installed_by
from pulumi_batchml.check.rules.registry import GANG_RULES, run_rules
from pulumi_batchml.core.model.plan import Chart
from tests.rules.cases.case import BARE
from tests.rules.cases.wiring import HOUR, LARGE, OUTLASTS, expiring, gang_lasting, plain
from tests.support import clusters as c

SPARK, RAY = "spark-operator", "kuberay-operator"


@pytest.mark.parametrize(
    ("chart", "version", "values", "is_watched"),
    [
        (SPARK, "2.5.2", {}, False),
        (SPARK, "1.4.6", {}, True),
        (SPARK, "2.5.2", {"spark": {"jobNamespaces": ["a", "ml"]}}, True),
        (SPARK, "2.5.2", {"spark": {"jobNamespaces": []}}, True),
        (SPARK, "2.5.2", {"spark": {"jobNamespaceSelector": "spark=on"}}, True),
        (RAY, "1.7.0", {}, True),
        (RAY, "1.7.0", {"singleNamespaceInstall": True}, False),
        (RAY, "1.7.0", {"singleNamespaceInstall": True, "watchNamespace": ["ml"]}, True),
    ],
)
def test_a_release_watches_what_its_values_say(chart, version, values, is_watched):
    release = Chart(chart, "system", chart, "https://example.com", version, values)
    snapshot = c.snapshot_of([entry.value for entry in installed_by(release)])
    (operator,) = snapshot.controllers
    assert operator.watches("ml") is is_watched


def test_an_ordinary_job_makes_no_gang_pool_and_no_doubt():
    careless = c.edited(c.pool(capacity=[]), "spec.disruption", None)
    assert c.findings_of([careless, c.node_class(), plain(annotations=None)]) == []
    assert c.findings_of([c.pool(types=["z9.large"]), plain(LARGE)]) == []
    assert c.findings_of([plain(LARGE)]) == []


def test_an_ordinary_job_is_not_held_against_the_one_being_prepared():
    snapshot = c.snapshot_of([*BARE, plain(LARGE, restart="Always")])
    found = {one.rule for one in run_rules(snapshot, GANG_RULES)}
    assert found == {"gang-pod-fits-node", "job-spec-valid"}
    assert run_rules(snapshot.with_gangs(), GANG_RULES) == []


def test_a_patch_of_a_job_needs_no_restart_policy():
    patch = c.edited(plain(restart=None), "spec.template.spec.containers.0.image", None)
    assert c.findings_of([patch]) == []


@pytest.mark.parametrize(
    ("hours", "expected"), [(1, set()), (7, {"gang-pool-expiry"}), (8, {OUTLASTS})]
)
def test_expiry_gives_one_finding_by_the_deadline(hours, expected):
    found = c.findings_of([expiring("1h"), c.node_class(), gang_lasting(hours * HOUR)])
    assert {one.rule for one in found} & {"gang-pool-expiry", OUTLASTS} == expected
