import boto3
import pytest
import yaml
from botocore.awsrequest import AWSResponse

from pulumi_batchml.doctor.examination import examine
from pulumi_batchml.doctor.patient import Patient
from pulumi_batchml.kube.api import KubeApi
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.sandbox import lifecycle
from pulumi_batchml.sandbox.programs import control_plane_programs
from pulumi_batchml.spec.stack_file import load_stack
from tests.support.builders import config
from tests.support.waiting import wait_for

DISCOVERED = [{"Key": "karpenter.sh/discovery", "Value": "ml-prod"}]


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
        self.group = self.ec2.create_security_group(GroupName="n", Description="n", VpcId=self.vpc)[
            "GroupId"
        ]
        self.ec2.create_tags(Resources=[self.group], Tags=DISCOVERED)
        role = self.iam.create_role(RoleName="ml-prod-node", AssumeRolePolicyDocument="{}")["Role"]
        network = {"subnetIds": [self.subnet], "securityGroupIds": [self.group]}
        self.eks.create_cluster(name="ml-prod", roleArn=role["Arn"], resourcesVpcConfig=network)

    def add_subnet(self, zone, block):
        made = self.ec2.create_subnet(VpcId=self.vpc, AvailabilityZone=zone, CidrBlock=block)
        self.ec2.create_tags(Resources=[made["Subnet"]["SubnetId"]], Tags=DISCOVERED)
        return made["Subnet"]["SubnetId"]

    def create(self, obj):
        self._made.append(made := self.api.create(obj))
        return made

    def clean(self):
        for obj in self._made:
            self.api.delete(obj)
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
        session = boto3.Session()
        session.events.register("before-parameter-build", self._remember)
        session.events.register("before-call", self._reply)
        found = {}
        for check, result in examine(Patient(load_stack(self.stack(patch)), session=session)):
            assert bool(result.fix) == (result.status != "ok")
            found.setdefault(check, []).append(result)
        return found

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
    yield made
    made.clean()
