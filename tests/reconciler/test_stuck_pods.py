"""What is quoted of a gang whose pods do not start."""

import pytest

from pulumi_batchml.agent.gate.model import Pod
from pulumi_batchml.agent.reconciler.stuck_pods import quote_of
from tests.gate.world import shape

CREATING = {"name": "main", "state": {"waiting": {"reason": "ContainerCreating"}}}
NO_SECRET = {"reason": "CreateContainerConfigError", "message": 'secret "a" not found'}
WAITS = {"initContainerStatuses": [{"name": "wait", "state": {"running": {}}}]}
NO_MOUNT = {"reason": "FailedMount", "message": "no volume", "lastTimestamp": "2026-01-01T00:00Z"}


class Lists:
    """The first pod waits in an init container, and each has an Event."""

    def __init__(self, second):
        self._statuses = {"metadata.name=a-0": WAITS, "metadata.name=b-0": second}

    def list(self, path, **selectors):
        if path.endswith("/events"):
            return [NO_MOUNT]
        return [{"status": self._statuses[selectors["fieldSelector"]]}]


@pytest.mark.parametrize(
    ("second", "quote"),
    [
        (WAITS, "Pod a-0: init container wait has not ended"),
        ({"containerStatuses": [CREATING]}, "Pod b-0: FailedMount: no volume"),
        (
            {"containerStatuses": [{"name": "main", "state": {"waiting": NO_SECRET}}]},
            'Pod b-0: container main: CreateContainerConfigError: secret "a" not found',
        ),
    ],
)
def test_a_fault_is_quoted_before_a_pod_that_only_waits(second, quote):
    pods = [Pod("team", name, name, shape(8)) for name in ("a-0", "b-0")]
    assert quote_of(pods, Lists(second)) == quote
