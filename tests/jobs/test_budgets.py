"""Which budget a job is held to, where the description is not that of a whole platform of today."""

import json

import pytest

from pulumi_batchml.commands.prepare.capacity import capacities
from pulumi_batchml.commands.prepare.team import TeamView
from pulumi_batchml.core.jobs.kinds import kind_of
from pulumi_batchml.core.model import labels
from pulumi_batchml.errors import InputError
from pulumi_batchml.plan.aws.context import EksCluster
from pulumi_batchml.plan.render.lone_team import Neighbours, lone_team_part
from pulumi_batchml.plan.render.platform import describe_team
from pulumi_batchml.spec.controllers import GuardSpec, OperatorSpec, SchedulerSpec
from pulumi_batchml.spec.team import TeamSpec
from tests.support.builders import GPU, WITH_DEADLINE, pytorch_job, spec

KEY = f"{labels.BUDGET}research-h100"


def verdict(described, job, **options):
    (option,) = TeamView(described).options(job, kind_of(job), **options)
    return [(found.rule, found.severity) for found in option.findings]


def alone(guard):
    pools = {"h100": spec(WITH_DEADLINE).pools["h100"]}
    around = Neighbours(pools, {}, SchedulerSpec(), [OperatorSpec()], {}, guard=guard)
    return lone_team_part("research", TeamSpec(quota={"h100": 4}), EksCluster("c"), around)[1]


def with_budget(edit):
    described = describe_team(spec(WITH_DEADLINE | {"scheduler": "coscheduling"}), "research")
    (namespace,) = (obj for obj in described.objects if obj["kind"] == "Namespace")
    notes = namespace["metadata"]["annotations"]
    notes[KEY] = json.dumps(edit(json.loads(notes[KEY])))
    return described


def test_a_lone_team_is_warned_that_it_does_not_know_what_can_be_lent():
    described = alone(GuardSpec())
    found = [verdict(described, pytorch_job(n), preemptible=True) for n in (4, 5, 17)]
    assert found == [[], [("gang-fits-queue", "warning")], [("gang-fits-queue", "error")]]


def test_a_lone_team_that_knows_of_no_gate_borrows_nothing():
    found = verdict(alone(None), pytorch_job(5), preemptible=True)
    assert found == [("gang-fits-queue", "error"), ("gang-preemptible-holds", "warning")]


def test_a_budget_of_the_first_release_is_a_queue_that_counts_requests():
    keys = ("scheduler", "ceiling", "nodes", "pool", "team")
    described = with_budget(lambda budget: {key: budget[key] for key in keys})
    assert verdict(described, pytorch_job(7, gpus=5)) == [("gang-strands-nodes", "warning")]
    assert ("gang-fits-queue", "error") in verdict(described, pytorch_job(13), preemptible=True)


@pytest.mark.parametrize(
    "damage", [{"borrow": 2}, {"lendable": {"h100": "all"}}, {"gpus": "many"}, {"pool": "other"}]
)
def test_a_damaged_budget_is_named(damage):
    with pytest.raises(InputError, match=r"research-h100.*is no budget"):
        TeamView(with_budget(lambda budget: budget | damage))


def test_an_override_that_narrows_the_schedulers_queue_still_counts():
    most = {GPU: 16}
    narrow = {"spec": {"capability": most, "deserved": most, "guarantee": {"resource": most}}}
    described = describe_team(spec({"overrides": {"Queue/research-h100": narrow}}), "research")
    assert verdict(described, pytorch_job(2)) == []
    assert verdict(described, pytorch_job(3)) == [("gang-fits-queue", "error")]
    assert [(c.nodes, c.terms.preemptible) for c in capacities(described) if c.gpus] == [(2, 2)]
