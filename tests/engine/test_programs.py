"""Users' own Pulumi programs, on the real engine and provider."""

import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import yaml

from pulumi_batchml.core.kube.api import KubeApi
from pulumi_batchml.core.kube.documents import parse_trusted
from pulumi_batchml.core.model.description import CONFIG_MAP, DATA_KEY
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.sandbox import go_build, lifecycle
from pulumi_batchml.sandbox.engine import Engine
from pulumi_batchml.sandbox.observer import Observer
from pulumi_batchml.sandbox.programs import all_programs
from tests.support import upstream
from tests.support.builders import config, prepared, pytorch_job, spec, templates, write_stack
from tests.support.installs import assert_is_whole_without_extras, built_wheel, install
from tests.support.outputs import json_in
from tests.support.paths import EXAMPLES, ROOT
from tests.support.waiting import wait_for

pytestmark = pytest.mark.live

PART_BY_PART = """
import pulumi
import pulumi_kubernetes as k8s

from pulumi_batchml import *

# The sandbox has no EC2, so the pools take its kind of node class.
def fake_machines(args):
    if args.type_.endswith(":NodePool"):
        ref = args.props["spec"]["template"]["spec"]["nodeClassRef"]
        ref.update(group="karpenter.kwok.sh", kind="KWOKNodeClass")
    return pulumi.ResourceTransformationResult(args.props, args.opts)

kind = ("karpenter.kwok.sh/v1alpha1", "KWOKNodeClass")
node_class = k8s.apiextensions.CustomResource("fake", *kind, spec={})
pool = GangPool(
    "h100",
    PoolSpec(instance_types=["p5.48xlarge"], max_nodes=2),
    node_class=node_class.metadata["name"],
    opts=pulumi.ResourceOptions(transformations=[fake_machines]),
)
volcano = GangScheduler("volcano", opts=pulumi.ResourceOptions(transformations=[local_chart]))
after = pulumi.ResourceOptions(depends_on=[volcano])
JobOperator("training", opts=after)
team = Team("research", TeamSpec(quota={"h100": 2}), pools=[pool], opts=after)
GangGuard("guard", pools=[pool], teams=[team], scheduler=SchedulerSpec())
"""

LOCAL_CHART = """
def local_chart(args):
    if args.type_.endswith(":Release"):
        args.props.update(chart={chart!r}, repository_opts=None)
    return pulumi.ResourceTransformationResult(args.props, args.opts)
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = SandboxHome(tmp_path_factory.mktemp("engine"))
    with lifecycle.started(home, all_programs()):
        yield home


@pytest.fixture
def pulumi(home, request):
    """Runs pulumi on a new stack of the project in a folder."""
    engine, stacks = Engine(home, all_programs()), set()

    def run(folder, *arguments):
        if folder not in stacks:
            engine.check(engine.run(["stack", "init", request.node.originalname], folder))
            stacks.add(folder)
        return engine.run(arguments, folder)

    return run


def test_example_previews_with_only_the_built_wheel(pulumi, tmp_path):
    project = shutil.copytree(EXAMPLES / "own-stack", tmp_path / "own-stack")
    scripts = install(project / "venv", built_wheel(tmp_path))
    assert_is_whole_without_extras(scripts, tmp_path)
    settings = yaml.safe_load((project / "Pulumi.yaml").read_text())
    settings["runtime"]["options"]["virtualenv"] = "venv"
    (project / "Pulumi.yaml").write_text(yaml.safe_dump(settings))
    with (project / "__main__.py").open("a") as file:
        file.write("import pulumi_batchml\npulumi.export('source', pulumi_batchml.__file__)\n")

    result = pulumi(project, "preview")
    assert result.exit_code == 0, result.output
    assert "NodePool h100:h100 create" in result.output
    assert "Queue research:research-h100 create" in result.output
    assert str(project / "venv") in result.output


@pytest.fixture
def checkout(tmp_path):
    """The repository's own Pulumi project, in a copy that Pulumi may write to."""
    shutil.copy(ROOT / "Pulumi.yaml", tmp_path)
    for folder in ("stacks", "examples"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    (tmp_path / ".venv").symlink_to(sys.prefix)
    return tmp_path


def test_repository_previews_its_sandbox_stack(home, checkout):
    engine = Engine(home, all_programs())
    engine.check(engine.run(["stack", "init", "sandbox"], checkout))
    result = engine.run(["preview"], checkout)
    assert result.exit_code == 0, result.output
    assert "Release platform-scheduler:volcano create" in result.output


def test_a_yaml_program_builds_components_through_the_plugin(pulumi, checkout, monkeypatch):
    host = checkout / "bin/pulumi-language-yaml"
    host.parent.mkdir()
    package = f"github.com/pulumi/pulumi-yaml/cmd/{host.name}"
    go_build.build_one(ROOT / "tests/engine/yaml_host", package, host)
    monkeypatch.setenv("PATH", f"{host.parent}:{os.environ['PATH']}")
    shutil.copytree(ROOT / "components", checkout / "components")
    result = pulumi(checkout / "examples/yaml", "preview")
    assert result.exit_code == 0, result.output
    assert "NodePool h100:h100 create" in result.output
    assert "Queue research:research-h100 create" in result.output

    # The host's own type check would refuse the first three keys here.
    pool = {"instance_types": ["p5.48xlarge"], "maxNodes": "8", "efa": True, "zone": "us-west-2a"}
    program = yaml.safe_load((file := checkout / "examples/yaml/Pulumi.yaml").read_text())
    program["resources"]["research"]["properties"] = {"quota": {"efa": 8}, "pools": {"efa": pool}}
    file.write_text(yaml.safe_dump(program))
    result = pulumi(checkout / "examples/yaml", "preview")
    assert result.exit_code == 0, result.output
    assert "Queue research:research-efa create" in result.output


@pytest.mark.parametrize(
    ("patch", "message"),
    [
        ({"cluster": {"kubernetesVersion": 1.30}}, "platform.cluster.kubernetesVersion: YAML read"),
        ({"teams": {"vision": {"jobs": ["../examples/cannot-run"]}}}, "needs 8 whole nodes"),
    ],
    ids=["spec", "job"],
)
def test_up_refuses_without_a_traceback_and_creates_nothing(
    home, checkout, patch, message, request
):
    engine, name = Engine(home, all_programs()), request.node.callspec.id
    write_stack(checkout / f"stacks/Pulumi.{name}.yaml", config(patch))
    engine.check(engine.run(["stack", "init", name], checkout))
    result = engine.run(["up", "--yes", "--skip-preview"], checkout)
    assert result.exit_code != 0
    assert message in result.output
    assert "Traceback" not in result.output
    assert "kubernetes:" not in engine.run(["stack", "export"], checkout).output


@pytest.fixture(scope="module")
def parts(home, tmp_path_factory):
    """A platform of single components. It stays, so previews of a pool h100 must come first."""
    engine, folder = Engine(home, all_programs()), tmp_path_factory.mktemp("parts")
    (folder / "Pulumi.yaml").write_text("name: parts\nruntime: python\n")
    chart = LOCAL_CHART.format(chart=str(home.charts / "volcano"))
    (folder / "__main__.py").write_text(chart + PART_BY_PART)
    engine.check(engine.run(["stack", "init", "parts"], folder))
    engine.check(engine.run(["up", "--yes", "--skip-preview"], folder))


def test_components_one_by_one_run_a_gang(parts, home):
    cluster = Observer(KubeApi(home.kubeconfig))
    without_efa = spec({"pools": {"h100": {"efa": False}}})  # As the program's pool is.
    job = cluster.api.create(prepared(pytorch_job(2), without_efa))
    wait_for(lambda: len(cluster.pods(job, "Running")) == 2, "the gang")
    assert len(cluster.claims.seen) == 2
    cluster.api.delete(job)
    cluster.close()


ONE_JOB = """
from pulumi_batchml import GangJob

GangJob("run", {job!r}, team="research")
"""


def test_gang_job_runs_again_only_when_its_program_changes(parts, pulumi, home, tmp_path):
    api, kind = KubeApi(home.kubeconfig), ("kubeflow.org/v1", "PyTorchJob")
    (tmp_path / "Pulumi.yaml").write_text("name: job\nruntime: python\n")

    def up(job):
        (tmp_path / "__main__.py").write_text(ONE_JOB.format(job=job))
        result = pulumi(tmp_path, "up", "--yes", "--skip-preview")
        assert result.exit_code == 0, result.output
        return api.get(*kind, "declared", "research")

    first = up(pytorch_job(1, "declared"))
    description = api.get("v1", "ConfigMap", CONFIG_MAP, "research")
    changed = json.loads(description["data"][DATA_KEY]) | {"service_account": "batchml-jobs"}
    api.patch(description, {"data": {DATA_KEY: json.dumps(changed)}})
    same = up(pytorch_job(1, "declared"))
    assert (same["metadata"]["uid"], same["spec"]) == (first["metadata"]["uid"], first["spec"])

    second = up(pytorch_job(2, "declared"))
    assert second["metadata"]["uid"] != first["metadata"]["uid"]
    assert [pod["spec"]["serviceAccountName"] for pod in templates(second)] == ["batchml-jobs"] * 2
    with closing(Observer(api)) as cluster:
        wait_for(lambda: len(cluster.pods(second, "Running")) == 2, "the gang")


NODE_CLASS_ALONE = """
from pulumi_batchml import GangPool, PoolSpec
from pulumi_batchml.components import node_class_precondition

node_class_precondition.PATIENCE_SECONDS = 10
spec = PoolSpec(instance_types=["m6i.large"], max_nodes=1, ami="al2023@v20260724")
GangPool("lost", spec, cluster_name="untagged", node_role="node")
"""


def test_up_fails_on_a_node_class_that_matches_no_subnet(pulumi, home, tmp_path):
    api, kind = KubeApi(home.kubeconfig), ("karpenter.k8s.aws/v1", "EC2NodeClass")
    (crd,) = parse_trusted(upstream.crd_file("karpenter", "ec2nodeclasses").read_bytes())
    api.create(crd)
    (tmp_path / "Pulumi.yaml").write_text("name: lost\nruntime: python\n")
    (tmp_path / "__main__.py").write_text(NODE_CLASS_ALONE)

    def answer_as_karpenter():
        wait_for(lambda: api.get(*kind, "lost"), "the node class")
        why = {"status": "False", "reason": "SubnetsNotFound", "message": "no subnets"}
        why |= {"lastTransitionTime": "2026-01-01T00:00:00Z", "observedGeneration": 1}
        conditions = [{"type": one, **why} for one in ("SubnetsReady", "Ready")]
        api.patch(api.get(*kind, "lost"), {"status": {"conditions": conditions}}, "status")

    with ThreadPoolExecutor() as beside:
        answered = beside.submit(answer_as_karpenter)
        first = pulumi(tmp_path, "up", "--yes", "--skip-preview")
    answered.result()
    for result in (first, pulumi(tmp_path, "up", "--yes", "--skip-preview")):
        assert result.exit_code != 0
        assert "no subnet tagged karpenter.sh/discovery=untagged" in result.output, result.output
        assert "Traceback" not in result.output
    assert api.get("karpenter.sh/v1", "NodePool", "lost") is None


def test_the_policy_pack_alone_judges_a_stack_of_plain_manifests(pulumi, checkout):
    shutil.copytree(ROOT / "policies", checkout / "policies")
    project = checkout / "examples/policy-only"
    judged = pulumi(project, "preview", "--policy-pack", "../../policies/standard")
    assert judged.exit_code != 0
    assert "gang-pool-limit-fits-gang" in judged.output


TRANSFORMED = """
import pulumi
from pulumi_batchml import GangGuard

def labelled(args):
    if args.type_.startswith("kubernetes:"):
        args.props["metadata"].setdefault("labels", {})["owner"] = "theirs"
    return pulumi.ResourceTransformResult(args.props, args.opts)

GangGuard("guard", opts=pulumi.ResourceOptions(transforms=[labelled], protect=True))
"""


def test_a_callers_transforms_reach_the_children(pulumi, tmp_path):
    (tmp_path / "Pulumi.yaml").write_text("name: theirs\nruntime: python\n")
    (tmp_path / "__main__.py").write_text(TRANSFORMED)
    result = pulumi(tmp_path, "preview", "--json")
    assert result.exit_code == 0, result.output
    states = (step["newState"] for step in json_in(result.output)["steps"])
    children = [state for state in states if state["type"].startswith("kubernetes:")]
    assert len(children) > 10
    assert all(state["inputs"]["metadata"]["labels"]["owner"] == "theirs" for state in children)
    assert all(state["protect"] for state in children)
