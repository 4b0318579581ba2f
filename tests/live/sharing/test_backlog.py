"""One team's backlog does not hold up another team's start. `./dev bench sharing` times that."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from pulumi_batchml.core.kube.objects import dig
from pulumi_batchml.integrations.schedulers.volcano.keys import VOLCANO_API
from tests.live.platform import START_SECONDS
from tests.live.sharing.pools import GATED
from tests.support.builders import pytorch_job, renamed
from tests.support.waiting import wait_for

pytestmark = pytest.mark.live

BACKLOG = 300


@pytest.fixture
def changes():
    return GATED


def test_a_backlog_gives_the_operator_no_work_while_another_teams_gang_starts(platform):
    queued = platform.prepare(pytorch_job(1), pool="h100")
    kind = (queued["apiVersion"], queued["kind"])

    def versions():
        jobs = platform.api.list(*kind, "research")
        return {dig(job, "metadata", "resourceVersion") for job in jobs}

    def has_its_pods():
        pods = platform.cluster.all_pods.all()
        return sum(pod["metadata"]["namespace"] == "research" for pod in pods) == BACKLOG

    try:
        with ThreadPoolExecutor(4) as senders:
            jobs = (renamed(queued, f"queued-{number}") for number in range(BACKLOG))
            list(senders.map(platform.api.create, jobs))
        wait_for(has_its_pods, "the backlog to reach the gate", within=3 * START_SECONDS)
        # The operator serves one line, so it has been through the backlog once this has run.
        assert platform.runs(platform.submit(pytorch_job(2, "first"), "vision", pool="h100"), 2)
        before = versions()
        assert platform.runs(platform.submit(pytorch_job(2, "next"), "vision", pool="h100"), 2)
        assert len(versions() - before) < BACKLOG / 10
        assert platform.launched() == 8
    finally:
        # The garbage collector would take minutes, at its 20 requests a second.
        for made in (kind, (VOLCANO_API, "PodGroup"), ("v1", "Service"), ("v1", "Pod")):
            with ThreadPoolExecutor(4) as senders:
                list(senders.map(platform.api.delete, platform.api.list(*made, "research")))
