"""Each operator carries the tenant's label and term to its pods, also under isolation: strict."""

import pytest

from pulumi_batchml.core.jobs.kinds import JOB_KINDS
from pulumi_batchml.core.kube.objects import label
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.schedulers.by_name import SCHEDULERS
from pulumi_batchml.core.schedulers.support import Level
from tests.live.test_tenants import nodes_of
from tests.support.builders import GPU, job_of_kind, pytorch_job, view

pytestmark = [pytest.mark.live, pytest.mark.slow]

CELLS = [
    pytest.param(name, kind, id=f"{name}-{kind.kind}")
    for name, scheduler in SCHEDULERS.items()
    for kind in JOB_KINDS
    if kind.kind in ("Job", "RayJob", "SparkApplication", "TrainJob")
    and scheduler.support.level is Level.LIVE
    and not scheduler.support.refusal(name, kind)
]


@pytest.fixture
def changes(changes):
    return changes | {"isolation": "strict"}


def with_one_gpu_each(value):
    if isinstance(value, list):
        return list(map(with_one_gpu_each, value))
    if not isinstance(value, dict):
        return value
    ones = {GPU: 1, "spark.executor.resource.gpu.amount": "1", "cores": 1}
    return {key: ones.get(key) or with_one_gpu_each(item) for key, item in value.items()}


@pytest.mark.parametrize(("scheduler", "kind"), CELLS)
def test_kind_keeps_out_of_a_neighbours_holes(platform, kind):
    holes = platform.submit(pytorch_job(2, "holes", gpus=7), "vision")
    assert platform.runs(holes, 2)
    plain, pods = job_of_kind(kind)
    job = platform.submit(with_one_gpu_each(plain), pool="h100")
    assert platform.runs(job, pods)
    assert {label(pod, labels.TENANT) for pod in platform.cluster.pods(job)} == {"research"}
    assert not nodes_of(platform, job) & nodes_of(platform, holes)
    fit = view(platform.stack(platform.deployed).spec).judge(job, kind).fit
    assert platform.launched("h100") == 2 + fit.nodes["h100"]
