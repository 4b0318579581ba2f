"""Each cell of the support table, and what the stack file says of the schedulers."""

from pathlib import Path

import pytest

from pulumi_batchml.check.rules.finding import RefusedError
from pulumi_batchml.commands.prepare.preflight import checked_plan
from pulumi_batchml.core.jobs.kinds import JOB_KINDS
from pulumi_batchml.core.kube.objects import merge_patch
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.schedulers.by_name import SCHEDULERS
from pulumi_batchml.errors import InputError
from pulumi_batchml.plan.render.platform import render_platform
from tests.support.builders import (
    job_of_kind,
    prepared,
    pytorch_job,
    ray_job,
    spec,
    templates,
    train_job,
)

each_cell = pytest.mark.parametrize(
    ("name", "kind"),
    [pytest.param(n, kind, id=f"{n}-{kind.kind}") for n in SCHEDULERS for kind in JOB_KINDS],
)
gated = pytest.mark.parametrize("name", ["kai", "coscheduling"])


def platform_for(name, kind):
    operators = [kind.operator] if kind.operator else []
    return spec({"scheduler": name, "operators": operators, "priorities": {"urgent": 1000}})


@each_cell
def test_a_cell_is_prepared_or_refused_with_its_reason(name, kind):
    plain, platform = job_of_kind(kind)[0], platform_for(name, kind)
    if reason := SCHEDULERS[name].support.refusal(name, kind):
        with pytest.raises(InputError) as raised:
            prepared(plain, platform)
        assert reason in str(raised.value)
        return
    job = prepared(plain, platform, priority="urgent")
    assert prepared(job, platform) == job
    for other in (key for key in SCHEDULERS if not SCHEDULERS[key].support.refusal(key, kind)):
        moved = prepared(job, platform_for(other, kind))
        assert labels.QUOTA_GATE in str(moved) or kind.operator == "spark"
        assert ("kai.scheduler/" in str(moved)) == (other == "kai")
        assert "urgent" in str(moved)


@pytest.mark.parametrize(
    ("name", "operator"), [("kai", "spark"), ("coscheduling", "spark"), ("yunikorn", "trainer")]
)
@pytest.mark.parametrize("mode", ["install", "existing"])
def test_an_operator_with_no_kind_left_is_refused_at_preview(name, operator, mode):
    platform = spec({"scheduler": name, "operators": [{"name": operator, "mode": mode}]})
    with pytest.raises(InputError, match=f"remove {operator}"):
        render_platform(platform, {})


@gated
@pytest.mark.parametrize("version", ["1.34", "1.36"])
def test_a_platform_passes_its_own_checks(name, version):
    scheduler = {"name": name, "mode": "install" if version == "1.34" else "existing"}
    jobs = {"research": {"jobs": ["examples/trainer-jobs", "examples/jobs/mpijob.yaml"]}}
    patch = {"scheduler": scheduler, "operators": ["training", "trainer", "ray"], "teams": jobs}
    platform = spec(patch | {"cluster": {"kubernetesVersion": version}})
    warned = [found.rule for found in checked_plan(platform, Path()).warnings]
    assert warned == ["efa-image-lacks-plugin"]  # Of the MPI runtime's stock image.


@gated
def test_a_gang_beyond_its_quota_is_refused(name):
    with pytest.raises(RefusedError, match="gang-fits-queue"):
        prepared(pytorch_job(5), spec({"scheduler": name}), "vision")


@gated
def test_a_jobs_own_gates_stay(name):
    plain = pytorch_job(1, schedulingGates=[{"name": "example.com/data"}])
    job = prepared(plain, spec({"scheduler": name}))
    gates = templates(job)[0]["spec"]["schedulingGates"]
    assert [gate["name"] for gate in gates] == ["example.com/data", labels.QUOTA_GATE]
    ungated = prepared(job, spec({"guard": {"reconciler": False}}))
    assert templates(ungated)[0]["spec"]["schedulingGates"] == gates[:1]


def test_kai_refuses_a_ray_job_with_a_submitter_pod():
    plain = merge_patch(ray_job("RayJob"), {"spec": {"submissionMode": None}})
    with pytest.raises(RefusedError, match="SidecarMode"):
        prepared(plain, spec({"scheduler": "kai", "operators": ["ray"]}))


def test_a_kai_queue_is_its_pools_nodes_in_kais_units():
    plan = render_platform(spec({"scheduler": "kai"}), {})
    (queue,) = (obj for obj in plan.objects() if obj["metadata"]["name"] == "vision-h100")
    limits = {name: one["limit"] for name, one in queue["spec"]["resources"].items()}
    assert limits["gpu"] == 128
    assert 16 * 190_000 < limits["cpu"] < 16 * (192_000 + 32_000)
    assert 16 * 2_000_000 < limits["memory"] < 16 * 2_400_000
    assert all(one["quota"] == one["limit"] for one in queue["spec"]["resources"].values())


@pytest.mark.parametrize(
    ("patch", "message"),
    [
        ({"scheduler": "kai", "guard": {"reconciler": False}}, "lets gangs start"),
        ({"scheduler": "coscheduling", "cluster": {"kubernetesVersion": "1.33"}}, "mode: existing"),
        ({"operators": [{"name": "ray", "mpiImage": "mpi"}]}, "only for trainer"),
        ({"operators": ["trainer"], "teams": {"jobset-system": {}}}, "rename the team"),
        ({"operators": ["trainer"], "priorities": {"p" * 55: 1}}, "shorten it by 6"),
    ],
)
def test_a_stack_that_cannot_work_is_refused(patch, message):
    with pytest.raises(InputError, match=message):
        render_platform(spec(patch), {})


def test_gaps_are_those_of_the_platform_as_it_is():
    def gaps(scheduler, *operators):
        chosen = spec({"scheduler": scheduler}).scheduler
        return " ".join(SCHEDULERS[chosen.name].gaps(chosen, operators))

    assert gaps("volcano", "ray") == gaps("kai", "ray") == gaps("coscheduling") == ""
    assert "RayCluster" in gaps("coscheduling", "ray")
    assert gaps("yunikorn", "ray", "spark") == ""
    assert "may evict" in gaps({"name": "kai", "mode": "existing"})


def test_a_train_job_takes_the_runtime_of_its_priority():
    platform = spec({"operators": ["trainer"], "priorities": {"urgent": 1000}})
    job = prepared(train_job(), platform, priority="urgent")
    assert job["spec"]["runtimeRef"]["name"] == "batchml-torch-urgent"
    with pytest.raises(InputError, match="no priority urgent"):
        prepared(job, spec({"operators": ["trainer"]}))
