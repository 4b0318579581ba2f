"""Part-node pods stay off the nodes of other tenants, with the real scheduler and Karpenter."""

import pytest

from tests.live.platform import patience
from tests.support import builders
from tests.support.builders import pytorch_job

pytestmark = pytest.mark.live

on_each = pytest.mark.parametrize(
    "scheduler",
    ["volcano", "yunikorn", pytest.param("coscheduling", marks=pytest.mark.slow)],
)


def submit(platform, job, team, is_apart=True):
    """Without the safeguard, as for a team that has the pool to itself."""
    others = {} if is_apart else {name: {"quota": None} for name in {"research", "vision"} - {team}}
    spec = platform.stack({"teams": others}).spec
    return platform.create(builders.prepared(job, spec, team, pool="h100"))


def nodes_of(platform, job):
    return {pod["spec"]["nodeName"] for pod in platform.cluster.pods(job, "Running")}


@on_each
def test_small_pods_leave_a_neighbour_its_whole_nodes(platform, safeguard):
    holes = submit(platform, pytorch_job(4, "holes", gpus=7), "research", safeguard)
    assert platform.runs(holes, 4)
    small = submit(platform, pytorch_job(4, "small", gpus=1), "vision", safeguard)
    large = submit(platform, pytorch_job(3, "large"), "vision", safeguard)
    assert platform.runs(small, 4)
    assert platform.runs(large, 3)
    assert len(nodes_of(platform, small)) == (1 if safeguard else 4)

    platform.remove(holes)
    whole = platform.submit(pytorch_job(4, "whole"))
    assert platform.runs(whole, 4, patience(safeguard)) == safeguard
    assert platform.launched("h100") <= 8


@on_each
@pytest.mark.parametrize("warm", [0, 4])
def test_tenants_that_come_together_get_nodes_of_their_own(platform, warm):
    platform.warm(warm)
    holes = platform.prepare(pytorch_job(3, "holes", gpus=7))
    lent = platform.prepare(pytorch_job(3, "lent", gpus=1), preemptible=True)
    small = platform.prepare(pytorch_job(3, "small", gpus=1), "vision")
    jobs = [platform.create(job) for job in (holes, lent, small)]
    assert all(platform.runs(job, 3) for job in jobs)
    nodes = [nodes_of(platform, job) for job in jobs]
    assert [len(own) for own in (*nodes, set().union(*nodes))] == [3, 1, 1, 5]
    assert platform.launched("h100") == 5
