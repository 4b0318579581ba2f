"""The table of pod sizes, against Kubernetes itself."""

import pytest

from pulumi_batchml.core.kube.objects import dig, manifest
from pulumi_batchml.core.kube.resources import parse_resources
from tests.kube.pod_size_cases import CASES, each_case
from tests.support.waiting import wait_for

RESOURCES = {name for case in CASES for name in case.size}


@pytest.fixture(scope="module")
def charged(bare_api):
    """What a quota is charged for a case's pod, each in a namespace of its own."""
    for case in CASES:
        bare_api.create(manifest("v1", "Namespace", case.name))
    for case in CASES:
        pod = case.pod
        if overhead := pod.get("overhead"):  # Admission takes it only from a RuntimeClass.
            fields = {"handler": "runc", "overhead": {"podFixed": overhead}}
            bare_api.create(manifest("node.k8s.io/v1", "RuntimeClass", case.name, **fields))
            pod = pod | {"runtimeClassName": case.name}
        wait_for(lambda c=case: bare_api.get("v1", "ServiceAccount", "default", c.name), case.name)
        bare_api.create(manifest("v1", "Pod", "sized", namespace=case.name, spec=pod))
        hard = {"pods": 1, **{f"requests.{name}": "1T" for name in RESOURCES}}
        bare_api.create(
            manifest("v1", "ResourceQuota", "all", namespace=case.name, spec={"hard": hard})
        )

    def of(case):
        def used():
            return dig(bare_api.get("v1", "ResourceQuota", "all", case.name), "status", "used")

        wait_for(lambda: dig(used(), "pods") == "1", "the quota's count")
        amounts = parse_resources(used())
        return {name: n for name in RESOURCES if (n := amounts.get(f"requests.{name}"))}

    yield of
    for case in CASES:
        bare_api.delete(manifest("v1", "Namespace", case.name))


@each_case()
def test_the_table_is_what_kubernetes_charges(charged, case):
    assert charged(case) == case.size
