"""Pods as the gate reads them."""

import pytest

from pulumi_batchml.agent.gate.gangs import is_inside
from pulumi_batchml.agent.gate.grouping import Grouping
from pulumi_batchml.agent.gate.model import Admission
from pulumi_batchml.agent.gate.reading import read_pod
from pulumi_batchml.agent.gate.stored import admission_text
from pulumi_batchml.core.model import labels


class WithOwnGate(Grouping):
    own_gates = frozenset({"own"})


@pytest.mark.parametrize(
    ("gate", "is_admitted", "is_charged"),
    [("own", False, False), ("own", True, True), ("someone-elses", False, True)],
)
def test_a_pod_from_before_the_gate_waits_at_its_schedulers_own(gate, is_admitted, is_charged):
    admission = admission_text(Admission("queue/gang", "run", 0, ()))
    metadata = {
        "namespace": "a",
        "name": "p",
        "uid": "1",
        "creationTimestamp": "2026-01-01T00:00:00Z",
    }
    metadata["annotations"] = {labels.ADMITTED: admission} if is_admitted else {}
    spec = {"schedulerName": "s", "nodeSelector": {labels.POOL: "h100"}, "containers": []}
    pod = {"metadata": metadata, "spec": spec | {"schedulingGates": [{"name": gate}]}}
    assert is_inside(read_pod(pod, WithOwnGate("s"))) == is_charged
