"""No controller of jobs is left at upstream's pace, at which a backlog holds up other teams."""

import pytest

from pulumi_batchml.core.kube.objects import dig, name_of
from pulumi_batchml.plan.render.platform import render_platform
from tests.support.builders import spec


@pytest.fixture(scope="module")
def plan():
    return render_platform(spec({"operators": ["training", "trainer", "ray", "spark"]}), {})


@pytest.mark.parametrize(
    ("release", "path", "least"),
    [
        ("volcano", "custom.controller_worker_threads", 16),
        ("volcano", "custom.controller_kube_api_qps", 500),
        ("kuberay", "reconcileConcurrency", 16),
        ("kuberay", "kubeClient.qps", 500),
        ("trainer", "manager.config.controller.groupKindConcurrency.trainJob", 16),
        ("trainer", "manager.config.clientConnection.qps", 500),
        ("spark", "controller.kubeAPIQPS", 500),
    ],
)
def test_a_charts_controller_is_tuned(plan, release, path, least):
    (chart,) = (one for one in plan.charts() if release in one.release)
    assert dig(chart.values, *path.split(".")) >= least


def test_the_training_operator_is_tuned(plan):
    wanted = ("Deployment", "training-operator")
    (operator,) = (one for one in plan.objects() if (one["kind"], name_of(one)) == wanted)
    (container,) = dig(operator, "spec", "template", "spec", "containers")
    words = {*container.get("command", ()), *container.get("args", ())}
    assert {"--controller-threads=16", "--kube-api-qps=500"} <= words
