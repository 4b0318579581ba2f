"""The guard's policies, as the real API server evaluates them."""

import json
import subprocess

import pytest

from pulumi_batchml.core.kube.api import ApiError
from pulumi_batchml.core.kube.objects import branch, manifest
from pulumi_batchml.core.model import labels
from pulumi_batchml.integrations.kinds.kubeflow.kind import KUBEFLOW_KINDS
from pulumi_batchml.plan.render.platform import render_platform
from pulumi_batchml.sandbox.programs import control_plane_programs
from tests.support.builders import (
    GPU,
    kubeflow_job,
    prepared,
    pytorch_job,
    spec,
    template,
    templates,
    volcano_job,
)
from tests.support.waiting import wait_for

QUEUE = "scheduling.volcano.sh/queue-name"
JOBS = {
    k.kind: kubeflow_job(k.kind, {role: (1, template()) for role in k.role_names[-2:]})
    for k in KUBEFLOW_KINDS
}
JOBS["Volcano"] = volcano_job(2)


def on_pool(pool):
    return {"nodeSelector": {labels.POOL: pool}, "tolerations": [labels.pool_taint(pool)]}


def set_queue(queue):
    def edit(job):
        path = ("spec",) if "tasks" in job["spec"] else ("spec", "runPolicy", "schedulingPolicy")
        branch(job, *path)["queue"] = queue

    return edit


def set_in_pods(**fields):
    return lambda job: [pod["spec"].update(fields) for pod in templates(job)]


def set_resources(**resources):
    return lambda job: templates(job)[-1]["spec"]["containers"][0].update(resources=resources)


def refusal(api, obj):
    with pytest.raises(ApiError, match="denied request") as error:
        api.create(obj, dry_run=True)
    assert "Fix: " in str(error.value)
    return str(error.value)


@pytest.mark.parametrize("kind", JOBS)
@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (set_queue(None), "names no queue"),
        (set_queue("default"), "names no queue"),
        (set_queue("vision-h100"), "to one of: research-h100, research-a10, shared-cpu"),
        (set_queue("research-a10"), "not for pool h100, whose queue is research-h100"),
        (set_in_pods(**on_pool("arm")), "has no share of pool arm"),
        (set_in_pods(nodeSelector=None), "selects no pool"),
        (set_in_pods(tolerations=None), "does not tolerate the taint of pool h100"),
        (set_in_pods(schedulerName="default-scheduler"), "bypasses the gang scheduler"),
        (set_in_pods(nodeName="some-node"), "nodeName bypasses"),
        (set_in_pods(**on_pool("h100-helpers")), "8 GPUs, more than a node of pool h100-helpers"),
        (set_resources(requests={"cpu": 1}, limits={GPU: 8}), "would not count its GPUs"),
        (set_resources(requests={}, limits={GPU: "8"}), "would not count its GPUs"),
    ],
)
def test_job_is_refused_with_the_fix(api, kind, edit, message):
    job = prepared(JOBS[kind])
    api.create(job, dry_run=True)
    edit(job)
    assert message in refusal(api, job)


def test_limits_alone_count_only_under_the_training_operator(api):
    torch, volcano = prepared(pytorch_job()), prepared(volcano_job())
    for job in (torch, volcano):
        set_resources(limits={GPU: 8})(job)
    api.create(torch, dry_run=True)
    assert "would not count its GPUs" in refusal(api, volcano)


def helper(gpus, **fields):
    resources = {"requests": {GPU: gpus}, "limits": {GPU: gpus}}
    return {"name": "helper", "image": "x", "resources": resources, **fields}


@pytest.mark.parametrize("kind", ["PyTorchJob", "Volcano"])
def test_a_sidecars_gpus_add_to_the_pods_and_an_init_containers_are_reused(api, kind):
    job = prepared(JOBS[kind])
    set_in_pods(initContainers=[helper(8)])(job)
    api.create(job, dry_run=True)
    set_in_pods(initContainers=[helper(1, restartPolicy="Always")])(job)
    assert "9 GPUs, more than a node of pool h100" in refusal(api, job)


def test_a_sidecars_gpus_must_be_in_its_requests(api):
    job = volcano_job(gpus=4)
    sidecar = helper(1, restartPolicy="Always") | {"resources": {"limits": {GPU: 1}}}
    set_in_pods(initContainers=[sidecar])(job)
    job = prepared(job)
    api.create(job, dry_run=True)
    set_in_pods(initContainers=[sidecar])(job)
    assert "would not count its GPUs" in refusal(api, job)


@pytest.mark.parametrize("fields", [{}, {"restartPolicy": "Always"}], ids=["init", "sidecar"])
def test_a_pod_with_gpus_outside_its_containers_must_use_the_gang_scheduler(api, fields):
    pod = template(gpus=0, initContainers=[helper(1, **fields)])
    assert "bypasses the gang scheduler" in refusal(api, workload("Pod", "research", pod))


def test_declared_size_must_cover_the_gpus(api):
    job = prepared(pytorch_job(4))
    job["spec"]["runPolicy"]["schedulingPolicy"]["minResources"] = {GPU: "31"}
    assert "fewer GPUs than the 32" in refusal(api, job)
    api.create(prepared(job), dry_run=True)


def test_helper_nodes_are_not_a_free_cpu_pool(api):
    job = prepared(pytorch_job(gpus=0), pool="h100")
    set_in_pods(**on_pool("h100-helpers"))(job)
    assert "helper nodes are only for gangs" in refusal(api, job)


def test_admitted_job_cannot_be_edited_into_a_bad_one(api):
    job = api.create(prepared(pytorch_job(name="edited", gpus=4)))
    api.patch(job, {"spec": {"runPolicy": {"suspend": True}}})
    moved = {"pytorchReplicaSpecs": {"Worker": {"template": {"spec": on_pool("a10")}}}}
    with pytest.raises(ApiError, match="not for pool a10"):
        api.patch(job, {"spec": moved})


def workload(kind, namespace, pod, notes=None):
    pod = {"metadata": {"labels": {"app": "x"}, "annotations": notes}, "spec": pod["spec"]}
    if kind == "Pod":
        return manifest("v1", kind, "x", namespace=namespace, annotations=notes, spec=pod["spec"])
    if kind in ("Job", "CronJob"):
        job = {"template": pod | {"spec": pod["spec"] | {"restartPolicy": "Never"}}}
        spec = job if kind == "Job" else {"schedule": "@daily", "jobTemplate": {"spec": job}}
        return manifest("batch/v1", kind, "x", namespace=namespace, spec=spec)
    spec = {"selector": {"matchLabels": {"app": "x"}}, "template": pod}
    return manifest("apps/v1", kind, "x", namespace=namespace, spec=spec)


def scheduled(pool="h100", gpus=8):
    """No guard runs here to add the gate."""
    gates = [{"name": labels.QUOTA_GATE}]
    return template(gpus, schedulerName="volcano", schedulingGates=gates, **on_pool(pool))


EVERYTHING = [{"operator": "Exists"}]
DRAWN = {
    "nodeAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": {
            "nodeSelectorTerms": [
                {
                    "matchExpressions": [
                        {"key": labels.NODE_POOL, "operator": "In", "values": ["h100"]}
                    ]
                }
            ]
        }
    }
}


@pytest.mark.parametrize("kind", ["Pod", "Deployment", "StatefulSet", "Job", "CronJob"])
@pytest.mark.parametrize(
    ("namespace", "pod", "queue", "message"),
    [
        ("research", template(0), None, None),
        ("research", scheduled(), "research-h100", None),
        ("research", scheduled(), None, f"{QUEUE}: research-h100"),
        ("research", scheduled(), "vision-h100", f"{QUEUE}: research-h100"),
        ("research", scheduled(), "research-a10", f"{QUEUE}: research-h100"),
        (
            "research",
            scheduled("h100-helpers", 0),
            "research-h100",
            "only for the helpers",
        ),
        ("vision", scheduled("a10"), "research-a10", "no share of pool a10"),
        ("research", template(**on_pool("h100")), None, "bypasses the gang scheduler"),
        ("research", template(), None, "bypasses the gang scheduler"),
        ("research", template(0, tolerations=EVERYTHING), None, "bypasses the gang scheduler"),
        ("research", template(0, nodeName="some-node"), None, "bypasses"),
        ("elsewhere", template(tolerations=[{"key": GPU, "operator": "Exists"}]), None, None),
        ("elsewhere", template(0, tolerations=EVERYTHING), None, None),
        ("elsewhere", template(nodeSelector={labels.NODE_POOL: "theirs"}), None, None),
        ("elsewhere", template(**on_pool("h100")), None, "promised to teams"),
        ("elsewhere", template(0, **on_pool("h100-helpers")), None, "promised to teams"),
        ("elsewhere", template(tolerations=EVERYTHING, affinity=DRAWN), None, "promised to teams"),
        ("elsewhere", template(schedulerName="volcano"), None, "would wait for ever"),
    ],
)
def test_pods_and_what_makes_them(api, kind, namespace, pod, queue, message):
    obj = workload(kind, namespace, pod, queue and {QUEUE: queue})
    if message:
        assert message in refusal(api, obj)
    else:
        assert api.create(obj, dry_run=True)["kind"] == kind


def test_pod_of_a_group_goes_by_the_groups_queue(api):
    notes = {"scheduling.k8s.io/group-name": "train", QUEUE: "left-from-another-cluster"}
    assert (
        api.create(workload("Pod", "research", scheduled(), notes), dry_run=True)["kind"] == "Pod"
    )


def test_toleration_cannot_be_added_later(api):
    pod = api.create(workload("Pod", "vision", template(0)))
    tolerations = [*pod["spec"]["tolerations"], labels.pool_taint("h100")]
    with pytest.raises(ApiError, match="bypasses the gang scheduler"):
        api.patch(pod, {"spec": {"tolerations": tolerations}})


def test_daemon_sets_reach_our_pools_but_a_claim_to_be_one_does_not(api):
    own_labels = {labels.POOL: "h100"}
    api.create(
        manifest(
            "v1", "Node", "gpu", labels=own_labels, spec={"taints": [labels.pool_taint("h100")]}
        )
    )
    agent = template(0, **on_pool("h100"))
    api.create(workload("DaemonSet", "elsewhere", agent))
    wait_for(lambda: api.list("v1", "Pod", "elsewhere"), "the DaemonSet's pod")

    impostor = workload("Pod", "elsewhere", agent)
    (real,) = api.list("v1", "Pod", "elsewhere")
    impostor["metadata"]["ownerReferences"] = real["metadata"]["ownerReferences"]
    assert "promised to teams" in refusal(api, impostor)


@pytest.mark.parametrize(
    ("namespace", "queue", "admitted"),
    [
        ("research", "shared-cpu", True),
        ("research", "vision-h100", False),
        ("elsewhere", "theirs", True),
        ("elsewhere", "vision-h100", False),
    ],
)
def test_pod_groups(api, namespace, queue, admitted):
    version = "scheduling.volcano.sh/v1beta1"
    group = manifest(version, "PodGroup", "x", namespace=namespace, spec={"queue": queue})
    if admitted:
        assert api.create(group, dry_run=True)["spec"]["queue"] == queue
    else:
        assert queue in refusal(api, group)


@pytest.mark.parametrize("kind", JOBS)
def test_job_outside_the_teams_is_told_why(api, kind):
    job = JOBS[kind] | {"metadata": {"name": "x", "namespace": "elsewhere"}}
    assert "only teams have queues" in refusal(api, job)


def test_job_in_the_default_queue_of_an_existing_scheduler_is_warned(api, bare_home):
    existing = spec({"scheduler": {"mode": "existing"}, "operators": []})
    for obj in render_platform(existing, {}).objects():
        if obj["metadata"]["name"] == "batchml-outsider-default-queue":
            api.create(obj)

    def warnings(queue):
        job = volcano_job()
        job["spec"]["queue"] = queue
        kubectl = [control_plane_programs().paths["kubectl"], "create", "--dry-run=server", "-f-"]
        environment = {"KUBECONFIG": bare_home.kubeconfig, "HOME": bare_home.run}
        done = subprocess.run(
            kubectl, input=json.dumps(job), env=environment, capture_output=True, text=True
        )
        return [line for line in done.stderr.splitlines() if line.startswith("Warning")]

    wait_for(lambda: warnings("default"), "the warning")
    assert "may never start" in warnings("default")[0]
    assert warnings("theirs") == []
