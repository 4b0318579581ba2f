"""One team's backlog does not hold up another team's start."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from pulumi_batchml.integrations.kinds.kubeflow.operator import NAME, NAMESPACE
from pulumi_batchml.integrations.schedulers.volcano.keys import VOLCANO_API
from tests.live.controllers import redeployed
from tests.live.sharing.pools import GATED
from tests.support.builders import pytorch_job, renamed

pytestmark = pytest.mark.live

BACKLOG, PODS = 300, 2
# The operator makes a group for each job, and a Service for each pod. At upstream's 20 requests a
# second, those alone take this long, and it makes several times as many others.
UPSTREAMS_SECONDS = BACKLOG * (1 + 2 * PODS) / 20
TUNING = ("--controller-threads", "--kube-api-")


@pytest.fixture
def changes():
    return GATED


def untuned(words):
    return [word for word in words if not word.startswith(TUNING)]


def test_a_gang_starts_behind_another_teams_backlog(platform, safeguard):
    platform.warm(PODS, "vision")
    queued = platform.prepare(pytorch_job(PODS))
    try:
        with redeployed(platform, NAME, NAMESPACE, untuned, when=not safeguard):
            with ThreadPoolExecutor(4) as senders:
                jobs = (renamed(queued, f"queued-{number}") for number in range(BACKLOG))
                list(senders.map(platform.api.create, jobs))
            job = platform.submit(pytorch_job(PODS), "vision")
            assert platform.runs(job, PODS, within=1.5 * UPSTREAMS_SECONDS) == safeguard
    finally:
        # The garbage collector would take minutes, at its 20 requests a second.
        for api_version, kind in (
            (queued["apiVersion"], queued["kind"]),
            (VOLCANO_API, "PodGroup"),
            ("v1", "Service"),
            ("v1", "Pod"),
        ):
            platform.api.request("DELETE", platform.api.path(api_version, kind, "research"))
