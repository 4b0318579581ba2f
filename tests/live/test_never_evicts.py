"""The platform never takes a node from a running gang."""

from contextlib import nullcontext

import pytest

from pulumi_batchml.core.kube.objects import dig, label
from pulumi_batchml.core.model import labels
from tests.live.platform import NODE_POOL, on_both
from tests.support.builders import pytorch_job, templates
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.live, on_both]

NEW_TEMPLATE = {"template": {"metadata": {"labels": {"image": "new"}}}}
NO_BUDGET = {"budgets": [{"nodes": "100%"}]}
UNSAFE = {
    "drift": NEW_TEMPLATE | {"disruption": NO_BUDGET},
    "consolidation": {
        "disruption": NO_BUDGET | {"consolidationPolicy": "WhenEmptyOrUnderutilized"}
    },
}


def half_empty_nodes(platform, gang, while_it_starts=None):
    """Runs the gang's two small pods on a node each, beside a third node that is then empty."""
    filler = platform.submit(pytorch_job(2, "filler", gpus=6), "speech")
    assert platform.runs(filler, 2)
    with while_it_starts or nullcontext():
        job = platform.create(gang)
        assert platform.runs(job, 2)
    witness = platform.submit(pytorch_job(1, "witness"), "speech")
    assert platform.runs(witness, 1)
    assert len({pod["spec"]["nodeName"] for pod in platform.cluster.pods(job)}) == 2
    return job, filler, witness


def test_gang_survives_a_new_node_template_and_a_long_idle_time(platform):
    gang = platform.prepare(pytorch_job(2, gpus=2), "speech")
    job, filler, witness = half_empty_nodes(platform, gang)
    before = platform.uids(job)
    platform.remove(filler)

    platform.up({"overrides": {"NodePool/brief": {"spec": NEW_TEMPLATE}}})

    def all_drifted():
        claims = [c for c in platform.cluster.claims.all() if label(c, labels.POOL) == "brief"]
        return all(
            any(c["type"] == "Drifted" for c in dig(one, "status", "conditions")) for one in claims
        )

    wait_for(all_drifted, "Karpenter to find the nodes drifted")
    # An empty node's end shows that Karpenter has had the time, and the will, to act.
    platform.remove(witness)
    wait_for(lambda: len(platform.cluster.nodes("brief")) == 2, "the empty node to go")
    assert platform.uids(job) == before
    assert platform.launched() == 3


@pytest.mark.parametrize("cause", UNSAFE)
def test_gang_is_evicted_with_the_safeguards_off(platform, cause):
    gang = platform.prepare(pytorch_job(2, gpus=2), "speech")
    for pod in templates(gang):
        del pod["metadata"]["annotations"][labels.DO_NOT_DISRUPT]
        pod["metadata"]["annotations"].pop(labels.RUN, None)  # With it, pods wait for the guard.
    job, filler, witness = half_empty_nodes(platform, gang, platform.without_webhook("protect"))
    before = platform.uids(job)
    platform.remove(witness)
    platform.remove(filler)
    with platform.edited(*NODE_POOL, "brief", lambda _: {"spec": UNSAFE[cause]}):
        wait_for(lambda: not before <= platform.uids(job), "an eviction", within=150)
