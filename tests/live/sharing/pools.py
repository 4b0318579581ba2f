"""The stack on which teams compete, and ways to look at it."""

import pytest

from pulumi_batchml.core.kube.objects import dig, merge_patch
from tests.live.platform import STALL_SECONDS
from tests.support.waiting import becomes_true, wait_for

STACK = {
    "pools": {
        "h100": {"maxNodes": 12},
        "a100": {"maxNodes": 8},
        "brief": {"maxNodes": 4, "idleTimeout": "1h", "sharedBy": ["research", "vision"]},
    },
    "teams": {
        "robotics": {"quota": {"h100": 4, "a100": 2}, "borrow": {"a100": 6}},
        "speech": {"quota": {"a100": 6, "brief": None}, "gangSlots": None},
    },
}
GATED = STACK | {"pools": merge_patch(STACK["pools"], {"h100": {"reclaimAfter": "2s"}})}
UNGATED = STACK | {"guard": {"reconciler": False}}

on_each = pytest.mark.parametrize(
    "scheduler", ["volcano", "yunikorn", pytest.param("coscheduling", marks=pytest.mark.slow)]
)


def stack_for(scheduler, safeguard):
    """With the safeguard off, Volcano's own queues hold the quotas."""
    if not safeguard and scheduler != "volcano":
        pytest.skip("only Volcano runs without the gate")
    return GATED if safeguard else UNGATED


def running(platform, jobs):
    return [job for job in jobs if platform.cluster.pods(job, "Running")]


def is_queued(platform, job):
    if platform.deployed == UNGATED:
        return platform.cluster.group_phase(job) == "Pending"
    return platform.is_waiting(job)


def queued(platform, job):
    wait_for(lambda: is_queued(platform, job), "the job to be queued")
    return job


def stays_out(platform, job):
    return not becomes_true(lambda: not is_queued(platform, job), STALL_SECONDS / 5)


def name(job):
    return dig(job, "metadata", "name")
