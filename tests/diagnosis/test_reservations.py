"""Causes that lie in a pool's reservations. The statuses are those of Karpenter 1.14.1."""

import pytest

from pulumi_batchml.core.kube.objects import manifest
from pulumi_batchml.core.model import labels
from tests.diagnosis.cluster import Cluster, ago, both, conditions
from tests.diagnosis.test_nodes import READY, Gang
from tests.support.builders import pytorch_job

BLOCKS = [{"id": name, "type": "capacity-block"} for name in ("cr-0a", "cr-0b")]
ONLY_RESERVED = {"reservation": "cr-0a", "capacityTypes": ["reserved"]}


def cluster_with(found, **pool):
    """`found` has the state of each reservation that Karpenter lists. None: it has not looked."""
    cluster = Cluster(**pool)
    names = [one["id"] for one in pool.get("reservations", ())] or [pool["reservation"]]
    listed = [{"id": k, "state": v, "endTime": ago(-600)} for k, v in (found or {}).items()]
    looked = conditions(CapacityReservationsReady="Unknown" if found is None else "True")
    spec = {"capacityReservationSelectorTerms": [{"id": name} for name in names]}
    status = {"conditions": looked, "capacityReservations": listed or None}
    cluster.add(manifest("karpenter.k8s.aws/v1", "EC2NodeClass", "h100", spec=spec, status=status))
    return cluster


def passed_over(found, **pool):
    gang = Gang(cluster_with(found, **pool))
    gang.refuse()
    return gang


def end(cluster, name="h100-old", deleted=60, bought_as="reserved", **states):
    claim = cluster.claim(name, **READY, **states)
    claim["metadata"]["labels"][labels.CAPACITY_TYPE] = bought_as
    claim["metadata"]["deletionTimestamp"] = ago(deleted)


@pytest.mark.parametrize(
    ("found", "pool", "cause", "words"),
    [
        ({}, {"reservations": BLOCKS}, "no-capacity", "Block cr-0a or cr-0b, which has not begun"),
        ({"cr-0a": "expiring"}, {"reservations": BLOCKS}, "no-capacity", "Block cr-0b, which"),
        ({"cr-0a": "expiring"}, {"reservations": BLOCKS[:1]}, "no-capacity", "about to end"),
        ({"cr-0a": "active"}, {"reservations": BLOCKS}, "no-capacity?", "cr-0a, which has no free"),
        ({}, ONLY_RESERVED, "misconfigured", "reservation cr-0a, which Karpenter does not find"),
        (None, ONLY_RESERVED, "no-capacity?", "reservation cr-0a, which is full, or"),
    ],
)
def test_pool_that_buys_only_reserved_nodes(found, pool, cause, words):
    gang = passed_over(found, **pool)
    assert gang.causes() == (cause, "no-capacity?")
    assert words in gang.cluster.why(gang.job)["summary"]


def test_researcher_is_told_of_the_block_and_of_what_was_hidden():
    gang = passed_over({}, reservations=BLOCKS[:1])
    answer = gang.cluster.why(gang.job, as_member=True)
    assert "Capacity Block cr-0a, which has not begun" in answer["summary"]
    assert "ec2nodeclass" in str(answer["notAllowed"])


def test_pool_that_buys_on_demand_too_shows_the_reservation_that_it_lacks():
    gang = passed_over({}, reservation="cr-0a")
    gang.run_out()
    answer = gang.cluster.why(gang.job)
    assert answer["summary"] == "EC2 has no capacity for pool h100"
    assert "names reservation cr-0a, which its status" in answer["evidence"][-1]


def test_pool_without_reservations_needs_no_node_class(cluster):
    gang = Gang(cluster)
    gang.refuse()
    assert "ec2nodeclass" not in str(cluster.why(gang.job, as_member=True)["notAllowed"])


@pytest.mark.parametrize(
    ("claim", "cause"),
    [
        ({}, "nodes-ending"),
        ({"deleted": 900, "InstanceTerminating": "True"}, "nodes-ending"),
        ({"deleted": 301}, "unknown?"),
        ({"bought_as": "on-demand"}, "unknown?"),
        ({"name": "cpu-old"}, "unknown?"),
    ],
)
def test_reserved_nodes_that_are_still_ending(claim, cause):
    gang = Gang(cluster_with({"cr-0a": "active"}, reservation="cr-0a"))
    end(gang.cluster, **claim)
    assert gang.causes()[0] == cause


def test_ending_nodes_are_the_cause_until_each_pod_has_a_claim():
    gang = Gang(cluster_with({"cr-0a": "active"}, reservation="cr-0a"))
    end(gang.cluster)
    gang.cluster.claim("h100-a", Launched="True")
    gang.nominate("h100-a", age=40)
    assert gang.causes()[0] == "nodes-ending"
    gang.cluster.claim("h100-b", Launched="True")
    gang.nominate("h100-a", "h100-b")
    assert gang.causes()[0] == "nodes-starting"


def test_nodes_of_a_block_that_ends_go_to_no_job():
    gang = passed_over({"cr-0a": "expiring"}, reservations=BLOCKS[:1])
    end(gang.cluster)
    assert gang.causes()[0] == "no-capacity"


@pytest.mark.parametrize(
    ("age", "causes"),
    [(10, both("too-early")), (300, ("unknown?", "nodes-ending?")), (3600, both("unknown?"))],
)
def test_researcher_has_only_karpenters_silence_to_go_by(age, causes):
    cluster = cluster_with({"cr-0a": "active"}, reservation="cr-0a")
    job = cluster.submit(pytorch_job(2))
    cluster.group(job)
    cluster.pods(job, "Unschedulable", age)
    assert cluster.causes(job) == causes
