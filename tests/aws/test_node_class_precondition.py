"""An update asks the cluster about each node class before it goes on to the NodePool."""

import pulumi
import pytest

from pulumi_batchml import GangPool, PoolSpec
from pulumi_batchml.components import node_class_precondition as precondition
from pulumi_batchml.core.kube.api import ApiError
from tests.support.mocks import Cloud, Recorder
from tests.support.stacks import deployed

READY = {"Ready": "True", "CapacityReservationsReady": "True"}
NO_IMAGE = {"Ready": "Unknown", "AMIsReady": "Unknown"}


class Cluster:
    """Holds what was applied. Each reading takes the next of `answers`, and the last stays."""

    def __init__(self):
        self.objects, self.answers, self.warnings = {}, [READY], []

    def cloud(self, *arguments):
        objects = self.objects

        class Applying(Cloud):
            def new_resource(self, args):
                if "kind" in args.inputs:
                    objects[args.inputs["kind"], args.inputs["metadata"]["name"]] = args.inputs
                    args.inputs["metadata"] |= {"uid": args.name, "generation": 1}
                return super().new_resource(args)

        return Applying(*arguments)

    def get(self, _, kind, name):
        answer = self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]
        if isinstance(answer, ApiError):
            raise answer
        conditions = [{"type": key, "status": value} for key, value in answer.items()]
        return self.objects[kind, name] | {"status": {"conditions": conditions}}


@pytest.fixture
def cluster(monkeypatch):
    fake = Cluster()
    monkeypatch.setattr(precondition, "is_mocked", lambda: False)
    monkeypatch.setattr(precondition, "KubeApi", lambda *_: fake)
    monkeypatch.setattr(precondition, "PATIENCE_SECONDS", 0.5)
    monkeypatch.setattr(precondition, "_POLL_SECONDS", 0.01)
    monkeypatch.setattr(pulumi.log, "warn", lambda text, *_: fake.warnings.append(text))
    return fake


def lone_pool(cluster, preview=False):
    spec = PoolSpec(instance_types=["m6i.large"], max_nodes=1, ami="al2023@v20260301")
    recorder = Recorder(cloud=cluster.cloud, preview=preview)
    return recorder.run(lambda: GangPool("cpu", spec, cluster_name="ml", node_role="node"))


def test_a_missing_image_fails_by_name_and_no_pool_is_made(cluster):
    cluster.answers = [NO_IMAGE]
    with pytest.raises(pulumi.RunError, match="no image al2023@v20260301"):
        lone_pool(cluster)
    assert list(cluster.objects) == [("EC2NodeClass", "cpu")]


def test_it_waits_for_a_class_that_becomes_ready(cluster):
    cluster.answers = [{}, NO_IMAGE, READY]
    assert lone_pool(cluster).of("NodePool")
    assert cluster.answers == [READY]


def test_a_cluster_that_cannot_be_asked_warns(cluster):
    cluster.answers = [ApiError(403, "forbidden")]
    assert lone_pool(cluster).of("NodePool")
    assert "were not checked: forbidden" in "".join(cluster.warnings)


def test_a_preview_does_not_ask(cluster):
    cluster.answers = [NO_IMAGE]
    assert lone_pool(cluster, preview=True).of("NodePool")


def test_a_platform_fails_on_a_wrong_reservation(cluster):
    patch = {"pools": {"h100": {"reservation": {"id": "cr-0bad"}}}}
    with pytest.raises(pulumi.RunError, match=r"(?s)cr-0bad.*pools\.h100\.reservation"):
        deployed("prod", patch, cloud=cluster.cloud)
    assert ("NodePool", "h100") not in cluster.objects


def test_a_reservation_that_is_an_output_is_held_to_the_same_and_stays_secret(cluster):
    def program():
        keys = {"zone": "us-west-2a", "reservation": pulumi.Output.secret("cr-0bad")}
        spec = PoolSpec(instance_types=["m6i.large"], max_nodes=1, ami="al2023@v20260301", **keys)
        GangPool("cpu", spec, cluster_name="ml", node_role="node")

    def revealed(*key):
        found = Cluster.get(cluster, *key)
        return found | {"spec": {"capacityReservationSelectorTerms": [{"id": "cr-0bad"}]}}

    cluster.get = revealed
    with pytest.raises(pulumi.RunError, match=r"no active reservation \[secret\] in this account"):
        Recorder(cloud=cluster.cloud).run(program)
