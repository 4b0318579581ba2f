"""Rules on our own platform, each on a case that fires it and on the nearest that must not."""

import pytest

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.gate import pod_returns, preemptible_holds
from pulumi_batchml.check.rules.registry import run_rules
from pulumi_batchml.core.jobs.kinds import kind_of
from pulumi_batchml.core.kube.objects import merge_patch
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.schedulers.by_name import SCHEDULERS
from pulumi_batchml.plan.render.platform import render_platform
from tests.support.builders import (
    GPU,
    WITH_DEADLINE,
    kubeflow_job,
    lone_pod,
    prepared,
    pytorch_job,
    spec,
    template,
    view,
    volcano_job,
)

NO_GATE = {"guard": {"reconciler": False}}


def pool(patch):
    return {"overrides": {"NodePool/h100": {"spec": patch}}}


def node(**patch):
    return pool({"template": {"spec": patch}})


def disruption(policy, *frozen):
    budgets = [{"nodes": "0", "reasons": list(frozen)}]
    return pool({"disruption": {"consolidationPolicy": policy, "budgets": budgets}})


def queue(patch):
    return {"overrides": {"Queue/research-h100": {"spec": patch}}}


def pool_notes(notes):
    return {"overrides": {"NodePool/h100-helpers": {"metadata": {"annotations": notes}}}}


def reconcilers(replicas):
    return {"overrides": {"Deployment/batchml-reconciler": {"spec": {"replicas": replicas}}}}


def team_queues(names):
    patch = {"metadata": {"annotations": {"batchml.io/queues": names}}}
    return {"overrides": {"Namespace/research": patch}}


def volcano(actions="enqueue, allocate", plugins=("gang", "capacity")):
    config = f"{{actions: '{actions}', tiers: [{{plugins: {[{'name': p} for p in plugins]}}}]}}"
    return {"overrides": {"Release/volcano": {"custom": {"scheduler_config_override": config}}}}


def types(*names):
    key = "node.kubernetes.io/instance-type"
    on_demand = {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]}
    zone = {"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["us-west-2a"]}
    return node(requirements=[{"key": key, "operator": "In", "values": names}, on_demand, zone])


def resized(gpus):
    most = {GPU: gpus}
    return queue({"capability": most, "deserved": most, "guarantee": {"resource": most}})


RESERVED = {"pools": {"h100": {"reservation": "cr-0123456789abcdef0"}}}
# They share one node, beside the 12 of research.
IN_GPUS = {"teams": {name: {"quota": {"h100": {"gpus": 4}}} for name in ("vision", "interns")}}

PLATFORM_CASES = [
    (
        "gang-pool-consolidation",
        disruption("WhenEmptyOrUnderutilized", "Drifted"),
        disruption("WhenEmptyOrUnderutilized", "Drifted", "Underutilized"),
    ),
    (
        "gang-pool-drift",
        disruption("WhenEmpty", "Underutilized"),
        disruption("WhenEmpty", "Drifted"),
    ),
    ("gang-pool-expiry", node(expireAfter="720h"), node(expireAfter="Never")),
    ("gang-pool-grace-period", node(terminationGracePeriod="1h"), {}),
    ("gang-pool-no-spot", {"pools": {"cpu": {"capacityTypes": ["spot", "on-demand"]}}}, {}),
    ("gang-pool-consolidate-after", {"pools": {"cpu": {"idleTimeout": "1m"}}}, {}),
    ("queue-not-reclaimable", queue({"reclaimable": True}), {}),
    (
        "guard-is-whole",
        {"overrides": {"Deployment/batchml-guard": {"spec": {"replicas": 1}}}},
        {"overrides": {"Deployment/batchml-guard": {"spec": {"replicas": 3}}}},
    ),
    ("team-has-queues", team_queues("research-h200"), team_queues("research-h100")),
    ("gang-pool-keeps-marks", node(taints=[]), {}),
    ("queue-amounts-in-order", queue({"deserved": {GPU: 127}}), queue({"deserved": {GPU: 128}})),
    ("gang-pool-has-no-machine", types("p5.huge"), types("p5.48xlarge")),
    (
        "queue-scales-from-zero",
        queue({"guarantee": {"resource": {GPU: 127}}}),
        queue({"guarantee": {"resource": {GPU: 128}}}),
    ),
    (
        "queue-scales-from-zero",
        NO_GATE | queue({"guarantee": {"resource": {GPU: 95}}}),
        NO_GATE | queue({"guarantee": {"resource": {GPU: 96}}}),
    ),
    ("gate-knows-pool", pool_notes({labels.ROOM: "{"}), pool_notes({labels.RETRY_AFTER: "1h"})),
    (
        "gate-knows-pool",
        pool_notes({labels.NODES_FOR_QUEUES: "all"}),
        NO_GATE | pool_notes({labels.NODES_FOR_QUEUES: "all"}),
    ),
    ("gate-has-reconciler", reconcilers(0), reconcilers(3)),
    ("gate-has-reconciler", reconcilers(1), reconcilers(2)),
    (
        "queues-fit-pools",
        IN_GPUS | pool({"limits": {GPU: 103}}),
        IN_GPUS | pool({"limits": {GPU: 104}}),
    ),
    ("queues-fit-pools", NO_GATE | pool({"limits": {GPU: 127}}), NO_GATE),
    ("queues-fit-pools", pool({"limits": {GPU: 127}}), pool({"limits": {GPU: 128}})),
    ("queues-fit-pools", pool({"limits": {"cpu": 3071}}), pool({"limits": {"cpu": 3072}})),
    (
        "queues-fit-pools",
        NO_GATE | resized(97),
        resized(97),
    ),
    ("scheduler-config-valid", volcano(plugins=("gang", "capacity", "overcommit")), volcano()),
    ("scheduler-config-valid", volcano("enqueue, allocate, preempt"), volcano()),
    ("scheduler-config-valid", volcano(plugins=("capacity",)), volcano()),
    ("scheduler-config-valid", volcano("'"), volcano()),
]


def with_minimum(job, minimum):
    job["spec"]["runPolicy"] = {"schedulingPolicy": {"minAvailable": minimum}}
    return job


def elastic(pods, fewest):
    job = pytorch_job(pods)
    job["spec"]["elasticPolicy"] = {"minReplicas": fewest, "maxReplicas": pods}
    return job


def declaring(memory):
    job = pytorch_job()
    job["spec"]["runPolicy"] = {"schedulingPolicy": {"minResources": {"memory": memory}}}
    return job


def with_plugin(arguments):
    job = volcano_job(2)
    job["spec"]["plugins"]["pytorch"] = arguments
    return job


def dependent(names):
    job = volcano_job(2)
    job["spec"]["tasks"][1]["dependsOn"] = {"name": names}
    return job


def with_servers(count, workers):
    server = template(0, requests={"cpu": 7})
    return kubeflow_job("TFJob", {"PS": (count, server), "Worker": (workers, template())})


ZONE, REGION = "topology.kubernetes.io/zone", "topology.kubernetes.io/region"


def on(label, value):
    return pytorch_job(nodeSelector={label: value})


def one_per_node(pods):
    selector = {"matchLabels": {"training.kubeflow.org/job-name": "train"}}
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": selector}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    return pytorch_job(pods, gpus=1, affinity=apart)


def preemptible(pods):
    return merge_patch(
        pytorch_job(pods), {"metadata": {"annotations": {labels.PREEMPTIBLE: "true"}}}
    )


GANG_CASES = [
    ("gang-min-exceeds-replicas", with_minimum(pytorch_job(4), 5), with_minimum(pytorch_job(4), 4)),
    ("gang-leader-exists", with_plugin(["--master=boss"]), with_plugin(["--master=master"])),
    ("gang-workers-exist", with_plugin(["--worker=w"]), with_plugin(["--worker=worker"])),
    ("gang-min-partial", with_minimum(pytorch_job(4), 3), elastic(4, 2)),
    ("gang-pod-launches-node", pytorch_job(nodeName="a"), pytorch_job(nodeName="")),
    (
        "gang-priority-exists",
        pytorch_job(priorityClassName="urgnet"),
        pytorch_job(priorityClassName="urgent"),
    ),
    ("gang-no-depends-on", dependent(["master"]), dependent([])),
    (
        "gang-matches-pool",
        on("kubernetes.io/hostname", "a"),
        on("karpenter.k8s.aws/ec2nodeclass", "h100"),
    ),
    ("gang-matches-pool", on(REGION, "us-east-1"), on(REGION, "us-west-2")),
    ("gang-matches-pool", on(ZONE, "us-west-2b"), on(ZONE, "us-west-2a")),
    ("gang-pod-fits-node", pytorch_job(gpus=9), pytorch_job(gpus=8)),
    # Allocatable is 191.45 CPUs, and DaemonSets are allowed 0.25.
    (
        "gang-pod-fits-node",
        pytorch_job(requests={"cpu": "191201m"}),
        pytorch_job(requests={"cpu": "191200m"}),
    ),
    ("gang-fits-queue", pytorch_job(13), pytorch_job(12)),
    ("gang-fits-queue", elastic(20, 12), elastic(20, 11)),
    ("gang-fits-queue", declaring("32Ti"), declaring("29Ti")),
    ("gang-fits-queue", with_servers(13, 12), with_servers(12, 12)),
    ("gang-fits-queue", preemptible(17), preemptible(16)),
    ("gang-needs-reservation", pytorch_job(8), pytorch_job(7)),
]
MOOT_AT_THE_GATE = [
    ("gang-fits-queue", declaring("24Ti"), declaring("22Ti")),
    ("gang-fits-queue", preemptible(13), pytorch_job(12)),
    ("gang-outgrows-helpers", with_servers(3, 2), with_servers(2, 2)),
    ("gang-strands-nodes", pytorch_job(7, gpus=5), pytorch_job(7, gpus=4)),
    ("gang-preemptible-holds", preemptible(2), pytorch_job(2)),
]


def platform_findings(patch):
    plan = render_platform(spec(patch), {})
    return run_rules(Snapshot.of(plan.objects(), plan.charts()))


def gang_findings(job, patch=WITH_DEADLINE):
    (option,) = view(spec(patch | {"priorities": {"urgent": 1}})).options(job, kind_of(job))
    return option.findings


@pytest.mark.parametrize(
    ("rule", "bad", "good"), PLATFORM_CASES, ids=[c[0] for c in PLATFORM_CASES]
)
def test_platform_rule(rule, bad, good):
    assert [finding.rule for finding in platform_findings(bad)] == [rule]
    assert platform_findings(good) == []


@pytest.mark.parametrize(("rule", "bad", "good"), GANG_CASES, ids=[c[0] for c in GANG_CASES])
def test_gang_rule(rule, bad, good):
    patch = {} if rule == "gang-needs-reservation" else WITH_DEADLINE
    assert [finding.rule for finding in gang_findings(bad, patch)] == [rule]
    assert gang_findings(good, patch) == []


@pytest.mark.parametrize(("rule", "bad", "good"), MOOT_AT_THE_GATE)
def test_gang_rule_that_only_a_platform_without_the_gate_needs(rule, bad, good):
    assert gang_findings(bad, NO_GATE | RESERVED)[0].rule == rule
    assert gang_findings(good, NO_GATE | RESERVED) == []
    assert gang_findings(bad) == []


@pytest.mark.parametrize("job", [pytorch_job(13, gpus=5), one_per_node(13)], ids=["odd", "apart"])
def test_quota_is_in_whole_nodes_and_not_in_gpus(job):
    (error,) = [f for f in gang_findings(job) if f.severity == "error"]
    assert "needs 13 whole nodes of pool h100" in error.fault.problem
    assert "teams.research.quota.h100 to 13" in error.fault.fix


@pytest.mark.parametrize("patch", [NO_GATE, *({"scheduler": name} for name in SCHEDULERS)], ids=str)
def test_efa_needs_a_pool_that_offers_it(patch):
    job = pytorch_job(requests={"vpc.amazonaws.com/efa": 32})
    assert gang_findings(job, patch) == []
    found = gang_findings(job, patch | {"pools": {"h100": {"efa": False}}})
    assert [finding.fault.fix for finding in found] == ["set pools.h100.efa to true"]


def test_a_preemptible_job_that_would_not_borrow_or_come_back_gets_a_warning():
    objects = render_platform(spec(), {}).objects()

    def problems(job):
        found = run_rules(Snapshot.of([*objects, job]), [preemptible_holds, pod_returns])
        return " ".join(one.fault.problem for one in found)

    def marked(job, value):
        return merge_patch(job, {"metadata": {"annotations": {labels.PREEMPTIBLE: value}}})

    job, pod = prepared(pytorch_job(2)), lone_pod()
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "shell"}
    owned = merge_patch(pod, {"metadata": {"ownerReferences": [owner]}})
    assert problems(marked(owned, "true")) == ""
    assert problems(marked(job, "true")) == problems(marked(job, "false")) == problems(pod) == ""
    assert "takes for false" in problems(marked(job, "yes"))
    assert "an eviction ends it" in problems(marked(pod, "true"))
