"""One table holds the admission policy, on a real API server, and the Python rule together."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from pulumi_batchml.core.kube.objects import manifest
from pulumi_batchml.core.kube.placement import ZONE
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.reserved_nodes import is_ending
from pulumi_batchml.plan.guard.reserved_first import reserved_first
from tests.conformance.cluster import is_refused
from tests.support.waiting import becomes_true, wait_for

POOL, ZONES = "reserved-first", ("us-west-2a", "us-west-2b")
# Each time is in seconds ago. The API server lets nobody set the time of a deletion.
CASES = {
    "running": ({"pod_event": 5}, False),
    "deleted": ({"deleted": True}, True),
    "just-cordoned": ({"cordoned": 5}, True),
    "cordoned-under-a-gang": ({"cordoned": 900, "pod_event": 900}, False),
    "cordoned-and-just-left": ({"cordoned": 900, "pod_event": 5}, True),
    "terminating": ({"terminating": 900}, True),
    "stuck": ({"terminating": 2000}, False),
    "on-demand": ({"deleted": True, "bought_as": "on-demand"}, False),
}


def claim(name, *allowed, pool=POOL, bought_as=None, notes=None, zone=ZONES[0]):
    spec = {
        "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": pool},
        "requirements": [
            {"key": labels.CAPACITY_TYPE, "operator": "In", "values": [*allowed]},
            {"key": ZONE, "operator": "In", "values": [zone]},
        ],
    }
    own_labels = {labels.POOL: pool, labels.CAPACITY_TYPE: bought_as, ZONE: bought_as and zone}
    return manifest(
        "karpenter.sh/v1", "NodeClaim", name, labels=own_labels, annotations=notes, spec=spec
    )


def ago(seconds):
    return seconds and f"{datetime.now(UTC) - timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%SZ}"


def launched(api, name, deleted=False, bought_as="reserved", **seconds):
    notes = {labels.CORDONED_AT: ago(seconds.get("cordoned"))}
    made = api.create(claim(name, bought_as, bought_as=bought_as, notes=notes))
    api.patch(made, {"metadata": {"finalizers": ["karpenter.sh/termination"]}})
    status = {"lastPodEventTime": ago(seconds.get("pod_event"))}
    if since := ago(seconds.get("terminating")):
        ending = {"type": "InstanceTerminating", "status": "True", "lastTransitionTime": since}
        status["conditions"] = [ending | {"reason": "Ending", "message": ""}]
    api.patch(made, {"status": status}, "status")
    if deleted:
        api.delete(made)
    return api.get(made["apiVersion"], made["kind"], name)


def remove(api, node):
    api.patch(node, {"metadata": {"finalizers": None}})
    api.delete(node)


@pytest.fixture(scope="module")
def api(api):
    rule, binding = reserved_first(POOL)
    rule["spec"]["failurePolicy"] = "Fail"  # So that a fault in an expression shows.
    made = [api.create(rule), api.create(binding)]
    yield api
    for obj in made:
        api.delete(obj)


@pytest.mark.parametrize("case", CASES)
def test_other_capacity_is_refused_only_while_a_reserved_node_ends(api, case):
    (state, ends), fallback = CASES[case], claim("new", "reserved", "on-demand")
    node = launched(api, case, **state)
    # Once the server has seen a later claim come and go, it has seen this one too.
    marker = launched(api, f"{case}-marker", deleted=True)
    try:
        wait_for(lambda: is_refused(api, fallback), "the policy")
        assert not is_refused(api, claim("new", "reserved"))
        assert not is_refused(api, claim("new", "on-demand", pool="other"))
        assert not is_refused(api, claim("new", "on-demand", zone=ZONES[1]))
        remove(api, marker)
        assert becomes_true(lambda: not is_refused(api, fallback), 1 if ends else 30) != ends
        assert is_ending(node, time.time()) == ends
    finally:
        remove(api, node)
    wait_for(lambda: not is_refused(api, fallback), "the claim to go")
