"""What findings about training and node classes say, and whom they blame."""

import pytest

from tests.rules.cases.case import BARE, VOLCANO
from tests.rules.cases.node_classes import (
    BOTTLEROCKET,
    DAEMONS,
    auto_pool,
    disks,
    selecting,
)
from tests.rules.cases.ranks import C10D, indexed, launching
from tests.support import clusters as c

GENEROUS = [*VOLCANO, c.volcano_config("allocate")]


def only(rule, *objects):
    latest = {(one["kind"], one["metadata"]["name"]): one for one in objects}
    (found,) = [one for one in c.findings_of(latest.values()) if one.rule == rule]
    return found


@pytest.mark.parametrize("setting", [{"maxPods": 2}, {"maxPods": 0}, {"podsPerCore": 1}])
def test_too_few_pods_are_blamed_once_on_the_node_class(setting):
    daemons = [*DAEMONS, *(c.daemon_set(f"agent-{number}") for number in range(6))]
    jobs = [c.vcjob(name=name) for name in "ab"]
    found = only("gang-pod-fits-node", *GENEROUS, c.node_class(kubelet=setting), *daemons, *jobs)
    assert found.fault.object == "EC2NodeClass/default"
    assert {"Job/a", "Job/b", "DaemonSet/aws-node"} <= set(found.fault.related)
    assert f"kubelet.{next(iter(setting))}" in found.fault.fix


def test_a_request_for_scratch_is_sent_to_the_device_that_holds_it():
    job = c.vcjob(template=c.pod(c.SIZE | {"ephemeral-storage": "100Gi"}))
    wrong = disks({"xvda": "200Gi"}, amiSelectorTerms=BOTTLEROCKET)
    assert "/dev/xvdb to 120Gi" in only("gang-pod-fits-node", *GENEROUS, wrong, job).fault.fix


@pytest.mark.parametrize(
    ("families", "fix"),
    [(["p5", "p6"], "replace p6 with p6-b200 "), (["p5"], "add p6-b200 to eks.amazonaws.com/")],
)
def test_a_pool_is_told_the_family_that_a_job_needs(families, fix):
    job = selecting(c.TYPE, "p6-b200.48xlarge")
    assert only("gang-matches-pool", *GENEROUS, auto_pool(*families), job).fault.fix.startswith(fix)


@pytest.mark.parametrize(
    ("written", "meant"),
    [("nvidia.com/gpus", c.GPU), ("nvidia/gpu", c.GPU), ("aws.amazon.com/efa", c.EFA)],
)
def test_a_resource_that_no_node_has_gets_the_nearest_name(written, meant):
    job = c.vcjob(template=c.pod({written: "1"}))
    found = only("gang-pod-fits-node", *GENEROUS, c.pool(types=["g5.8xlarge"]), job)
    assert found.fault.fix == f"ask for {meant} in place of {written}"


def test_a_service_is_undecided_for_a_job_alone():
    job, rule = indexed(C10D.format("train-0.peers")), "rendezvous-address-resolves"
    assert only(rule, job).severity == "undecided"
    assert only(rule, *BARE, job).severity == "warning"


def test_slots_are_counted_for_ranks_after_other_options_in_either_version():
    job = launching("mpirun -x A -mca btl ^openib --bind-to none -np 16 a")
    for version in ("v1", "v2beta1"):
        found = only("mpi-slots-cover-ranks", job | {"apiVersion": f"kubeflow.org/{version}"})
        assert "slotsPerWorker to 4" in found.fault.fix


@pytest.mark.parametrize(
    ("policy", "limits", "can_fail"),
    [
        (None, {}, False),
        ("OnFailure", {}, False),
        ("OnFailure", {"backoffLimit": 0}, True),
        ("OnFailure", {"activeDeadlineSeconds": 60}, True),
        ("ExitCode", {}, True),
    ],
)
def test_a_job_that_cannot_fail_leaves_no_pods_behind(policy, limits, can_fail):
    roles = {"Worker": {"restartPolicy": policy}}
    job = c.pytorch(runPolicy={"cleanPodPolicy": None, **limits}, pytorchReplicaSpecs=roles)
    rules = [found.rule for found in c.findings_of([job])]
    assert ("training-failed-job-holds-gpus" in rules) is can_fail
