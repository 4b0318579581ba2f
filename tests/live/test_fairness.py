"""Large gangs beside small jobs, and teams that borrow."""

import pytest

from pulumi_batchml.core.kube.api import ApiError
from pulumi_batchml.core.kube.objects import label, manifest
from pulumi_batchml.core.model import labels
from tests.live.causes import expect_cause
from tests.live.platform import NODE_POOL, STALL_SECONDS
from tests.support.builders import GPU, pytorch_job
from tests.support.waiting import becomes_true, wait_for

pytestmark = pytest.mark.live

BORROWING = {"teams": {"research": {"borrow": {"h100": 4}}}}
POD_GROUP = ("scheduling.volcano.sh/v1beta1", "PodGroup")


def holds(platform):
    return [g for g in platform.api.list(*POD_GROUP) if label(g, labels.HOLDS_FOR)]


def test_a_stream_of_small_jobs_does_not_starve_a_gang_of_the_whole_quota(platform, safeguard):
    """Each small job is submitted before the last one ends."""
    patient = {"metadata": {"annotations": {labels.OVERTAKE_FOR: "1s"}}}
    with platform.edited(*NODE_POOL, "h100", lambda _: patient, when=safeguard):
        small = platform.submit(pytorch_job(1, "small-0"))
        assert platform.runs(small, 1)
        whole = platform.submit(pytorch_job(4, "whole"))
        wait_for(lambda: platform.is_waiting(whole), "the gang to be queued")
        if safeguard:
            wait_for(lambda: holds(platform), "its queue to be held")
        for number in range(1, 2 if safeguard else 4):
            ending, small = small, platform.submit(pytorch_job(1, f"small-{number}"))
            if safeguard:
                for told in expect_cause(platform, small, "waiting-for-quota"):
                    assert "kept for an older gang" in told["summary"]
                    assert told["behind"][-1]["object"] == "PyTorchJob/whole"
            else:
                assert platform.runs(small, 1)
            platform.remove(ending)
        assert platform.runs(whole, 4) if safeguard else platform.is_waiting(whole)
        if safeguard:
            assert platform.is_waiting(small)
            platform.remove(whole)
            assert platform.runs(small, 1)
            assert not holds(platform)


def test_part_node_pods_block_another_teams_gang_until_the_pool_has_spare_nodes(platform):
    """The ground for that limit: a queue counts GPUs, and five such pods take five nodes."""
    odd = [platform.submit(pytorch_job(1, f"odd-{n}", gpus=5), "vision") for n in range(5)]
    assert all(platform.runs(job, 1) for job in odd)
    whole = platform.submit(pytorch_job(4, "whole"))
    expect_cause(platform, whole, "pool-at-limit")
    assert platform.launched() == 8
    assert not platform.cluster.pods(whole, "Running")
    with platform.edited(*NODE_POOL, "h100", lambda _: {"spec": {"limits": {GPU: "72"}}}):
        assert platform.runs(whole, 4)


def test_a_borrower_starts_from_zero_and_is_never_cut(platform):
    bystander = platform.submit(pytorch_job(2, "bystander"), "robotics")
    assert platform.runs(bystander, 2)
    before = platform.uids(bystander)
    with platform.without_start_from_zero("research-h100"):
        pass  # Its guarantee has now been edited by hand.
    platform.up(BORROWING)
    for queue in ("all.h100", "root"):
        outsider = manifest(*POD_GROUP, "outsider", namespace="default", spec={"queue": queue})
        with pytest.raises(ApiError, match="is a team's"):
            platform.api.create(outsider, dry_run=True)
    borrower = platform.submit(pytorch_job(6, "borrower"))
    assert platform.runs(borrower, 6)
    pods = platform.uids(borrower)

    lender = platform.submit(pytorch_job(4, "lender"), "vision")
    for told in expect_cause(platform, lender, "waiting-for-quota"):
        assert "borrowed" in told["summary"]
    assert not becomes_true(lambda: platform.cluster.pods(lender), STALL_SECONDS / 3)
    assert (platform.uids(borrower), platform.launched("h100")) == (pods, 6)
    platform.remove(borrower)
    assert platform.runs(lender, 4)
    assert platform.launched("h100") == 6

    # Nor does it end a job to turn borrowing on, down or off.
    pods = platform.uids(lender)
    smaller = {"research": {"quota": {"h100": 2}, "borrow": {"h100": 2}}}
    platform.up({"teams": smaller})
    platform.up()
    assert (platform.uids(bystander), platform.uids(lender)) == (before, pods)
    assert platform.runs(platform.submit(pytorch_job(4, "afterwards")), 4)
