from datetime import UTC, datetime, timedelta
from unittest import mock

import boto3
import botocore.session
import pytest
import yaml
from botocore.awsrequest import AWSResponse
from botocore.loaders import create_loader

from pulumi_batchml.commands.doctor import run as doctor_run
from pulumi_batchml.commands.doctor.target import Target
from pulumi_batchml.core.kube.api import KubeApi
from pulumi_batchml.core.kube.objects import name_of
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.sandbox import lifecycle
from pulumi_batchml.sandbox.programs import control_plane_programs
from pulumi_batchml.spec.stack_file import load_stack
from tests.support.builders import config
from tests.support.waiting import wait_for

DISCOVERED = [{"Key": "karpenter.sh/discovery", "Value": "ml-prod"}]
MODELS = create_loader()  # Shared, or each session would parse EC2's again.
IMAGES = "/aws/service/eks/optimized-ami/{}/amazon-linux-2023/{}/{}"


def in_days(days):
    return datetime.now(UTC) + timedelta(days=days)


def ssm(release="20260724", versions=("1.33", "1.34"), kinds=("x86_64/standard", "x86_64/nvidia")):
    """One release of the node image, as SSM lists it."""
    values = {}
    for version in versions:
        for kind in kinds:
            image = f"amazon-eks-node-al2023-{kind.replace('/', '-')}-{version}-v{release}"
            own = {
                f"{image}/image_id": "ami-0a",
                "recommended/image_id": "ami-0a",
                "recommended/release_version": f"{version}.1-{release}",
            }
            values |= {IMAGES.format(version, kind, key): value for key, value in own.items()}

    def reply(asked):
        if asked["Name"] not in values:
            return {"Error": {"Code": "ParameterNotFound", "Message": ""}}
        return {"Parameter": {"Value": values[asked["Name"]]}}

    return reply


def cluster_versions(days_left):
    """By version, the days until its standard support ends."""
    return {
        "clusterVersions": [
            {
                "clusterVersion": version,
                "versionStatus": "STANDARD_SUPPORT" if days > 0 else "EXTENDED_SUPPORT",
                "endOfStandardSupportDate": in_days(days),
            }
            for version, days in days_left.items()
        ]
    }


@pytest.fixture(scope="package")
def home(tmp_path_factory):
    home = SandboxHome(tmp_path_factory.mktemp("doctor"))
    with lifecycle.started(home, control_plane_programs()):
        yield home


class Clinic:
    """A real API server and moto's account. `replies` stand in for what moto cannot say."""

    def __init__(self, home, folder):
        self.api, self.folder = KubeApi(home.kubeconfig), folder
        self.replies, self.operations, self._made = {}, [], []
        self.ec2, self.eks, self.iam = map(boto3.client, ("ec2", "eks", "iam"))
        self.vpc = self.ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
        self.subnet = self.add_subnet("us-west-2a", "10.0.0.0/18")
        nat = self.ec2.create_nat_gateway(SubnetId=self.subnet)["NatGateway"]
        self.nat = {"NatGatewayId": nat["NatGatewayId"]}
        self.route(self.subnet, **self.nat)
        self.group = self.ec2.create_security_group(GroupName="n", Description="n", VpcId=self.vpc)[
            "GroupId"
        ]
        self.ec2.create_tags(Resources=[self.group], Tags=DISCOVERED)
        role = self.iam.create_role(RoleName="ml-prod-node", AssumeRolePolicyDocument="{}")["Role"]
        network = {"subnetIds": [self.subnet], "securityGroupIds": [self.group]}
        self.eks.create_cluster(name="ml-prod", roleArn=role["Arn"], resourcesVpcConfig=network)

    def add_subnet(self, zone, block, tags=DISCOVERED):
        made = self.ec2.create_subnet(VpcId=self.vpc, AvailabilityZone=zone, CidrBlock=block)
        if tags:
            self.ec2.create_tags(Resources=[made["Subnet"]["SubnetId"]], Tags=tags)
        return made["Subnet"]["SubnetId"]

    def route(self, subnet, **target):
        """Gives the subnet a table of its own, with a default route if there is a target."""
        table = self.ec2.create_route_table(VpcId=self.vpc)["RouteTable"]["RouteTableId"]
        self.ec2.associate_route_table(RouteTableId=table, SubnetId=subnet)
        if target:
            self.ec2.create_route(RouteTableId=table, DestinationCidrBlock="0.0.0.0/0", **target)
        return table

    def create(self, obj):
        self._made.append(made := self.api.create(obj))
        return made

    def clean(self):
        for obj in self._made:
            self.api.delete(obj)
        for name in [name_of(obj) for obj in self._made if obj["kind"] == "Namespace"]:
            if ending := self.api.get("v1", "Namespace", name):  # Kubernetes would wait for 5 s.
                path = f"/api/v1/namespaces/{name}/finalize"
                self.api.request("PUT", path, ending | {"spec": {"finalizers": []}})
        for obj in self._made:
            meta = obj["metadata"]
            key = (obj["apiVersion"], obj["kind"], meta["name"], meta.get("namespace"))
            wait_for(lambda key=key: self.api.get(*key) is None, "the clean-up")

    def stack(self, patch=None):
        settings = {"aws:region": "us-west-2", "batchml:platform": config(patch)}
        (file := self.folder / "Pulumi.prod.yaml").write_text(yaml.safe_dump({"config": settings}))
        return file

    def examine(self, patch=None):
        """Results by check."""
        found = {}
        for check, result in doctor_run.examine(Target(load_stack(self.stack(patch)))):
            assert bool(result.fix) == (result.status != "ok")
            found.setdefault(check, []).append(result)
        return found

    def check(self, name, patch=None):
        """The results of one check, without the time that the others take."""
        every = doctor_run._checks_for
        with mock.patch.object(doctor_run, "_checks_for", lambda p: {name: every(p)[name]}):
            return self.examine(patch).get(name, [])

    def session(self, **settings):
        core = botocore.session.Session()
        core.register_component("data_loader", MODELS)
        session = boto3.session.Session(botocore_session=core, **settings)
        session.events.register("before-parameter-build", self._remember)
        session.events.register("before-call", self._reply)
        return session

    def _remember(self, params, context, **_):
        context["asked"] = params

    def _reply(self, model, context, **_):
        self.operations.append(model.name)
        if (reply := self.replies.get(model.name) or self.replies.get("*")) is None:
            return None
        body = reply(context["asked"]) if callable(reply) else reply
        return AWSResponse("", 400 if "Error" in body else 200, {}, None), body


@pytest.fixture
def clinic(home, moto, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "kubernetes.config.kube_config.KUBE_CONFIG_DEFAULT_LOCATION", str(home.kubeconfig)
    )
    made = Clinic(home, tmp_path)
    made.replies["GetServiceQuota"] = {"Quota": {"QuotaName": "Q", "Value": 10_000}}
    made.replies["GetParameter"] = ssm()
    made.replies["DescribeClusterVersions"] = cluster_versions({"1.34": 200})
    monkeypatch.setattr(boto3, "Session", made.session)
    yield made
    made.clean()
