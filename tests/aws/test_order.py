"""The dependency graph. The engine creates along it, and destroys against it."""

import itertools

import pytest

from pulumi_batchml import GangPool, Karpenter, PoolSpec
from tests.support.mocks import Recorder
from tests.support.stacks import deployed

HOLDS_INSTANCES = ("NodePool", "EC2NodeClass")


@pytest.fixture(scope="module")
def prod():
    return deployed("prod", {"pools": {"h100": {"reservation": None}}})


def keys(made, *kinds):
    return {key for key in made.inputs if key[0] in kinds and ":" in key[1]}


def test_creation_goes_from_the_network_to_the_teams(prod):
    chain = [
        ("Vpc", "cluster:vpc"),
        ("Route", "cluster:routes-public-out"),
        ("NatGateway", "cluster:nat-1"),
        ("Route", "cluster:routes-1-out"),
        ("Cluster", "cluster:cluster"),
        ("Addon", "cluster:vpc-cni"),
        ("NodeGroup", "cluster:system-nodes"),
        ("Addon", "cluster:coredns"),
        ("Queue", "karpenter:interruptions"),
        ("PodIdentityAssociation", "karpenter:karpenter-pods"),
        ("Release", "karpenter:karpenter-crd"),
        ("Release", "karpenter:karpenter"),
        ("SecurityGroupEgressRule", "h100:efa-h100-egress"),
        ("EC2NodeClass", "h100:h100"),
        ("NodePool", "h100:h100"),
        ("PodIdentityAssociation", "research:team-research-pods"),
        ("Namespace", "research:research"),
    ]
    for earlier, later in itertools.pairwise((kind, f"ml-{name}") for kind, name in chain):
        assert earlier in prod.before(later), (earlier, later)
    assert ("Addon", "ml-cluster:eks-pod-identity-agent") in prod.before(
        ("NodeGroup", "ml-cluster:system-nodes")
    )


def test_all_that_karpenter_needs_outlives_every_pool_and_node_class(prod):
    needed = {key for key in prod.inputs if key[1].startswith(("ml-cluster:", "ml-karpenter:"))}
    assert {"RolePolicy", "AccessEntry", "NodeGroup", "Route", "Addon", "Release"} <= {
        k for k, _ in needed
    }
    holders = keys(prod, *HOLDS_INSTANCES)
    assert len(holders) == 10
    for key in holders:
        assert needed <= prod.before(key)
        assert prod.requests[key].customTimeouts.delete == "30m"


def test_a_pools_groups_outlive_its_instances(prod):
    groups = keys(prod, "SecurityGroup", "PlacementGroup")
    assert len(groups) == 2
    assert groups <= prod.before(("EC2NodeClass", "ml-h100:h100"))


def test_no_object_outlives_the_cluster_or_its_system_nodes(prod):
    objects = [key for key, r in prod.requests.items() if r.type.startswith("kubernetes:")]
    assert len(objects) > 50
    admins = keys(prod, "AccessPolicyAssociation")
    assert len(admins) == 1
    assert all({("Addon", "ml-cluster:coredns"), *admins} <= prod.before(key) for key in objects)


def test_jobs_go_before_their_pools_and_roles_and_keep_their_volumes(prod):
    namespace = ("Namespace", "ml-research:research")
    before = prod.before(namespace)
    assert keys(prod, *HOLDS_INSTANCES) <= before
    assert prod.requests[namespace].retainOnDelete
    (volume,) = keys(prod, "PersistentVolume")
    assert prod.requests[volume].deletedWith.endswith(namespace[1])
    assert ("RolePolicy", "ml-research:team-research-policy") in before


def test_a_node_class_must_become_ready(prod):
    for inputs in prod.of("EC2NodeClass").values():
        assert inputs["metadata"]["annotations"]["pulumi.com/waitFor"] == "condition=Ready"


def test_a_pool_that_is_given_the_component_is_deleted_before_it():
    efa = PoolSpec(
        instance_types=["p5.48xlarge"],
        max_nodes=2,
        zone="us-west-2a",
        efa=True,
        ami="al2023@v20260301",
    )
    made = Recorder().run(
        lambda: GangPool(
            "h100", efa, karpenter=Karpenter("k", cluster_name="ml", pools={"h100": efa})
        )
    )
    assert {key for key in made.inputs if key[1].startswith("k:")} <= made.before(
        ("EC2NodeClass", "h100:h100")
    )
    assert made.of("EC2NodeClass")["h100"]["spec"]["role"].startswith("ml-node-")
    assert list(made.of("NodeOverlay")) == ["h100"]
