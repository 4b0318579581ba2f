"""The example programs under Pulumi's mocks, and what a caller's options do to the children."""

import json
import runpy

import pulumi
import pulumi_kubernetes as k8s
import pytest
from pulumi.runtime import rpc

from pulumi_batchml import (
    BatchPlatform,
    DevicePlugins,
    GangGuard,
    GangJob,
    GangPool,
    GangScheduler,
    JobOperator,
    KarmadaInterpreters,
    Karpenter,
    KarpenterSpec,
    OperatorSpec,
    Team,
    TeamSpec,
)
from tests.components.test_components import H100, NO_OPERATOR
from tests.support.builders import spec
from tests.support.mocks import Cloud, Recorder
from tests.support.paths import EXAMPLES


def example(name, config=None, recorder=None, **cloud):
    def program():
        own = pulumi.get_project()
        pulumi.runtime.set_all_config({f"{own}:{k}": text for k, text in (config or {}).items()})
        return runpy.run_path(str(EXAMPLES / name / "__main__.py"))

    return (recorder or Recorder(**cloud)).run(program)


def provider_of(request):
    return request.provider.split("::")[-2]


EKS = "urn:pulumi:s::p::aws:eks/cluster:Cluster::ml"


class WithEks(Cloud):
    """pulumi-eks is a plugin, whose component answers with a reference to its cluster."""

    def new_resource(self, args):
        if args.typ != "eks:index:Cluster":
            return super().new_resource(args)
        return None, {
            "eksCluster": {rpc._special_sig_key: rpc._special_resource_sig, "urn": EKS, "id": "ml"},
            "kubeconfigJson": '{"kind": "Config"}',
            "nodeSecurityGroupId": "sg-0nodes",
        }


def test_a_pool_joins_a_cluster_from_pulumi_eks():
    config = {"vpc": "vpc-0a", "subnets": json.dumps(["subnet-0a", "subnet-0b"])}
    recorder = Recorder(cloud=WithEks)
    recorder.resources[EKS] = recorder.ResourceRegistration(EKS, "ml", {"name": "ml-1a2b"})
    made = example("eks-pool", config, recorder)
    node_class = made.of("EC2NodeClass")["h100"]["spec"]
    assert node_class["securityGroupSelectorTerms"] == [{"id": "sg-0nodes"}]
    assert node_class["subnetSelectorTerms"] == [{"id": "subnet-0a"}, {"id": "subnet-0b"}]
    assert made.of("Release")["karpenter"]["values"]["settings"]["clusterName"] == "ml-1a2b"
    assert ("Release", "karpenter:karpenter") in made.before(("NodePool", "h100:h100"))
    on_cluster = [one for one in made.requests.values() if one.type.startswith("kubernetes:")]
    assert set(map(provider_of, on_cluster)) == {"ml"}


def test_a_platform_takes_another_stacks_outputs():
    outputs = {
        "kubeconfig": {"kind": "Config"},
        "privateSubnetIds": ["subnet-0a"],
        "nodeSecurityGroupIds": ["sg-0a"],
    }
    made = example("from-stack", {"cluster": "acme/eks/prod"}, stacks={"acme/eks/prod": outputs})
    assert made.of("EC2NodeClass")["h100"]["spec"]["subnetSelectorTerms"] == [{"id": "subnet-0a"}]
    assert json.loads(made.inputs["kubernetes", "ml"]["kubeconfig"]) == {"kind": "Config"}


def test_two_platforms_share_no_resource_provider_or_role():
    made = example("two-platforms")
    children = [one for one in made.requests.values() if one.custom and one.provider]
    by_region = {
        region: [one for one in children if one.name.startswith(f"ml-{region}")]
        for region in ("us-west-2", "us-east-2")
    }
    assert [len(own) for own in by_region.values()] == [len(children) / 2] * 2
    assert len(set(made.urns)) == len(made.urns)
    for region, own in by_region.items():
        assert set(map(provider_of, own)) == {region, f"ml-{region}"}
        assert all(region in urn for one in own for urn in one.dependencies)
    roles = [one for (kind, _), one in made.inputs.items() if kind == "Role" and "kind" not in one]
    names = [one.get("name") or one["namePrefix"] for one in roles]
    assert len(set(names)) == len(names) > 4


POOLS, QUOTA = {"h100": H100}, TeamSpec(quota={"h100": 4})
JOB = EXAMPLES / "jobs/pytorchjob.yaml"
COMPONENTS = {
    "BatchPlatform": lambda opts: BatchPlatform("it", spec(NO_OPERATOR), opts),
    "DevicePlugins": lambda opts: DevicePlugins("it", pools=POOLS, opts=opts),
    "GangGuard": lambda opts: GangGuard("it", pools=POOLS, teams={"a": QUOTA}, opts=opts),
    "GangJob": lambda opts: GangJob("it", JOB, team="research", platform=spec(), opts=opts),
    "GangPool": lambda opts: GangPool("it", H100, cluster_name="a", node_role="a", opts=opts),
    "GangScheduler": lambda opts: GangScheduler("it", opts=opts),
    "JobOperator": lambda opts: JobOperator("it", OperatorSpec(name="trainer"), opts=opts),
    "KarmadaInterpreters": lambda opts: KarmadaInterpreters("it", opts=opts),
    "Karpenter": lambda opts: Karpenter(
        "it", KarpenterSpec(mode="install"), cluster_name="a", opts=opts
    ),
    "Team": lambda opts: Team("it", QUOTA, pools=POOLS, opts=opts),
}


@pytest.mark.parametrize("name", COMPONENTS)
def test_a_callers_options_reach_every_child(name):
    def marked(args):
        props = {**args.props, "marked": True} if isinstance(args.props, dict) else args.props
        opts = args.opts.merge(pulumi.ResourceOptions(ignore_changes=["marked"]))
        return pulumi.ResourceTransformationResult(props, opts)

    def program():
        providers = [k8s.Provider("theirs"), pulumi.ProviderResource("aws", "theirs")]
        first = pulumi.CustomResource("test:index:First", "first")
        opts = pulumi.ResourceOptions(
            providers=providers, protect=True, depends_on=[first], transformations=[marked]
        )
        COMPONENTS[name](opts)

    made = Recorder().run(program)
    children = [one for one in made.requests.values() if one.custom and one.name.startswith("it")]
    assert children
    assert all(one.protect and "marked" in one.ignoreChanges for one in children)
    assert set(map(provider_of, children)) == {"theirs"}
    # The engine creates a child after its parent, and deletes it before.
    assert made.waits_for((name, "it"), ("First", "first"))
    assert all(f"batchml:index:{name}" in one.parent for one in children)
