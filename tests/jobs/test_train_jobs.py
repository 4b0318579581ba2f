"""What prepare does to a TrainJob."""

import pytest
import yaml

from pulumi_batchml.check.rules.finding import RefusedError
from pulumi_batchml.commands.prepare.prepare import prepare
from pulumi_batchml.core.kube.objects import dig, merge_patch
from pulumi_batchml.core.kube.resources import EFA
from pulumi_batchml.core.kube.source import Source
from pulumi_batchml.core.model import labels
from pulumi_batchml.errors import InputError
from pulumi_batchml.integrations.schedulers.volcano.keys import VOLCANO_QUEUE
from pulumi_batchml.plan.render.platform import render_platform
from tests.support.builders import GPU, prepared, spec, train_job, view
from tests.support.stacks import FSX

TRAINER = {"operators": ["trainer"]}


def patch_for(role, **pod):
    jobs = [{"name": role, "template": {"spec": {"template": {"spec": pod}}}}]
    template = {"spec": {"replicatedJobs": jobs}}
    return {"manager": "example.com/own", "trainingRuntimeSpec": {"template": template}}


def pods_of(patch):
    jobs = dig(patch, "trainingRuntimeSpec", "template", "spec", "replicatedJobs")
    return {job["name"]: job["template"]["spec"]["template"]["spec"] for job in jobs}


def test_it_gets_a_gang_runtime_a_queue_a_pool_and_counted_devices():
    job = prepared(train_job(), spec(TRAINER))["spec"]
    (patch,) = job["runtimePatches"]
    assert job["runtimeRef"] == {"name": "batchml-torch"}
    notes = patch["trainingRuntimeSpec"]["template"]["metadata"]["annotations"]
    assert notes == {VOLCANO_QUEUE: "research-h100"}
    assert pods_of(patch)["node"]["nodeSelector"] == {labels.POOL: "h100"}
    requests = job["trainer"]["resourcesPerNode"]["requests"]
    assert (requests[GPU], requests[EFA]) == (8, 32)


def test_its_own_patches_stay_and_lose_nothing_to_ours():
    mount = {"name": "own", "mountPath": "/scratch"}
    own = patch_for(
        "node",
        tolerations=[{"key": "own", "operator": "Exists"}],
        volumes=[{"name": "own", "emptyDir": {}}],
        containers=[{"name": "node", "volumeMounts": [mount]}],
    )
    volumes = {"teams": {"research": {"volumes": {"scratch": FSX | {"mountPath": "/scratch"}}}}}
    job = prepared(train_job(runtimePatches=[own]), spec(TRAINER | volumes))
    first, ours = job["spec"]["runtimePatches"]
    pod = pods_of(ours)["node"]
    assert first == own
    assert [one["key"] for one in pod["tolerations"]] == ["own", labels.POOL]
    assert [one for one in pod["containers"][0]["volumeMounts"] if "scratch" in str(one)] == [mount]


def test_mpi_counts_its_launcher_as_a_node():
    assert prepared(train_job(4, runtime="mpi"), spec(TRAINER), "vision")
    with pytest.raises(RefusedError, match="needs 5 whole nodes"):
        prepared(train_job(5, runtime="mpi"), spec(TRAINER), "vision")


@pytest.mark.parametrize(("image", "is_told"), [(None, True), ("example.com/mpi:1", False)])
def test_its_author_is_told_if_the_workers_get_another_image(image, is_told):
    own = {"spec": {"trainer": {"image": "example.com/mpi:1"}}}
    source = Source("job.yaml", yaml.safe_dump(merge_patch(train_job(runtime="mpi"), own)))
    team = view(spec({"operators": [{"name": "trainer", "mpiImage": image}]}))
    assert any("mpiImage" in note for note in prepare(source, team).notes) == is_told


@pytest.mark.parametrize(
    ("patch", "message"),
    [
        ({"runtimeRef": {"name": "torchtune-llama3.2-1b"}}, "batchml-torch or batchml-mpi"),
        ({"runtimeRef": {"kind": "TrainingRuntime"}}, "batchml-torch or batchml-mpi"),
        ({"runtimeRef": None}, "runtimeRef"),
        ({"runtimeRef": "torch-distributed"}, "runtimeRef"),
        ({"labels": {"a": "b"}}, "older Trainer"),
        ({"runtimePatches": {"manager": "a"}}, "runtimePatches"),
        ({"runtimePatches": [patch_for("node", volumes="data")]}, "volumes"),
        ({"trainer": {"numNodes": "four"}}, "numNodes"),
    ],
)
def test_what_cannot_be_a_gang_is_refused(patch, message):
    with pytest.raises(InputError, match=message):
        prepared(merge_patch(train_job(), {"spec": patch}), spec(TRAINER))


@pytest.mark.parametrize("scheduler", ["volcano", "kai", "coscheduling"])
def test_runtimes_name_the_scheduler_and_make_all_pods_at_once(scheduler):
    plan = render_platform(spec(TRAINER | {"scheduler": scheduler}), {})
    runtimes = [obj["spec"] for obj in plan.objects() if obj["kind"] == "ClusterTrainingRuntime"]
    jobs = [job for runtime in runtimes for job in runtime["template"]["spec"]["replicatedJobs"]]
    assert [job.get("dependsOn") for job in jobs] == [None] * 3
    assert all(job["template"]["spec"]["template"]["spec"]["schedulerName"] for job in jobs)
    policies = {key for runtime in runtimes for key in runtime.get("podGroupPolicy", ())}
    assert policies == {scheduler} - {"kai"}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (None, ("oci://ghcr.io/kubeflow/charts/kubeflow-trainer", None)),
        (
            "oci://mirror.example.com/charts/",
            ("oci://mirror.example.com/charts/kubeflow-trainer", None),
        ),
        ("https://mirror.example.com", ("kubeflow-trainer", "https://mirror.example.com")),
    ],
)
def test_charts_come_from_the_source(source, expected):
    plan = render_platform(spec({"operators": [{"name": "trainer", "source": source}]}), {})
    (chart,) = (chart for chart in plan.charts() if chart.release == "kubeflow-trainer")
    assert (chart.chart, chart.repository) == expected
