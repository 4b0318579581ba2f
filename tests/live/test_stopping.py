"""The sandbox can stop a pod as a kubelet does."""

import time

import pytest

from pulumi_batchml.core.kube.objects import dig, manifest, name_of
from pulumi_batchml.core.model.labels import SANDBOX_EXIT_CODE, SANDBOX_STOP_SECONDS
from pulumi_batchml.sandbox.machines import SYSTEM_NODES
from tests.support.waiting import wait_for

pytestmark = pytest.mark.live


def test_a_deleted_pod_takes_its_time_within_its_grace_period_and_then_ends(sandboxes):
    sandbox = sandboxes("volcano")
    sandbox.namespace("stopping")
    api = sandbox.api

    def pod(name, grace, annotations):
        spec = {
            "nodeName": SYSTEM_NODES[0],
            "terminationGracePeriodSeconds": grace,
            "containers": [{"name": "main", "image": "trainer"}],
        }
        made = manifest("v1", "Pod", name, namespace="stopping", annotations=annotations, spec=spec)
        return api.create(made)

    pods = [
        pod("plain", 600, {}),
        pod("slow", 600, {SANDBOX_STOP_SECONDS: "3", SANDBOX_EXIT_CODE: "0"}),
        pod("stubborn", 4, {SANDBOX_STOP_SECONDS: "600"}),
    ]
    wait_for(
        lambda: (
            {one["status"]["phase"] for one in api.list("v1", "Pod", "stopping")} == {"Running"}
        ),
        "the pods to run",
    )
    began, ends = time.monotonic(), {}
    for one in pods:
        api.delete(one)
    for event, one in api.watch("v1", "Pod", pods[-1]["metadata"]["resourceVersion"]):
        if event == "DELETED" and one["metadata"]["namespace"] == "stopping":
            code = dig(one, "status", "containerStatuses", 0, "state", "terminated", "exitCode")
            ends[name_of(one)] = (one["status"]["phase"], code)
            assert name_of(one) == "plain" or time.monotonic() - began >= 3
        if len(ends) == len(pods):
            break
    assert ends == {
        "plain": ("Failed", 143),
        "slow": ("Succeeded", 0),
        "stubborn": ("Failed", 143),
    }
