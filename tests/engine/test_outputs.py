"""Outputs in specs on the real engine and providers, with moto and a bare Kubernetes."""

import json

import pytest

from pulumi_batchml.sandbox.programs import all_programs
from tests.aws.test_provider import Project
from tests.support.mocks import ACCOUNT
from tests.support.outputs import json_in
from tests.support.paths import EXAMPLES

pytestmark = pytest.mark.live

UP = ("up", "--yes", "--skip-preview")
SOURCES = """
import json
import pulumi
from pulumi_batchml import *

config = pulumi.Config()
trust = {"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"AWS": "*"}}
policy = json.dumps({"Version": "2012-10-17", "Statement": [trust]})
inputs = {"arn": None, "name": "people", "assumeRolePolicy": policy}
role = pulumi.CustomResource("aws:iam/role:Role", "people", inputs)
source = pulumi.CustomResource("aws:cloudwatch/logGroup:LogGroup", "source", {"name": "ml-0a1b"})

# A log group stands for what moto is slow to make. Until it exists, these are unknown.
def made(value):
    return source.id.apply(lambda _: value)

secret = pulumi.Output.secret(made("hushhush"))
volumes = {"scratch": {"fsx": FsxSpec(id=made(config.get("fsx") or "fs-0a1b"), mount_name=secret)}}
"""
PLATFORM = """
from pulumi_batchml.components import platform

# moto has no node images.
platform.account_is_ready = lambda *_: pulumi.Output.from_input(None)

cluster = {"mode": "existing", "kubernetes_version": "1.34", "subnets": made(["subnet-0a"])}
pool = {"instance_types": ["p5.48xlarge"], "max_nodes": 4, "zone": "us-west-2a"}
team = {"quota": {"h100": 4}, "jobs": config.get_object("jobs"), "volumes": volumes}
spec = PlatformSpec(
    cluster=ClusterSpec(name=source.id, **cluster),
    karpenter=KarpenterSpec(version="1.14.1", node_role=role.id),
    operators=[OperatorSpec(mode="existing")],
    ami="al2023@v20260724",
    pools={"h100": PoolSpec(reservation=made("cr-0a"), **pool)},
    teams={"research": TeamSpec(groups=[role.arn], buckets=[source.id], **team)},
)
built = BatchPlatform("ml", spec, kubeconfig=made("of a cluster that is yet to be made"))
for name in ("cluster_name", "vpc_id", "team_roles", "kubeconfig"):
    pulumi.export(name, getattr(built, name))
"""
TEAM = """
groups = [role.arn] if config.get_bool("entry") else []
spec = TeamSpec(volumes=volumes, groups=groups)
Team("late", spec, pools={}, operators=[], cluster_name="ml")
"""


class WithKubernetes(Project):
    kubeconfig = None

    def environment(self):
        self._programs = all_programs()
        return super().environment() | {"KUBECONFIG": str(self.kubeconfig or "/dev/null")}

    def previewed(self):
        """The new states."""
        steps = json_in(self.pulumi("preview", "--json"))["steps"]
        return {one["urn"].rpartition("::")[2]: one.get("newState") for one in steps}


@pytest.fixture
def project(tmp_path, moto):
    return WithKubernetes(tmp_path, moto)


def test_a_first_preview_checks_the_jobs_and_lists_what_holds_the_outputs(project):
    project.write(SOURCES + PLATFORM)
    project.configure({"p:jobs": [str(EXAMPLES / "cannot-run")]})
    refused = project.run(["preview"])
    assert refused.exit_code != 0
    assert "gang-fits-queue" in refused.output, refused.output

    project.configure({"p:jobs": [str(EXAMPLES / "jobs/pytorchjob.yaml")]})
    states = project.previewed()
    (entry,) = (name for name in states if name.startswith("ml-access:"))
    for name, source in {
        entry: "people",
        "ml-research:batchml.research.scratch": "source",
        "ml-research:team-research-policy": "source",
    }.items():
        assert any(urn.endswith(f"::{source}") for urn in states[name]["dependencies"]), name
    assert "ml-h100:h100" in states
    assert "pulumi-output-" not in json.dumps([state.get("inputs") for state in states.values()])


def test_an_update_checks_the_values_and_keeps_secrets(project, bare_home, bare_api):
    project.kubeconfig = bare_home.kubeconfig
    project.write(SOURCES + TEAM)
    project.configure({"p:fsx": "ml-scratch"})
    refused = project.run(UP)
    assert "scratch.fsx.id: 'ml-scratch' is not a file system's id" in refused.output, (
        refused.output
    )
    assert "Traceback" not in refused.output, refused.output
    assert bare_api.get("v1", "Namespace", "late") is None

    project.configure({"p:fsx": "fs-0a1b"})
    printed = project.pulumi(*UP)
    source = bare_api.get("v1", "PersistentVolume", "batchml.late.scratch")["spec"]["csi"]
    assert source["volumeHandle"] == "fs-0a1b"
    host = "fs-0a1b.fsx.us-west-2.amazonaws.com"
    assert source["volumeAttributes"] == {"dnsname": host, "mountname": "hushhush"}
    assert "hushhush" not in printed + project.pulumi("stack", "export")

    # moto cannot make an access entry, so it is only previewed.
    project.configure({"p:entry": "true"})
    assert f"late:access-{ACCOUNT}-role/people" in project.previewed()
