"""Finding capacity among a pool's zones, with Karpenter's real AWS controller.

The tests share one platform, and only the last changes it.
"""

import pytest

from pulumi_batchml.core.kube.objects import dig, label, name_of
from pulumi_batchml.core.kube.placement import ZONE
from pulumi_batchml.sandbox.aws.engine import restart_karpenter
from tests.live.aws.cloud import empty_account, paid_as, stack
from tests.live.platform import STALL_SECONDS, START_SECONDS, is_gated
from tests.support import builders
from tests.support.iam import refused
from tests.support.waiting import becomes_true, wait_for

pytestmark = [pytest.mark.live, pytest.mark.group("aws-zones")]

FIRST, SECOND = "us-west-2a", "us-west-2b"
RESERVED = "cr-0a10"


def zoned(*zones):
    usual = {"sharedBy": ["dev"], "idleTimeout": "1h", "maxNodes": 4}
    pools = {
        "cpu": None,
        # With placement groups, and so a NodePool for each zone.
        "a100": usual | {"instanceTypes": ["p4d.24xlarge"], "efa": True, "zones": [*zones]},
        "a10g": usual | {"zones": [FIRST, SECOND], "reservation": {"id": RESERVED, "zone": SECOND}},
    }
    pools["a100"] |= {"startDeadline": "30s", "retryAfter": "45s"}
    return stack("dev", {"operators": [], "pools": pools})


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    with empty_account(tmp_path_factory.mktemp("aws")) as cloud:
        cloud.up(zoned(FIRST, SECOND))
        yield cloud


@pytest.fixture
def cloud(deployed):
    """With no job and no node of a pool."""
    yield deployed
    deployed.clear()


@pytest.fixture
def ec2_has(cloud):
    """Sets the most nodes that a pool gets in each zone."""

    def limit(first, second):
        for zone, most in ((FIRST, first), (SECOND, second)):
            cloud.account.control("limit", pool="a100", zone=zone, most=most)
        if (first, second) == (None, None):
            restart_karpenter(cloud.api)  # It would remember a refusal for three minutes.

    yield limit
    limit(None, None)


def gang(pods, name="train", gpus=8, zone=None):
    return builders.volcano_job(pods, name, gpus=gpus, nodeSelector={ZONE: zone} if zone else {})


def run(cloud, job, pods, pool="a100"):
    made = cloud.submit(job, "dev", pool)
    assert cloud.runs(made, pods), cloud.state()
    return made


def zones_of(cloud, job):
    nodes = (cloud.cluster.all_nodes.get(p["spec"]["nodeName"]) for p in cloud.cluster.pods(job))
    return {label(node, ZONE) for node in nodes}


def zones_in(instances):
    return sorted(one["Placement"]["AvailabilityZone"] for one in instances)


def groups_of(cloud, instances):
    """By zone, the names of their placement groups."""
    listed = cloud.client("ec2").describe_placement_groups()["PlacementGroups"]
    names = {group["GroupId"]: group["GroupName"] for group in listed}
    return {
        (p["AvailabilityZone"], names[p["GroupId"]]) for p in (i["Placement"] for i in instances)
    }


def since(cloud, earlier):
    return cloud.instances("a100", ever=True)[earlier:]


def retries_of(cloud, job):
    now = cloud.api.get(job["apiVersion"], job["kind"], name_of(job), "dev")
    return dig(now, "status", "retryCount") or 0


def test_gang_moves_whole_to_the_next_zone_when_ec2_has_only_part_of_it(cloud, ec2_has):
    ec2_has(2, None)
    earlier, job = len(cloud.instances("a100", ever=True)), gang(4)
    del builders.templates(job)[0]["spec"]["containers"][0]["resources"]["limits"]  # A helper.
    job = run(cloud, job, 4)
    assert zones_of(cloud, job) == {SECOND}
    assert retries_of(cloud, job) == 0
    wait_for(lambda: zones_in(cloud.instances("a100")) == [SECOND] * 3, "the first zone's to end")
    wait_for(lambda: zones_in(cloud.instances("a100-helpers")) == [SECOND], "its helper to end")
    assert zones_in(since(cloud, earlier)) == [FIRST] * 2 + [SECOND] * 3
    assert groups_of(cloud, since(cloud, earlier)) == {
        (FIRST, f"ml-dev-a100-{FIRST}"),
        (SECOND, f"ml-dev-a100.{SECOND}"),
    }
    assert refused(cloud.controller_policy(), cloud.calls()) == []


def test_gang_goes_to_the_reserved_zone_and_then_to_the_warm_one(cloud):
    reserved = run(cloud, gang(2, "reserved", gpus=4), 2, "a10g")
    assert zones_of(cloud, reserved) == {SECOND}
    assert [*map(paid_as, cloud.instances("a10g"))] == [RESERVED] * 2
    cloud.remove(run(cloud, gang(2, "earlier", gpus=4, zone=FIRST), 2, "a10g"))
    assert zones_of(cloud, run(cloud, gang(2, gpus=4), 2, "a10g")) == {FIRST}
    assert len(cloud.instances("a10g")) == 4


@pytest.mark.parametrize(("pool", "gpus"), [("a100", 8), ("a10g", 4)])
def test_idle_nodes_of_another_zone_make_room_within_max_nodes(cloud, pool, gpus):
    cloud.remove(run(cloud, gang(3, "earlier", gpus, FIRST), 3, pool))
    run(cloud, gang(3, "train", gpus, SECOND), 3, pool)
    expected = [FIRST, *[SECOND] * 3]
    wait_for(lambda: zones_in(cloud.instances(pool)) == expected, "two idle nodes to end", 60)
    assert not becomes_true(lambda: zones_in(cloud.instances(pool)) != expected, 5)


def test_gang_that_no_zone_has_waits_with_no_node_and_tries_again(cloud, ec2_has):
    ec2_has(1, 2)
    earlier, job = len(cloud.instances("a100", ever=True)), cloud.submit(gang(3), "dev", "a100")

    def is_paused():
        pods = cloud.cluster.pods(job)
        has_tried_both = zones_in(since(cloud, earlier)) == [FIRST, SECOND, SECOND]
        return (
            has_tried_both and not cloud.instances("a100") and [*map(is_gated, pods)] == [True] * 3
        )

    wait_for(is_paused, "it to give up both zones", START_SECONDS)
    ec2_has(None, None)
    assert not becomes_true(lambda: not is_paused(), STALL_SECONDS)
    assert cloud.runs(job, 3), cloud.state()
    assert (zones_of(cloud, job), retries_of(cloud, job)) == ({FIRST}, 0)


def test_two_gangs_with_nodes_for_only_one_end_with_one_running_whole(cloud, ec2_has):
    ec2_has(3, 0)
    jobs = [cloud.submit(gang(2, name), "dev", "a100") for name in ("one", "other")]

    def running():
        return sorted(len(cloud.cluster.pods(job, "Running")) for job in jobs)

    wait_for(lambda: running() == [0, 2], "one of them to run", START_SECONDS)
    wait_for(lambda: len(cloud.instances("a100")) == 2, "the odd node to end", START_SECONDS)
    assert running() == [0, 2]


def test_zones_change_under_a_running_gang(cloud):
    """The pool's own name stays with the zone that is last in each list."""

    def identities():
        pools = cloud.api.list("karpenter.sh/v1", "NodePool")
        return {name_of(one): one["metadata"]["uid"] for one in pools}

    cloud.up(zoned(SECOND))
    job = run(cloud, gang(2), 2)
    pods = {pod["metadata"]["uid"] for pod in cloud.cluster.pods(job)}
    for zones in ([FIRST, SECOND], ["us-west-2c", FIRST, SECOND]):
        before = identities()
        cloud.up(zoned(*zones))
        assert before.items() < identities().items()
    later = run(cloud, gang(2, "later", zone=FIRST), 2)
    assert zones_of(cloud, later) == {FIRST}
    result = cloud.pulumi(zoned(SECOND), "up", "--yes", "--skip-preview")
    assert "This would take a zone of pool a100 from unfinished jobs" in result.output, (
        result.output
    )
    assert cloud.claims_with("Drifted") == []
    # The zone with the pool's own name goes by an update, which the lock follows.
    result = cloud.pulumi(zoned(FIRST), "up", "--yes", "--skip-preview")
    assert result.exit_code != 0, result.output
    assert {pod["metadata"]["uid"] for pod in cloud.cluster.pods(job, "Running")} == pods
    assert cloud.runs(later, 2, within=0)
