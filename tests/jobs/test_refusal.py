"""The one error for a job that no pool takes, and that what it says to paste mends the job."""

import copy
import re

import pytest
import yaml

from pulumi_batchml.check.rules.finding import RefusedError
from pulumi_batchml.core.kube.objects import branch, dig, merge_patch
from pulumi_batchml.core.kube.resources import EFA
from pulumi_batchml.spec.parse import parse_platform
from tests.support.builders import (
    GPU,
    config,
    data_job,
    kubeflow_job,
    native_job,
    prepared,
    pytorch_job,
    ray_job,
    template,
    train_job,
    volcano_job,
)

PLATFORM = {
    "operators": ["training", "ray", "spark", "trainer"],
    "pools": {"a10": {"instanceTypes": ["g5.12xlarge"], "maxNodes": 6}},
    "teams": {"research": {"quota": {"a10": 4}}},
}
IN_GPUS = {"teams": {"research": {"quota": {"a10": {"gpus": 6}, "h100": None}}}}
SMALL_HELPERS = {"pools": {"h100": {"helpers": {"instanceType": "m6i.large"}}}}
HUGE = {"cpu": "500", "memory": "9Ti"}
ELSEWHERE = {"nodeSelector": {"rack": "r7", "kubernetes.io/os": "linux"}}


def refusal(job, platform):
    with pytest.raises(RefusedError) as error:
        prepared(job, parse_platform(platform, "us-west-2"))
    assert len(error.value.findings) == 1
    return str(error.value)


def paste(text, job, platform):
    """As a person would, from the printed text alone."""
    for line in text[text.index("  paste into") :].splitlines():
        if line.startswith("  paste into"):
            target = job if "the job" in line else platform
        elif under := re.fullmatch(r" *# under (.*)", line):
            holder = target
            for step in re.findall(r"[\w-]+", under[1]):
                holder = holder[int(step)] if step.isdigit() else branch(holder, step)
        else:
            holder.update(yaml.safe_load(line))


def parameter_servers(count):
    server = template(0, {"cpu": "1500m"})
    return kubeflow_job("TFJob", {"PS": (count, server), "Worker": (1, template())})


def big_head():
    job = ray_job()
    job["spec"]["headGroupSpec"]["template"] = template(0, {"cpu": "190"})
    return job


CASES = {
    "selector": (pytorch_job(**ELSEWHERE), {}, "rack=r7.*--drop-placement"),
    "node": (pytorch_job(nodeName="n7"), {}, "nodeName.*--drop-placement"),
    "gpus": (pytorch_job(gpus=16), {}, "needs 16 GPUs, but a p5.48xlarge .* 8 GPUs"),
    "cpu and memory": (volcano_job(requests=HUGE), {}, "needs 500 CPUs"),
    "efa": (pytorch_job(gpus=0, requests={EFA: 1}), {}, "needs 1 vpc.amazonaws.com/efa"),
    "hugepages": (pytorch_job(requests={"hugepages-2Mi": "1Gi", "cpu": 1}), {}, "hugepages-2Mi"),
    "head": (big_head(), {}, "needs 190 CPUs"),
    "executors": (data_job("spark", executor={"cores": 90, "memory": "900g"}), {}, "1260Gi"),
    "runtime": (train_job(2, trainer={"resourcesPerNode": {"limits": {GPU: 9}}}), {}, "9 GPUs"),
    "timer": (native_job("CronJob", gpus=9, **ELSEWHERE), {}, "--drop-placement.*jobTemplate"),
    "notebook": (native_job("Pod", gpus=9), {}, "needs 9 GPUs"),
    "quota": (pytorch_job(13), {}, "needs 13 whole nodes .* has 12.*maxNodes: 17"),
    "quota with nodes to spare": (pytorch_job(5, gpus=4), IN_GPUS, "needs 20 GPUs"),
    "quota in gpus": (pytorch_job(7, gpus=1), IN_GPUS, 'needs 7 GPUs.*"gpus": 7'),
    "stranded gpus": (pytorch_job(5, gpus=3), IN_GPUS, "needs 15 GPUs"),
    "shared pool": (pytorch_job(21, gpus=0, requests={"cpu": 15}), {}, "maxNodes: 21"),
    "helpers": (parameter_servers(30), SMALL_HELPERS, "perNode: 3"),
    "no gate": (pytorch_job(13), {"guard": {"reconciler": False}}, "needs 13 whole nodes"),
    "yunikorn": (
        pytorch_job(13),
        {"scheduler": "yunikorn", "operators": ["training"]},
        "needs 13 whole nodes",
    ),
    "all at once": (pytorch_job(14, gpus=9, **ELSEWHERE), {}, "--drop-placement.*h100: 14"),
}


@pytest.mark.parametrize("name", CASES)
def test_the_snippet_mends_the_job(name):
    job, patch, words = copy.deepcopy(CASES[name])
    platform = merge_patch(config(PLATFORM), patch)
    text = refusal(job, platform)
    assert re.search(words, text, re.DOTALL), text
    assert ("--drop-placement" in text) == ("--drop-placement" in words)
    paste(text, job, platform)
    prepared(job, parse_platform(platform, "us-west-2"))


def test_the_snippet_keeps_what_was_right():
    job = pytorch_job(1, **copy.deepcopy(ELSEWHERE))
    paste(refusal(job, config(PLATFORM)), job, {})
    pod = dig(job, "spec", "pytorchReplicaSpecs", "Master", "template", "spec")
    assert pod["nodeSelector"] == {"kubernetes.io/os": "linux"}


def test_nothing_is_offered_that_would_not_help():
    job = volcano_job(2)
    job["spec"]["minAvailable"] = 3
    text = refusal(job, config(PLATFORM))
    assert "waits for 3 pods but has 2" in text
    assert "paste" not in text
    assert "other pool" not in text
