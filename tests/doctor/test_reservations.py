"""What the doctor says of a pool's reservations."""

import pytest

from tests.doctor.conftest import in_days
from tests.doctor.test_account import RESERVATION, RESERVED, said

REQUESTED = "aws:ec2capacityreservation:incrementalRequestedQuantity"
BLOCKS = {
    "pools": {
        "h100": {"reservations": [{"id": i, "type": "capacity-block"} for i in ("cr-0a", "cr-0b")]}
    }
}


def block(name, size, start, end):
    """As EC2 lists it: with no instances but while it is active."""
    state = "scheduled" if start > 0 else "active" if end > 0 else "expired"
    return RESERVATION | {
        "CapacityReservationId": name,
        "ReservationType": "capacity-block",
        "State": state,
        "StartDate": in_days(start).replace(minute=30, second=0, microsecond=0),
        "EndDate": in_days(end).replace(minute=30, second=0, microsecond=0),
        "TotalInstanceCount": size if state == "active" else 0,
        "Tags": [{"Key": REQUESTED, "Value": str(size)}],
    }


def examine(clinic, patch, *listed):
    clinic.replies["DescribeCapacityReservations"] = {"CapacityReservations": list(listed)}
    return clinic.check("reservations", patch)


@pytest.mark.parametrize(
    ("change", "status", "text"),
    [
        ({"CapacityReservationId": "cr-0f"}, "problem", "no reservation cr-0a in us-west-2, so"),
        ({"State": "expired"}, "problem", "expired, so pool h100 would buy on-demand p5.48xlarge"),
        ({"State": "scheduled"}, "problem", "begins later, so pool h100 would buy on-demand"),
        ({"AvailabilityZone": "us-west-2b"}, "problem", "make that pools.h100.zone"),
        ({"InstanceType": "p4d.24xlarge"}, "problem", "is for p4d.24xlarge"),
        ({"ReservationType": "capacity-block"}, "problem", "reservation.type"),
        (
            {"PlacementGroupArn": "arn:aws:ec2:r:1:placement-group/pg"},
            "problem",
            "placementGroup to pg",
        ),
        ({"TotalInstanceCount": 8}, "warning", "holds 8 instances"),
        ({"EndDate": in_days(1)}, "warning", "cr-0a ends"),
    ],
)
def test_one_reservation(clinic, change, status, text):
    (result,) = examine(clinic, RESERVED, RESERVATION | change)
    assert text in said([result], status)


@pytest.mark.parametrize(
    ("change", "status", "text"),
    [
        ({}, "ok", "can launch into cr-0a"),
        ({"AvailabilityZone": "us-west-2b"}, "problem", "its zone in pools.h100.reservation"),
        ({"PlacementGroupArn": "arn:r/pg"}, "problem", "placementGroups.us-west-2a to pg"),
    ],
)
def test_reservation_in_the_second_of_two_zones(clinic, change, status, text):
    zones = {"zone": None, "zones": ["us-west-2b", "us-west-2a"]}
    pool = zones | {"reservation": {"id": "cr-0a", "zone": "us-west-2a"}}
    (result,) = examine(clinic, {"pools": {"h100": pool}}, RESERVATION | change)
    assert text in said([result], status)


def test_ordinary_reservations_add_up_and_each_must_exist(clinic):
    both = {"pools": {"h100": {"reservations": ["cr-0a", "cr-0b"], "capacityTypes": ["reserved"]}}}
    first = RESERVATION | {"TotalInstanceCount": 8}
    found = examine(clinic, both, first, first | {"CapacityReservationId": "cr-0b"})
    assert [result.status for result in found] == ["ok"]
    problems = said(examine(clinic, both, first))
    assert "would have only its other reservations -> correct pools.h100.reservations" in problems


def test_blocks_add_up_only_while_they_overlap(clinic):
    apart = examine(clinic, BLOCKS, block("cr-0a", 8, -1, 10), block("cr-0b", 8, 10, 20))
    assert "a gang of over 8 never starts" in said(apart)
    partly = examine(clinic, BLOCKS, block("cr-0a", 8, -1, 20), block("cr-0b", 8, -1, 10))
    assert not said(partly)
    assert f"cr-0a holds 8 instances from {in_days(10):%Y-%m-%d}" in said(partly, "warning")


def test_next_weeks_block_and_last_weeks_are_only_warnings(clinic):
    (coming,) = examine(clinic, BLOCKS, block("cr-0a", 16, -1, 10), block("cr-0b", 16, 10, 20))
    assert f"cr-0b is scheduled, and begins {in_days(10):%Y-%m-%d}" in said([coming], "warning")
    (past,) = examine(
        clinic, BLOCKS, ended := block("cr-0a", 16, -9, -2), block("cr-0b", 16, -2, 9)
    )
    assert "cr-0a is expired -> remove it from pools.h100.reservations" in said([past], "warning")
    none_left = examine(clinic, BLOCKS, ended, block("cr-0b", 16, -2, -1))
    assert "cr-0b is expired, so pool h100 would launch no node" in said(none_left)


def test_an_id_that_an_override_replaces_is_not_judged(clinic):
    by_tag = {"spec": {"capacityReservationSelectorTerms": [{"tags": {"team": "ml"}}]}}
    assert examine(clinic, RESERVED | {"overrides": {"EC2NodeClass/h100": by_tag}}) == []
