"""The real Pulumi engine, through our plugin and the real Terraform AWS provider, against moto."""

import json
import os
import re
import select
import socket
import subprocess
from pathlib import Path

import boto3
import pytest
import yaml

from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.sandbox.aws_provider.program import PLUGIN, install_plugin
from pulumi_batchml.sandbox.engine import Engine
from pulumi_batchml.sandbox.processes import spawn
from pulumi_batchml.sandbox.programs import control_plane_programs
from tests.support.mocks import ACCOUNT
from tests.support.stacks import EVERY_OPTION, deployed

pytestmark = pytest.mark.live

REPLAY = """
import json, pathlib, pulumi

for token, name, inputs in json.loads(pathlib.Path("resources.json").read_text()):
    pulumi.CustomResource(token, name, inputs)
"""

LIFE = """
import pulumi
from pulumi import CustomResource, ResourceOptions

def call(name, **inputs):
    return pulumi.runtime.invoke_output(f"aws:{name}:{name.split('/')[1]}", inputs)

changed = pulumi.Config().get_bool("changed")
vpc = CustomResource("aws:ec2/vpc:Vpc", "vpc", {"cidrBlock": "10.0.0.0/16"})
block = "10.0.2.0/24" if changed else "10.0.1.0/24"
subnet = CustomResource("aws:ec2/subnet:Subnet", "subnet", {"vpcId": vpc.id, "cidrBlock": block})
group = {"name": "fixed", "description": str(changed), "vpcId": vpc.id}
CustomResource("aws:ec2/securityGroup:SecurityGroup", "group", group)

logs = CustomResource(
    "aws:cloudwatch/logGroup:LogGroup",
    "logs",
    {"arn": None, "retentionInDays": 7 if changed else 1, "tags": {"subnet": subnet.id}},
    ResourceOptions(ignore_changes=["retentionInDays"]),
)
pulumi.Output.all(logs.arn, logs.retentionInDays).apply(lambda known: print("logs:", *known))

# Only the region and the tags of this count.
elsewhere = {"region": "eu-west-1", "profile": "none", "defaultTags": '{"tags": {"team": "b"}}'}
CustomResource(
    "aws:ssm/parameter:Parameter",
    "parameter",
    {"name": "p", "type": "String", "value": "v", "tags": {"a": pulumi.Output.secret("hush-hush")}},
    ResourceOptions(provider=pulumi.ProviderResource("aws", "elsewhere", elsewhere)),
)
# Terraform would wait two minutes for this to be gone.
CustomResource("aws:sqs/queue:Queue", "queue", {})
pulumi.export("account", call("index/getCallerIdentity")["accountId"])
pulumi.export("block", call("ec2/getSubnet", id=subnet.id)["cidrBlock"])
"""


class Project(Engine):
    def __init__(self, folder, endpoint):
        home = SandboxHome(folder / "it's a $home")
        super().__init__(home, control_plane_programs())
        self.endpoint = endpoint
        install_plugin(home.run / "bin")
        self.project.mkdir()
        (self.project / "Pulumi.yaml").write_text("name: p\nruntime: python\n")
        self.pulumi("stack", "init", "s")
        self.configure({"aws:region": "us-west-2"})

    def environment(self):
        keys = dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "testing")
        return super().environment() | keys | {"AWS_ENDPOINT_URL": self.endpoint}

    def configure(self, config):
        file = self.project / "Pulumi.s.yaml"
        settings = yaml.safe_load(file.read_text())
        file.write_text(yaml.safe_dump(settings | {"config": settings.get("config", {}) | config}))

    def write(self, program):
        (self.project / "__main__.py").write_text(program)

    def replay(self, resources, *arguments):
        self.write(REPLAY)
        (self.project / "resources.json").write_text(json.dumps(resources))
        return self.run(arguments)

    def pulumi(self, *arguments):
        return self.check(self.run(arguments)).output


@pytest.fixture
def project(tmp_path, moto):
    return Project(tmp_path, moto)


def test_provider_accepts_every_resource(project):
    stacks = [deployed("prod"), deployed("staging"), deployed("prod", EVERY_OPTION)]
    resources = [
        (request.type, f"{number}-{request.name}", stack.inputs[key])
        for number, stack in enumerate(stacks)
        for key, request in stack.requests.items()
        if request.type.startswith("aws:")
    ]
    deprecated = {
        "assumeRolePolicy": "{}",
        "managedPolicyArns": [f"arn:aws:iam::{ACCOUNT}:policy/a"],
    }
    resources.append(("aws:iam/role:Role", "shows-that-warnings-come-through", deprecated))
    output = project.check(project.replay(resources, "preview")).output
    assert f"+ {len(resources) + 1} to create" in output
    lines = output.partition("Diagnostics:")[2].splitlines()
    (warning,) = (line for line in lines if "warning:" in line and "from $PATH" not in line)
    assert "managed_policy_arns is deprecated" in warning


def test_resources_are_created_changed_and_destroyed(project):
    ec2, logs = boto3.client("ec2"), boto3.client("logs")
    project.write(LIFE)
    project.configure({"aws:defaultTags": {"tags": {"team": "a"}}})
    output = project.pulumi("up", "--yes", "--skip-preview")
    assert f'"{ACCOUNT}"' in output
    assert '"10.0.1.0/24"' in output
    tagged = [{"Name": "tag:team", "Values": ["a"]}]
    (old,) = ec2.describe_subnets(Filters=tagged)["Subnets"]
    (group,) = logs.describe_log_groups()["logGroups"]
    assert group["logGroupName"].startswith("logs-")
    ssm = boto3.client("ssm", "eu-west-1")
    tags = ssm.list_tags_for_resource(ResourceType="Parameter", ResourceId="p")["TagList"]
    assert {tag["Key"]: tag["Value"] for tag in tags} == {"a": "hush-hush", "team": "b"}
    assert "hush-hush" not in project.pulumi("stack", "export")
    project.pulumi("preview", "--refresh", "--expect-no-changes")

    project.configure({"changed": True, "aws:defaultTags": {"tags": {"team": "c"}}})
    output = project.pulumi("up", "--yes")
    # Once in the preview, where the tag is unknown, and once in the update.
    shown = output.split("Updating")
    assert all(f"log-group:{group['logGroupName']} 1" in part for part in shown), output
    assert "[diff: ~cidrBlock" in output
    assert "2 replaced" in output
    assert "3 updated" in output
    (new,) = ec2.describe_subnets(Filters=[{"Name": "tag:team", "Values": ["c"]}])["Subnets"]
    assert (new["CidrBlock"], new["VpcId"]) == ("10.0.2.0/24", old["VpcId"])
    tags = logs.list_tags_log_group(logGroupName=group["logGroupName"])["tags"]
    assert tags == {"subnet": new["SubnetId"], "team": "c"}

    ssm.delete_parameter(Name="p")
    assert "1 deleted" in project.pulumi("refresh", "--yes", "--skip-preview")
    output = project.pulumi("destroy", "--yes", "--skip-preview")
    assert float(re.search(r"queue deleted \(([\d.]+)s", output)[1]) < 60
    assert [vpc for vpc in ec2.describe_vpcs()["Vpcs"] if not vpc["IsDefault"]] == []
    assert logs.describe_log_groups()["logGroups"] == []


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        ({"namePrefix": "x" * 39}, "expected length of name_prefix"),
        ({"namePrefx": "x"}, "namePrefx is not an input"),
    ],
    ids=["value", "key"],
)
def test_provider_refuses_a_wrong_value_and_a_wrong_key(project, inputs, expected):
    role = ("aws:iam/role:Role", "wrong", {"assumeRolePolicy": "{}", **inputs})
    result = project.replay([role], "preview")
    assert result.exit_code
    assert expected in result.output


def test_what_a_failed_create_leaves_is_destroyed(project):
    rule = {"protocol": "tcp", "fromPort": 1, "toPort": 1, "securityGroups": ["sg-0123456789"]}
    group = ("aws:ec2/securityGroup:SecurityGroup", "half", {"name": "half", "ingress": [rule]})
    result = project.replay([group], "up", "--yes", "--skip-preview")
    assert "InvalidGroup.NotFound" in result.output
    ec2, named = boto3.client("ec2"), [{"Name": "group-name", "Values": ["half"]}]
    assert len(ec2.describe_security_groups(Filters=named)["SecurityGroups"]) == 1
    project.pulumi("destroy", "--yes", "--skip-preview")
    assert ec2.describe_security_groups(Filters=named)["SecurityGroups"] == []


def test_an_endpoint_that_is_not_loopback_is_refused_before_any_connection(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        # No loopback address, and yet a connection to it would come to our own listener.
        project = Project(tmp_path, f"http://0.0.0.0:{listener.getsockname()[1]}")
        result = project.replay([("aws:ec2/vpc:Vpc", "vpc", {})], "preview")
        assert result.exit_code
        assert "which is not a loopback address" in result.output
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_a_killed_plugin_leaves_no_terraform_provider(tmp_path, moto):
    install_plugin(tmp_path)
    with spawn([tmp_path / PLUGIN, "127.0.0.1:0"], stdout=subprocess.PIPE) as plugin:
        try:
            assert int(plugin.stdout.readline())
            (child,) = Path(f"/proc/{plugin.pid}/task/{plugin.pid}/children").read_text().split()
            ending = os.pidfd_open(int(child))
        finally:
            plugin.kill()
    ended, _, _ = select.select([ending], [], [], 30)
    os.close(ending)
    assert ended
