import pytest

from pulumi_batchml.core.kube.placement import exclusive_claims, tolerates, unmet_requirement
from pulumi_batchml.core.kube.resources import pod_requests
from tests.kube.pod_size_cases import each_case


@each_case(pod_limit_of_huge_pages="the containers' huge pages count, and not the pod's limit")
def test_pod_size(case):
    assert pod_requests(case.pod) == case.size


@pytest.mark.parametrize(
    ("toleration", "expected"),
    [
        ({"operator": "Exists"}, True),
        ({"key": "k", "operator": "Exists"}, True),
        ({"key": "k", "value": "v"}, True),
        ({"key": "k", "value": "other"}, False),
        ({"key": "k"}, False),
        ({"key": "k", "value": "v", "effect": "NoExecute"}, False),
        ({"key": "other", "operator": "Exists"}, False),
    ],
)
def test_toleration(toleration, expected):
    taint = {"key": "k", "value": "v", "effect": "NoSchedule"}
    assert tolerates({"tolerations": [toleration]}, taint) == expected


@pytest.mark.parametrize(
    ("key", "operator", "values", "met"),
    [
        ("gpus", "In", ["8"], True),
        ("gpus", "NotIn", ["8"], False),
        ("gpus", "Gt", ["4"], True),
        ("gpus", "Gt", ["8"], False),
        ("gpus", "Lt", ["8"], False),
        ("gpus", "DoesNotExist", [], False),
        ("zone", "In", ["any"], True),
        ("absent", "Exists", [], False),
        ("absent", "NotIn", ["x"], True),
    ],
)
def test_node_affinity(key, operator, values, met):
    term = {"matchExpressions": [{"key": key, "operator": operator, "values": values}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    labels = {"gpus": frozenset(["8"]), "zone": None}
    assert (unmet_requirement({"affinity": {"nodeAffinity": required}}, labels) is None) == met


def test_ports_are_exclusive_only_on_the_host():
    pod = {"containers": [{"ports": [{"containerPort": 22}]}]}
    assert not exclusive_claims({"spec": pod}, {})
    assert exclusive_claims({"spec": pod | {"hostNetwork": True}}, {})
