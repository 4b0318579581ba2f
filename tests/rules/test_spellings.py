"""Findings and verdicts on inputs that have no one-finding case."""

import pytest

from tests.cli.checking import verdicts, write
from tests.rules.cases import kueue
from tests.rules.cases.case import BARE
from tests.rules.cases.spellings import FAMILY, LARGE, allowing
from tests.support import clusters as c


def problems(objects):
    return {found.rule: found.fault.problem for found in c.findings_of(objects)}


def test_a_misnamed_family_is_told_when_the_job_fits_none_of_the_others():
    found = problems([c.node_class(), allowing(FAMILY, "g5", "p5.48xlarge"), LARGE])
    assert "p5.48xlarge" in found["gang-pool-names-types"]


def test_the_requirement_that_no_type_meets_is_named():
    key = "karpenter.k8s.aws/instance-gpu-name"
    assert (
        key in problems([c.node_class(), allowing(key, "H100"), LARGE])["gang-pool-has-no-machine"]
    )


@pytest.mark.parametrize(("most", "fit"), [(2, "undecided"), (20, "fits")])
def test_too_few_pods_for_the_daemons_of_eks_leave_the_fit_open(tmp_path, monkeypatch, most, fit):
    monkeypatch.chdir(tmp_path)
    write("all.yaml", c.pool(), c.node_class(kubelet={"maxPods": most}), c.job(c.pod()))
    assert verdicts("all.yaml") == {"Job/train": fit}


@pytest.mark.parametrize("job", [c.job(c.pod()), c.pytorch(policy={})], ids=["job", "pytorch"])
@pytest.mark.parametrize("queue", ["default", "team"])
def test_only_the_default_local_queue_groups_a_job_without_a_label(job, queue):
    found = problems([*BARE, kueue.flavor(), kueue.cluster_queue(), kueue.local_queue(queue), job])
    assert ("gang-has-group" in found) is (queue != "default")


@pytest.mark.parametrize("version", [{}, [{}], None, 1])
def test_no_rule_crashes_on_a_pod_with_a_damaged_api_version(version):
    assert "rule-crashed" not in problems([*BARE, kueue.member(0) | {"apiVersion": version}])


def test_a_queue_whose_pool_label_is_no_text_is_refused():
    queue = c.edited(c.queue(), "metadata.labels", {"batchml.io/pool": {"a": 1}})
    assert "labels" in problems([*BARE, queue, c.vcjob()])["object-valid"]
