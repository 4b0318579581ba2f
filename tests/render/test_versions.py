import re
import shutil
from pathlib import Path

import pytest
import yaml

from pulumi_batchml.check.analysis.controllers import read_controllers
from pulumi_batchml.check.analysis.releases import installed_by
from pulumi_batchml.commands.prepare.preflight import checked_plan
from pulumi_batchml.core.jobs.kinds import kind_of
from pulumi_batchml.core.kube.inventory import Inventory
from pulumi_batchml.core.kube.objects import reference
from pulumi_batchml.errors import InputError
from pulumi_batchml.integrations.accelerators.nvidia.install import METRICS_SIZE, render_gpu_metrics
from pulumi_batchml.integrations.kinds.kubeflow import operator as training_operator
from pulumi_batchml.integrations.kinds.kubeflow.release import TRAINING_RELEASE
from pulumi_batchml.integrations.schedulers.coscheduling.release import COSCHEDULING_RELEASE
from pulumi_batchml.plan.render.platform import render_platform
from pulumi_batchml.plan.render.pulls import pulls_of
from pulumi_batchml.plan.render.releases import download_go_module
from tests.support.builders import pytorch_job, spec

MIRROR = {"mirror": {"images": "m.example", "charts": "oci://m.example"}}


def scheduler(name, version, **keys):
    return {"scheduler": {"name": name, "version": version, **keys}}


def operator(name, version=None, **keys):
    return {"operators": [{"name": name, "version": version, **keys}]}


def plugins(**keys):
    return {"gpuMetrics": True, "devicePlugins": keys}


def pulls(patch):
    return pulls_of(*(render_platform(spec(one), {}) for one in (patch, patch | MIRROR)))


def training_container(plan):
    (obj,) = (obj for obj in plan.objects() if reference(obj) == "Deployment/training-operator")
    return obj["spec"]["template"]["spec"]["containers"][0]


@pytest.mark.parametrize(
    ("patch", "chart", "image"),
    [
        (scheduler("volcano", "1.15.0"), "volcano 1.15.0", "vc-webhook-manager:v1.15.0"),
        (scheduler("yunikorn", "1.8.0"), "yunikorn 1.8.0", "yunikorn:web-1.8.0"),
        (scheduler("kai", "0.16.8"), "kai-scheduler v0.16.8", "crd-upgrader:v0.16.8"),
        (scheduler("coscheduling", "0.34.8"), "scheduler-plugins 0.34.8", "controller:v0.34.8"),
        (operator("ray", "1.6.2"), "kuberay-operator 1.6.2", "operator:v1.6.2"),
        (operator("spark", "2.4.0"), "spark-operator 2.4.0", "controller:2.4.0"),
        (operator("trainer", "2.2.0"), "kubeflow-trainer 2.2.0", "deepspeed-runtime:v2.2.0"),
        (operator("trainer", jobsetVersion="0.11.0"), "jobset 0.11.0", "jobset:v0.11.0"),
        (plugins(nvidiaVersion="0.19.3"), "nvidia-device-plugin 0.19.3", "plugin:v0.19.3"),
        (plugins(dcgmExporterVersion="4.5.2-4.8.1"), "dcgm-exporter 4.8.1", "-4.8.1-distroless"),
        (plugins(dcgmExporterVersion="4.4.2-4.7.1"), "dcgm-exporter 4.7.1", "-4.7.1-ubuntu22.04"),
    ],
)
def test_a_version_moves_the_chart_and_its_images(patch, chart, image):
    pulled = pulls(patch)
    assert chart in [f"{one.name} {one.version}" for one in pulled.charts]
    (source,) = (source for source in pulled.images if source.endswith(image))
    assert pulled.images[source] == f"m.example/{source}"


def test_the_tag_of_another_efa_chart_is_asked_for_and_never_guessed():
    pulled = pulls(patch := plugins(efaVersion="0.5.29"))
    assert "v0.5.29" in [chart.version for chart in pulled.charts]
    assert not any("efa" in source for source in pulled.images)
    assert "overrides.Release/batchml-efa-device-plugin" in pulled.unknown[0]
    tag = {"Release/batchml-efa-device-plugin": {"image": {"tag": "v0.5.20"}}}
    assert pulls(patch | {"overrides": tag}).unknown == []


def test_rules_see_the_version_also_through_a_mirror():
    charts = render_platform(spec(operator("ray", "1.6.2") | MIRROR), {}).charts()
    found = read_controllers(Inventory([e for chart in charts for e in installed_by(chart)]))
    assert {(1, 6, 2), (1, 15, 1)} == {controller.version for controller in found}


def test_coscheduling_follows_its_kubernetes():
    minor = int(COSCHEDULING_RELEASE.version.split(".")[1])
    assert spec({"scheduler": "coscheduling", "cluster": {"kubernetesVersion": f"1.{minor}"}})
    with pytest.raises(InputError, match=f"for Kubernetes 1.{minor} or 1.{minor + 1}, and not"):
        spec({"scheduler": "coscheduling", "cluster": {"kubernetesVersion": f"1.{minor - 1}"}})
    newer = {"cluster": {"kubernetesVersion": "1.36"}}
    assert spec(newer | scheduler("coscheduling", "0.35.0"))


@pytest.mark.parametrize(
    ("patch", "said"),
    [
        (scheduler("volcano", "1.14.2"), "scheduler.version: volcano 1.14.2 has no queue gates"),
        (scheduler("volcano", 1.15), "put it in quotes"),
        (scheduler("kai", "0.16.0"), "use 0.16.1 or later"),
        (scheduler("coscheduling", "0.35.0"), "for Kubernetes 1.35 or 1.36, and not 1.34"),
        (scheduler("volcano", "1.15.1", mode="existing"), "the mode is existing"),
        (scheduler("volcano", "1.15.0") | {"cluster": {"mode": "sandbox"}}, "only the pinned"),
        (operator("ray", "1.5.1"), "operators[0].version: ray 1.5.1"),
        (operator("ray", image="a"), "is only for training"),
        (operator("spark", jobsetVersion="0.12.0"), "is only for trainer"),
        (operator("training", "2.0.0"), "from 2.0 it is Trainer"),
        (operator("training", "1.9.0"), "set source to a checkout or archive of v1.9.0"),
        (operator("training", "1.9.0", source="."), "and image to the one"),
        (operator("training", "1.9.0", source="http://a", image="a"), "no digest protects"),
        (plugins(dcgmExporterVersion="4.8.2"), "write it like 4.5.3-4.8.2"),
        ({"devicePlugins": {"dcgmExporterVersion": "4.5.3-4.8.2"}}, "set gpuMetrics"),
    ],
)
def test_a_version_that_cannot_work_is_refused(patch, said):
    with pytest.raises(InputError, match=re.escape(said)):
        render_platform(spec(patch), {})


def test_another_training_operator_is_read_from_its_source(tmp_path):
    pinned = download_go_module(training_operator.RELEASE.go_module)
    shutil.copytree(pinned / "manifests", tmp_path / "manifests", copy_function=shutil.copyfile)
    account = tmp_path / "manifests/base/rbac/service-account.yaml"
    account.write_text(account.read_text() + "automountServiceAccountToken: true\n")
    keys = {"source": str(tmp_path), "image": "own.example/training-operator:next"}

    other = spec(operator("training", "1.9.5", **keys) | MIRROR)
    plan = checked_plan(other, Path()).plan
    (obj,) = (o for o in plan.objects() if reference(o) == "ServiceAccount/training-operator")
    assert obj["automountServiceAccountToken"]
    assert training_container(plan)["image"] == keys["image"]
    with pytest.raises(InputError, match="not the pinned"):
        checked_plan(spec(operator("training", TRAINING_RELEASE.version, **keys)), Path())
    account.write_text("Not Found")
    with pytest.raises(InputError, match="holds no Kubernetes object"):
        checked_plan(other, Path())


@pytest.mark.parametrize("name", ["volcano", "yunikorn"])
def test_workers_wait_for_their_master_with_the_operators_image_off_docker_hub(name):
    container = training_container(render_platform(spec({"scheduler": name}), {}))
    flags = dict(word.removeprefix("--").split("=") for word in container["args"])
    source = download_go_module(training_operator.RELEASE.go_module)
    program = (source / "cmd/training-operator.v1/main.go").read_text()
    assert all(f'"{flag}"' in program for flag in flags)
    defaults = (source / "pkg/config/config.go").read_text()
    own = re.search(r'PyTorchInitContainerImageDefault = "(.+)"', defaults)[1]
    assert flags["pytorch-init-container-image"] == f"public.ecr.aws/docker/library/{own}"
    assert f'"{flags["mpi-kubectl-delivery-image"]}"' in defaults


def test_workers_wait_for_their_master_by_a_template_of_the_size_that_the_checks_count():
    plan = render_platform(spec(), {})
    (held,) = (obj for obj in plan.objects() if obj["metadata"]["name"] == "wait-for-master")
    ((name, text),) = held["data"].items()
    container = training_container(plan)
    folder = container["volumeMounts"][-1]["mountPath"]
    assert f"--pytorch-init-container-template-file={folder}/{name}" in container["args"]
    (waiter,) = yaml.safe_load(re.sub(r"{{\.(InitContainerImage|MasterAddr)}}", "x", text))
    (counted,) = kind_of(pytorch_job()).injected("Worker", ["Master"])
    assert waiter["resources"] == counted.container["resources"]


def test_the_exporter_has_room_and_requests_what_the_checks_count():
    resources = render_gpu_metrics().values["resources"]
    assert resources["limits"] == {"memory": "1Gi"}
    assert resources["requests"] | {"pods": 1} == METRICS_SIZE
