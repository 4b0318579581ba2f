"""The policy packs on the real engine and provider, with a stack that uses none of our code."""

import json
import shutil
import sys

import pytest
import yaml

from pulumi_batchml.core.kube.api import KubeApi
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.sandbox import lifecycle
from pulumi_batchml.sandbox.engine import Engine
from pulumi_batchml.sandbox.programs import all_programs
from tests.support import clusters as c
from tests.support.builders import config, write_stack
from tests.support.paths import ROOT

pytestmark = pytest.mark.live

PROGRAM = """
import json
import pulumi
import pulumi_kubernetes as k8s

namespace = k8s.core.v1.Namespace("first")
late = namespace.id.apply(lambda _: 5)  # Not known in a preview.

def filled(value):
    if isinstance(value, dict):
        return {key: filled(item) for key, item in value.items()}
    if isinstance(value, list):
        return [filled(item) for item in value]
    marks = {"LATE": late, "SECRET": pulumi.Output.secret("hunter2")}
    return marks.get(value, value) if isinstance(value, str) else value

def custom(obj):
    name, kind = obj["metadata"]["name"], (obj.pop("apiVersion"), obj.pop("kind"))
    k8s.apiextensions.CustomResource(name, *kind, **filled(obj))
"""

POOL = c.pool(node={"nodeClassRef": {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass"}})
REPACKS = c.edited(POOL, "spec.disruption.consolidationPolicy", "WhenEmptyOrUnderutilized")


def gpu_job(pods=4, name="train", **pod):
    return c.job(c.pod(restartPolicy="Never", **pod), pods, name)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = SandboxHome(tmp_path_factory.mktemp("policy"))
    with lifecycle.started(home, all_programs()):
        yield home


@pytest.fixture
def project(home, tmp_path, request):
    """A copy of the packs, and a way to run a program of these objects and lines under one."""
    shutil.copytree(ROOT / "policies", tmp_path / "policies")
    (tmp_path / ".venv").symlink_to(sys.prefix)
    (tmp_path / "Pulumi.yaml").write_text("name: theirs\nruntime: python\n")
    engine = Engine(home, all_programs())
    engine.check(engine.run(["stack", "init", request.node.originalname], tmp_path))

    def run(*command, objects=(), lines="", settings=None, pack="standard"):
        made = "".join(f"custom(json.loads({json.dumps(one)!r}))\n" for one in objects)
        (tmp_path / "__main__.py").write_text(PROGRAM + made + lines)
        (tmp_path / "pack.json").write_text(json.dumps({"settings": settings} if settings else {}))
        options = ["--policy-pack", f"policies/{pack}", "--policy-pack-config", "pack.json"]
        result = engine.run([*command, *options], tmp_path)
        assert "Traceback" not in result.output
        return result

    run.created = lambda: "kubernetes:" in engine.run(["stack", "export"], tmp_path).output
    return run


def test_a_violation_fails_preview_and_up_creates_nothing(project, home):
    objects = [POOL, gpu_job(9)]
    for command in (["preview"], ["up", "--yes"]):
        result = project(*command, objects=objects)
        assert result.exit_code != 0
        assert "needs 9 g5.2xlarge at once" in result.output
    assert not project.created()
    assert KubeApi(home.kubeconfig).get("karpenter.sh/v1", "NodePool", "gpu") is None
    assert project("preview", objects=[POOL, gpu_job(8)]).exit_code == 0


def test_a_resource_that_is_wrong_in_itself_is_stopped_without_a_preview(project, home):
    declared = c.edited(REPACKS, "metadata.labels", {"batchml.io/gang-pool": "true"})
    result = project("up", "--yes", "--skip-preview", objects=[declared])
    assert (result.exit_code != 0, "gang-pool-consolidation" in result.output) == (True, True)
    assert KubeApi(home.kubeconfig).get("karpenter.sh/v1", "NodePool", "gpu") is None


def test_unknowns_and_secrets(project):
    late = gpu_job("LATE", "late", tolerations=[])
    hidden = gpu_job(name="hidden", nodeSelector={"pool": "gpu", "tenant": "SECRET"})
    result = project("preview", objects=[POOL, late, hidden])
    assert result.exit_code != 0
    assert "error [gang-matches-pool] Job ml/late" in result.output
    assert "spec.parallelism is not known" in result.output
    assert "error [gang-matches-pool] Job hidden" in result.output
    assert "hunter2" not in result.output


def test_yaml_files_charts_and_releases(project, home, tmp_path):
    (tmp_path / "job.yaml").write_text(yaml.safe_dump(gpu_job(9)))
    overrides = {"custom": {"scheduler_config_override": "actions: enqueue, alocate"}}
    (tmp_path / "values.yaml").write_text(yaml.safe_dump(overrides))
    chart = str(home.charts / "volcano")
    lines = f"""
k8s.yaml.v2.ConfigFile("jobs", file="job.yaml")
k8s.helm.v3.Release("inline", name="a", chart={chart!r}, values={overrides!r})
files = [pulumi.FileAsset("values.yaml")]
k8s.helm.v3.Release("filed", name="b", chart={chart!r}, value_yaml_files=files)
"""
    output = project(
        "preview", objects=[POOL], lines=lines.replace('k8s.helm.v3.Release("filed"', "#")
    ).output
    assert "error [gang-pool-limit-fits-gang] Job ml/train" in output
    assert "error [scheduler-config-valid] Release default/a" in output
    assert (
        "'alocate'"
        in project("preview", lines=lines.replace('k8s.helm.v3.Release("inline"', "#")).output
    )

    output = project("preview", lines=f"k8s.helm.v4.Chart('volcano', chart={chart!r})").output
    assert "error [chart-hooks-run] Deployment default/volcano-admission" in output
    assert (
        "warning [scheduler-config-valid] ConfigMap default/volcano-scheduler-configmap" in output
    )


def test_levels_waivers_and_their_validation(project):
    objects = [POOL, gpu_job()]
    advised = project("preview", objects=objects)
    assert (advised.exit_code, "warning [gang-has-group]" in advised.output) == (0, True)
    assert project("preview", objects=objects, pack="strict").exit_code != 0
    assert (
        project(
            "preview", objects=objects, settings={"levels": {"gang-has-group": "mandatory"}}
        ).exit_code
        != 0
    )
    waiver = {"rule": "gang-has-group", "object": "Job/train", "reason": "its pods are independent"}
    assert (
        project("preview", objects=objects, settings={"waivers": [waiver]}, pack="strict").exit_code
        == 0
    )
    wrong = project("preview", objects=objects, settings={"waviers": [waiver]})
    assert (wrong.exit_code != 0, "did you mean waivers?" in wrong.output) == (True, True)


def test_our_own_platform_passes_the_strict_pack(project, home, tmp_path):
    sandbox = {
        "cluster": {"mode": "sandbox"},
        "karpenter": None,
        "ami": None,
        "pools": {"h100": {"efa": None}},
    }
    stack = tmp_path / "Pulumi.test_our_own_platform_passes_the_strict_pack.yaml"
    salt = stack.read_text()
    stack.write_text(salt + write_stack(stack, config(sandbox)).read_text())
    result = project(
        "preview", lines="from pulumi_batchml import run_stack\nrun_stack()", pack="strict"
    )
    assert result.exit_code == 0, result.output
    assert "[advisory]" not in result.output


def test_one_waiver_holds_for_the_pack_and_the_components(project, tmp_path):
    lines = """
from pulumi_batchml import GangPool, PoolSpec
spec = PoolSpec(instance_types=["g5.2xlarge"], capacity_types=["spot"], max_nodes=2)
GangPool("sweeps", spec, node_class="theirs")
"""
    warned = project("preview", lines=lines, pack="strict")
    assert warned.exit_code != 0
    assert "warning: warning [gang-pool-no-spot]" in warned.output, "from the component"
    waiver = {"rule": "gang-pool-no-spot", "object": "NodePool/sweeps", "reason": "short trials"}
    (tmp_path / ".batchml.yaml").write_text(yaml.safe_dump({"waivers": [waiver]}))
    waived = project("preview", lines=lines, pack="strict")
    assert (waived.exit_code, "gang-pool-no-spot" in waived.output) == (0, False), waived.output
