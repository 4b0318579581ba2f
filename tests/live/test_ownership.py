"""Whose the objects are, and which of them outlast a destroy, with the real engine."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from pulumi_batchml.commands.prepare.preflight import checked_plan
from pulumi_batchml.core.kube.objects import annotation, dig, manifest, name_of
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.plan import FORCED, PATCHES
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.sandbox import lifecycle
from pulumi_batchml.sandbox.engine import Engine
from pulumi_batchml.sandbox.observer import Observer
from pulumi_batchml.sandbox.programs import all_programs
from tests.live.platform import Platform
from tests.support.builders import volcano_job, without_gate
from tests.support.outputs import json_in
from tests.support.releases import deploy_by, last_release
from tests.support.waiting import wait_for

pytestmark = pytest.mark.live

OURS = "batchml/sandbox/platform"
UP = ["up", "--yes", "--skip-preview"]
DESTROY = ["destroy", "--yes", "--skip-preview"]
CRD = ("apiextensions.k8s.io/v1", "CustomResourceDefinition")

WITH_PROVIDER = """
import os, pulumi, pulumi_kubernetes
from pulumi_batchml import *
from pulumi_batchml.spec.parse import parse_platform

provider = pulumi_kubernetes.Provider("own", kubeconfig=os.environ["KUBECONFIG"])
opts = pulumi.ResourceOptions(providers=[provider])
spec = parse_platform(pulumi.Config("batchml").get_object("platform"), None)
"""
PROGRAMS = {
    "stack file": "from pulumi_batchml import run_stack\nrun_stack()",
    "own provider": WITH_PROVIDER + 'BatchPlatform("ml", spec, opts)',
    "lone team": WITH_PROVIDER + 'Team("vision", TeamSpec(), pools={}, opts=opts)',
}
UNCHECKED = """
from pulumi_batchml.components import takeover_precondition
takeover_precondition.clashes = lambda *_: []
"""


def second_stack(platform, folder, program):
    engine = Engine(platform.home, all_programs(), folder.name)
    engine.project = folder
    engine.load(platform.stack())
    (folder / "__main__.py").write_text(program)
    return engine


def deployed_objects(platform):
    """By kind, namespace and name."""
    planned = checked_plan(platform.stack(platform.deployed).spec, Path()).plan.objects()
    keys = (
        (obj["apiVersion"], obj["kind"], name_of(obj), dig(obj, "metadata", "namespace"))
        for obj in planned
        if not annotation(obj, PATCHES)
    )
    return {key[1:]: found for key in keys if (found := platform.api.get(*key))}


def marks(platform):
    return {annotation(obj, labels.OWNER) for obj in deployed_objects(platform).values()}


def hand_over(engine, output):
    for line in re.findall(r"^ *(kubectl annotate .*)$", output, re.MULTILINE):
        subprocess.run(line, shell=True, env=engine.environment(), check=True)


@pytest.mark.parametrize("program", PROGRAMS)
def test_another_stack_is_refused(platform, tmp_path, program):
    engine = second_stack(platform, tmp_path, PROGRAMS[program])
    for command in (["preview"], UP):
        refused = engine.run(command)
        assert refused.exit_code
        assert re.search(f'already has .*Namespace/vision.*, owned by "{OURS}"', refused.output)
        assert f"{labels.OWNER}=batchml/{tmp_path.name}/" in refused.output
        assert "Traceback" not in refused.output
    state = json_in(engine.run(["stack", "export"]).output)["deployment"]["resources"]
    assert not [one["urn"] for one in state if one["type"].startswith("kubernetes:")]
    assert marks(platform) == {OURS}


def test_another_stack_would_take_the_objects_with_no_precondition(platform, tmp_path):
    engine = second_stack(platform, tmp_path, UNCHECKED + PROGRAMS["stack file"])
    previewed = engine.check(engine.run(["preview"]))
    assert re.search(r"Namespace platform-vision:vision +create", previewed.output)


def test_a_provider_whose_cluster_cannot_be_asked_gets_a_warning(platform, tmp_path):
    program = PROGRAMS["lone team"].replace('os.environ["KUBECONFIG"]', "os.devnull")
    engine = second_stack(platform, tmp_path, program)
    assert "could not check whether the objects' names are free" in engine.run(["preview"]).output


def test_a_renamed_stack_keeps_its_objects_and_one_handed_over_is_lost(platform):
    engine, key = platform.engine, ("v1", "Namespace", "vision")
    engine.check(engine.run(["stack", "rename", "renamed"]))
    try:
        engine.check(engine.run(UP))
        assert marks(platform) == {"batchml/renamed/platform"}
    finally:
        engine.check(engine.run(["stack", "rename", "sandbox"]))
    # A refresh copies the other's mark into the state, which must not pass for a rename.
    given_away = {"metadata": {"annotations": {labels.OWNER: "ml/prod/platform"}}}
    platform.api.patch(platform.api.get(*key), given_away)
    refused = engine.run([*UP, "--refresh"])
    assert 'already has Namespace/vision, owned by "ml/prod/platform"' in refused.output
    hand_over(engine, refused.output)
    platform.up()
    assert marks(platform) == {OURS}


def test_a_namespace_is_adopted_only_if_it_is_free(platform):
    def preview(**namespaces):
        teams = {team: {"namespaces": [name]} for team, name in namespaces.items()}
        platform.engine.load(platform.stack({"teams": teams}))
        return platform.engine.run(["preview"]).output

    assert "this stack made that namespace" in preview(vision="vision")
    platform.namespace("crowded")
    platform.api.create(manifest("v1", "ServiceAccount", labels.JOBS_ACCOUNT, namespace="crowded"))
    refused = preview(vision="crowded", research="nowhere")
    assert "lists nowhere in its namespaces, and the cluster has no such namespace" in refused
    assert f"already has ServiceAccount/{labels.JOBS_ACCOUNT} in crowded" in refused

    hand_over(platform.engine, refused)
    platform.up({"teams": {"vision": {"namespaces": ["crowded"]}}})
    assert annotation(platform.api.get("v1", "Namespace", "crowded"), labels.OWNER) is None
    assert 'in use by team "vision"' in preview(research="crowded")


CHART_PROGRAM = """
import pathlib, shutil, pulumi
from pulumi_batchml.components import post_renderer
from pulumi_batchml.components.resources import register
from pulumi_batchml.core.model.plan import Chart

# As with a newer CLI, and with the package installed inside the project.
pulumi.runtime.settings.SETTINGS.root_directory = {root!r}
script = pathlib.Path(shutil.copy(post_renderer._installed_script(), {root!r}))
post_renderer._installed_script = script.resolve
chart = Chart("widgets", "default", {chart!r}, None, "1.0.0", {{}}, templates_crds={keeps})
register("test", chart, lambda value: value, pulumi.ResourceOptions(), "nobody")
"""


def test_a_charts_crds_outlast_a_destroy_with_no_program(platform, tmp_path, safeguard):
    version = {"name": "v1", "served": True, "storage": True}
    version["schema"] = {"openAPIV3Schema": {"type": "object"}}
    names = {"plural": "widgets", "kind": "Widget"}
    spec = {"group": "example.com", "names": names, "scope": "Cluster", "versions": [version]}
    crd = manifest(*CRD, "widgets.example.com", spec=spec)
    settings = manifest("v1", "ConfigMap", "widgets", namespace="default")
    (chart := tmp_path / "chart").joinpath("templates").mkdir(parents=True)
    (chart / "Chart.yaml").write_text("{apiVersion: v2, name: widgets, version: 1.0.0}")
    (chart / "templates/all.yaml").write_text(yaml.safe_dump_all([crd, settings]))
    program = CHART_PROGRAM.format(root=str(tmp_path), chart=str(chart), keeps=safeguard)
    engine = second_stack(platform, tmp_path, program)

    assert ('"./batchml-keep-crds"' in engine.run(["preview", "--diff"]).output) == safeguard
    engine.check(engine.run(UP))
    widget = platform.api.create(manifest("example.com/v1", "Widget", "one"))
    (tmp_path / "__main__.py").unlink()
    engine.check(engine.run(DESTROY))
    assert platform.api.get("v1", "ConfigMap", "widgets", "default") is None
    assert bool(platform.api.get("example.com/v1", "Widget", name_of(widget))) == safeguard
    platform.api.delete(crd)
    wait_for(lambda: platform.api.get(*CRD, name_of(crd)) is None, "the CRD to go")


@pytest.fixture
def released(tmp_path):
    """A platform that the last release deployed, in a sandbox of its own."""
    release, home = last_release(tmp_path / "release"), SandboxHome(tmp_path / "home")
    with lifecycle.started(home, all_programs()):
        platform = Platform(home, all_programs(), "volcano")
        deploy_by(release, platform.engine, platform.stack())
        platform.cluster = Observer(platform.api)
        yield platform
        platform.cluster.close()


def test_the_last_releases_objects_are_marked_in_place_and_its_crds_kept(released, tmp_path):
    job = released.create(without_gate(released.prepare(volcano_job(2))))
    assert released.runs(job, 2)

    def living():
        pools = [obj for key, obj in deployed_objects(released).items() if key[0] == "NodePool"]
        secret = released.api.get("v1", "Secret", labels.GUARD, labels.SYSTEM_NAMESPACE)
        hashes = [pool["metadata"]["annotations"]["karpenter.sh/nodepool-hash"] for pool in pools]
        return released.uids(job), hashes, secret["data"]

    before, objects = living(), deployed_objects(released)
    assert marks(released) == {None}
    assert "already has" not in released.batchml("doctor", "--stack", released.stack().path).stdout
    (other := tmp_path / "other").mkdir()
    refused = second_stack(released, other, PROGRAMS["stack file"]).run(["preview"])
    assert re.search(r"already has .*Namespace/batchml-system", refused.output)

    released.up()
    assert marks(released) == {OURS}
    now = deployed_objects(released)
    assert all(now[key]["metadata"]["uid"] == o["metadata"]["uid"] for key, o in objects.items())
    assert living() == before
    assert '"Drifted"' not in json.dumps(released.cluster.claims.all())
    released.up()  # While it waits for an object, the provider may store it as it was before.
    again = released.engine.run(["preview", "--expect-no-changes", "--diff"])
    assert again.exit_code == 0, again.output

    released.up({"lock": False})
    (released.engine.project / "__main__.py").unlink()
    released.engine.check(released.engine.run(DESTROY))
    kept = released.api.get(job["apiVersion"], job["kind"], name_of(job), "research")
    assert kept["metadata"]["uid"] == job["metadata"]["uid"]


def test_what_the_last_release_left_behind_is_taken_back(released):
    released.engine.check(released.engine.run(DESTROY))
    kept = deployed_objects(released)
    assert {"Namespace", "CustomResourceDefinition"} <= {kind for kind, *_ in kept}

    released.api.create(manifest("v1", "Namespace", "payments", annotations={FORCED: "true"}))
    released.engine.load(released.stack({"teams": {"payments": {}}}))
    assert "already has Namespace/payments\n" in released.engine.run(["preview"]).output
    released.up()
    assert marks(released) == {OURS}
    now = deployed_objects(released)
    assert all(now[key]["metadata"]["uid"] == o["metadata"]["uid"] for key, o in kept.items())
