"""A job fits only if something is known to make a gang of it, and advice never deadlocks one."""

import json

import pytest

from pulumi_batchml.check.analysis.releases import installed_by
from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.inputs import read_inputs
from pulumi_batchml.check.report import check
from pulumi_batchml.core.kube.inventory import Entry
from pulumi_batchml.core.model.plan import Chart
from tests.rules.cases import groups as g
from tests.rules.cases.case import BARE, VOLCANO
from tests.support import clusters as c

WIRED = c.deployment("kubeflow/training-operator:v1.9.4", "--gang-scheduler-name=volcano")


@pytest.fixture
def report(tmp_path):
    def of(*objects):
        path = tmp_path / "cluster.yaml"
        path.write_text("\n---\n".join(map(json.dumps, objects)))
        return check(read_inputs([str(path)]))

    return of


def answers(report):
    return {verdict.answer for verdict in report.verdicts}


def found(objects, rule):
    return [finding for finding in c.findings_of(objects) if finding.rule == rule]


@pytest.mark.parametrize(
    "job",
    [c.job(c.pod(schedulerName="in-house")), c.ray(labels={}), c.spark(batchScheduler=None)],
    ids=lambda job: job["kind"],
)
def test_a_job_whose_grouping_is_not_known_is_not_said_to_fit(report, job):
    assert [one.severity for one in found([*BARE, job], "gang-grouping-known")] == ["undecided"]
    assert answers(report(*BARE, job)) == {"undecided"}


def test_a_job_that_only_an_unseen_operator_could_group_is_never_passed_in_silence():
    for beside, severity in (([], "undecided"), (BARE, "warning")):
        findings = found([*beside, c.pytorch(policy={})], "gang-has-group")
        assert [one.severity for one in findings] == [severity]


def test_every_job_of_an_unseen_operator_is_undecided_by_one_finding(report):
    jobs = [c.pytorch(name=f"job-{number}") for number in range(30)]
    assert len(found([*VOLCANO, *jobs], "operator-gang-scheduler")) == 1
    assert answers(report(*VOLCANO, *jobs)) == {"undecided"}
    assert answers(report(*VOLCANO, WIRED, *jobs)) == {"fits"}


def test_kubernetes_own_gang_fits_on_the_nodes_of_its_minimum(report):
    checked = report(*BARE, g.native_group(), *g.bare_pods(4, c.pod(**g.JOINS)))
    assert checked.findings == []
    assert [(one.answer, one.nodes) for one in checked.verdicts] == [("fits", {"gpu": 4})]


@pytest.mark.parametrize("beside", [[], BARE, [*VOLCANO, g.MANAGED]], ids=len)
@pytest.mark.parametrize(("replicas", "size"), [(1, 3200), (1600, 2)])
def test_a_huge_leader_worker_set_fails_a_strict_check(report, beside, replicas, size):
    checked = report(*beside, g.lws(replicas=replicas, size=size))
    assert checked.exit_status(strict=True) == 1
    assert "fits" not in answers(checked)


def test_the_most_replicas_that_fit_are_named():
    (finding,) = found([*VOLCANO, g.MANAGED, g.lws(replicas=1600)], "lws-replicas-fit-quota")
    assert finding.fault.fix.startswith("lower replicas to 4,")


@pytest.mark.parametrize("provider", ["volcano", None])
def test_the_chart_of_leader_worker_set_says_whether_it_makes_groups(provider):
    values = {"gangSchedulingManagement": {"schedulerProvider": provider}}
    release = installed_by(Chart("lws", "lws-system", "charts/lws", None, "0.10.0", values))
    (gang,) = Snapshot([*release, Entry(g.lws())]).gangs
    assert gang.is_grouped is bool(provider)


def test_a_queue_label_alone_depends_on_a_webhook_that_may_be_there():
    job = c.spark(batchScheduler=None, driver={"labels": {f"{c.YK}queue": "root.training"}})
    assert {one.severity for one in c.findings_of([job])} == {"undecided"}
    for beside, severity in (([], "undecided"), ([c.yunikorn_config()], "warning")):
        assert [one.severity for one in found([*beside, job], "gang-scheduler-name")] == [severity]


def steps(minimum):
    first = {"name": "first", "replicas": 2, "template": c.pod()}
    then = first | {"name": "then", "dependsOn": {"name": ["first"]}}
    return c.vcjob(tasks=[first, then], minAvailable=minimum)


@pytest.mark.parametrize("minimum", [1, 5])
def test_advice_on_a_minimum_leaves_out_the_pods_that_come_later(minimum):
    (finding,) = c.findings_of([*VOLCANO, steps(minimum)])
    assert finding.fault.fix.partition(",")[0].endswith(" minAvailable to 2")
    assert "remove" not in finding.fault.fix
    assert c.findings_of([*VOLCANO, steps(2)]) == []


def test_a_yunikorn_queue_above_another_names_the_one_that_bounds_it():
    leaf = {"name": "a", "maxapplications": 1, "resources": {"max": {c.GPU: 9}}}
    middle = {"name": "lab", "maxapplications": 1, "queues": [leaf]}
    (finding,) = found([c.yunikorn_config({"queues": [middle]})], "yk-queues-valid")
    assert finding.fault.fix == (
        f"lower the max of {c.GPU} in root.training.lab.a to 8, or raise that in root.training to 9"
    )
