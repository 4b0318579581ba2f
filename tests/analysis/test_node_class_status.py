"""Statuses as Karpenter's node class controller writes them."""

import pytest

from pulumi_batchml import PoolSpec
from pulumi_batchml.check.analysis.node_class_status import Keys, judge

DISCOVERED = [{"tags": {"karpenter.sh/discovery": "ml"}}]
SPEC = {
    "role": "nodes",
    "amiSelectorTerms": [{"alias": "al2023@v20260301"}],
    "subnetSelectorTerms": DISCOVERED,
    "securityGroupSelectorTerms": [*DISCOVERED, {"id": "sg-0a"}],
    "placementGroupSelector": {"name": "tight"},
}
PARTS = "AMIs Subnets SecurityGroups InstanceProfile PlacementGroup CapacityReservations"
TYPES = [*(f"{part}Ready" for part in PARTS.split()), "ValidationSucceeded", "Ready"]
UNKNOWN = {"status": "Unknown", "reason": "AwaitingReconciliation"}
BLOCKED = {"status": "Unknown", "reason": "DependenciesNotReady"}
FALSE = {"status": "False", "reason": "NotFound", "message": "its own words"}
OTHERS = {"cr-0b1": {"instanceType": "m5.large"}, "cr-0b2": {"availabilityZone": "us-west-2c"}}
STALE = {"observedGeneration": 1}


def active(name):
    usual = {"id": name, "instanceType": "p5.48xlarge", "availabilityZone": "us-west-2a"}
    return usual | OTHERS.get(name, {})


def verdict(named=(), found=(), pool=None, types=TYPES, **conditions):
    listed = [
        {"type": one, "status": "True", "observedGeneration": 2, **conditions.get(one, {})}
        for one in types
    ]
    node_class = {
        "metadata": {"name": "h100", "generation": 2},
        "spec": SPEC | {"capacityReservationSelectorTerms": [{"id": one} for one in named]},
        "status": {"conditions": listed, "capacityReservations": [*map(active, found)]},
    }
    spec = PoolSpec(instance_types=["p5.48xlarge"], max_nodes=2, zone="us-west-2a", **pool or {})
    return judge(node_class, spec, Keys.of_platform("h100", spec))


@pytest.mark.parametrize(
    ("kind", "condition", "cause", "fix"),
    [
        ("AMIsReady", UNKNOWN, "no image al2023@v20260301", "set ami to"),
        ("AMIsReady", STALE, "no image al2023@v20260301", "kubectl logs"),
        ("SubnetsReady", FALSE, "no subnet tagged karpenter.sh/discovery=ml", "cluster.subnets"),
        ("SecurityGroupsReady", FALSE, "=ml or sg-0a", "cluster.securityGroups"),
        ("InstanceProfileReady", UNKNOWN, "the role nodes", "karpenter.nodeRole"),
        ("PlacementGroupReady", FALSE, "group tight", "pools.h100.placementGroup"),
        ("CapacityReservationsReady", UNKNOWN, "its reservations", "pools.h100.reservation"),
        ("ValidationSucceeded", FALSE, "trial launch failed (its own words)", "IAM policy"),
    ],
)
def test_the_condition_at_fault_is_named_and_not_those_that_follow(kind, condition, cause, fix):
    found = verdict(**{"Ready": UNKNOWN, "ValidationSucceeded": BLOCKED, kind: condition})
    (error,) = found.errors
    assert not found.is_ready
    assert cause in error.partition("\n")[0]
    assert fix in error.partition("\n  fix: ")[2]


def test_a_pools_own_image_is_mended_in_the_pool():
    found = verdict(pool={"ami": "al2023@v20260301"}, Ready=UNKNOWN, AMIsReady=UNKNOWN)
    assert "set pools.h100.ami to" in found.errors[0]


@pytest.mark.parametrize("status", [{"types": ()}, dict.fromkeys(TYPES, STALE)])
def test_a_class_that_karpenter_has_not_seen_is_not_ready(status):
    found = verdict(**status)
    assert not found.is_ready
    assert "not running" in found.errors[0]


def test_a_condition_that_karpenter_no_longer_keeps_does_not_matter():
    found = verdict(CapacityReservationsReady=STALE)
    assert (found.is_ready, found.errors, found.warnings) == (True, [], [])


def test_each_absent_reservation_is_an_error():
    pool = {"reservations": [{"id": "cr-0a"}, {"id": "cr-0b"}]}
    assert verdict(["cr-0a", "cr-0b"], ["cr-0b", "cr-0a"], pool).errors == []
    (error,) = verdict(["cr-0a", "cr-0b"], ["cr-0a"], pool).errors
    assert "cr-0b" in error
    assert "would buy on-demand" in error
    assert "pools.h100.reservations" in error


@pytest.mark.parametrize(
    "pool", [{"reservation": {"id": "cr-0a", "type": "capacity-block"}}, {}], ids=["block", "patch"]
)
def test_what_may_be_yet_to_begin_only_warns(pool):
    found = verdict(["cr-0a"], [], pool)
    assert (found.is_ready, found.errors) == (True, [])
    assert "cr-0a" in found.warnings[0]


def test_a_karpenter_that_ignores_reservations_is_not_taken_for_a_wrong_id():
    types = [one for one in TYPES if "Reservations" not in one]
    found = verdict(["cr-0a"], [], {"reservation": {"id": "cr-0a"}}, types)
    assert "reservedCapacity" in found.errors[0]


@pytest.mark.parametrize("name", OTHERS)
def test_a_reservation_for_other_instances_is_an_error(name):
    (error,) = verdict([name], [name], {"reservation": {"id": name}}).errors
    assert all(value in error for value in OTHERS[name].values())
