"""Failures that people reported, and the jobs that upstream projects publish."""

import json
import shutil

import pytest
import yaml

from pulumi_batchml.check.inputs import read_inputs
from pulumi_batchml.check.report import check
from pulumi_batchml.check.rules.finding import errors_in
from pulumi_batchml.check.rules.registry import BY_ID
from tests.support import upstream
from tests.support.paths import REPORTED_FAILURES

EXPECTED = {
    "ami-latest-drift": {"ami-pinned", "gang-pool-grace-period"},
    "auto-mode-family-name": {"gang-matches-pool"},
    "bottlerocket-disk-on-os-volume": {"node-class-scratch-disk"},
    "consolidation-evicts-job": {"gang-pool-consolidation"},
    "device-plugin-not-tolerating": {"device-plugin-reaches-pool"},
    "efa-across-zones": {"gang-pool-single-zone"},
    "efa-not-requested": {"gang-efa-requested"},
    "elastic-policy-omits-master": {"elastic-policy-counts-pods"},
    "enqueue-blocks-scale-up": {"scheduler-config-valid"},
    "executors-beyond-queue-cap": {"gang-grows-past-queue"},
    "gang-larger-than-yunikorn-queue": {"gang-fits-queue"},
    "host-network-without-cluster-dns": {"host-network-dns"},
    "istio-sidecar-in-gang": {"mesh-sidecar-in-job"},
    "jobset-parallelism-without-completions": {"job-spec-valid"},
    "karmada-fallback-ignores-capacity": {"karmada-fallback-ignores-room"},
    "karmada-job-not-held-to-one-cluster": {"karmada-gang-single-cluster"},
    "karmada-policy-in-other-namespace": {"karmada-policy-selects-nothing"},
    "kuberay-legacy-flag-means-volcano": {"operator-gang-scheduler"},
    "kueue-flavor-taint-not-tolerated": {"kueue-flavor-allows-pod"},
    "kueue-no-namespace-selector": {"kueue-namespace-allowed"},
    "kueue-resource-not-covered": {"kueue-resource-uncovered"},
    "limit-range-default-below-request": {"pod-meets-limit-range"},
    "lws-name-too-long": {"generated-names-valid"},
    "lws-without-gang": {"gang-has-group"},
    "max-pods-taken-by-daemonsets": {"gang-pod-fits-node"},
    "memory-request-above-allocatable": {"gang-pod-fits-node"},
    "missing-toleration": {"gang-matches-pool"},
    "more-gpus-than-any-instance": {"gang-pod-fits-node"},
    "mpi-fsgroup-opens-ssh-key": {"mpi-ssh-key-usable"},
    "mpi-launcher-waits-for-workers": {"gang-no-depends-on"},
    "neuron-resource-name": {"gang-pod-fits-node"},
    "no-shared-memory": {"gang-shared-memory"},
    "node-expires-before-job-ends": {"job-outlasts-node"},
    "one-node-volume-shared-by-gang": {"volume-shared-by-nodes"},
    "pool-limit-below-gang": {"gang-pool-limit-fits-gang"},
    "queue-missing": {"gang-queue-exists"},
    "quota-requires-launcher-resources": {"pod-states-quota-resources"},
    "ray-autoscaler-yunikorn-gang": {"yk-min-resource-covers-pod"},
    "ray-head-memory-too-small": {"ray-head-has-memory"},
    "ray-worker-version-differs": {"ray-versions-agree"},
    "rayjob-never-shuts-down": {"rayjob-keeps-cluster"},
    "resource-quota-below-gang": {"gang-fits-resource-quota"},
    "restricted-namespace-refuses-pods": {"pod-security-restricted"},
    "retired-do-not-evict": {"gang-pod-do-not-disrupt"},
    "scheduler-name-typo": {"gang-scheduler-name"},
    "scratch-disk-not-counted": {"gang-pod-fits-node"},
    "spark-core-limit-below-cores": {"object-valid"},
    "spark-driver-cannot-manage-pods": {"spark-driver-manages-pods"},
    "spark-driver-on-spot": {"gang-pool-no-spot"},
    "spark-namespace-not-watched": {"operator-watches-namespace"},
    "spark-podgroup-undercounts-memory": {"gang-reserves-its-size"},
    "task-group-smaller-than-pod": {"yk-min-resource-covers-pod"},
    "tfjob-parameter-servers-outlive-job": {"training-failed-job-holds-gpus"},
    "training-operator-no-gang-flag": {"operator-gang-scheduler"},
    "trainjob-command-replaces-sshd": {"mpi-workers-run-sshd"},
    "trainjob-gpu-request-without-limit": {"pod-spec-valid"},
    "volcano-child-queue-above-parent": {"queue-within-parent"},
    "volcano-depends-on-inside-gang": {"gang-no-depends-on"},
    "yunikorn-no-submit-acl": {"gang-queue-exists"},
}

LEAVES_PODS = {"training-failed-job-holds-gpus"}
UPSTREAM_WARNINGS = {
    "lws-multi-template.yaml": {"gang-has-group"},
    "xgboostjob.yaml": LEAVES_PODS,
    "pytorch_job_mnist_nccl.yaml": {"gang-shared-memory"},
    "ray-cluster.yunikorn-scheduler.yaml": {"yk-gang-hard"},
    "ray-job.yunikorn-scheduler.yaml": {"yk-gang-hard", "rayjob-keeps-cluster"},
    "spark-pi-volcano.yaml": {"gang-reserves-its-size"},
    "multi_worker_tfjob.yaml": LEAVES_PODS,
    "tf_job_mnist.yaml": LEAVES_PODS,
}


def decided(path):
    return [f for f in check(read_inputs([str(path)])).findings if f.severity != "undecided"]


def test_all_cases_are_listed():
    assert {one.name for one in REPORTED_FAILURES.iterdir() if one.is_dir()} == EXPECTED.keys()
    assert set().union(*EXPECTED.values()) <= BY_ID.keys()


@pytest.mark.parametrize("name", EXPECTED)
def test_reported_failure_is_found_and_its_fix_accepted(name):
    bad, good = (
        decided(REPORTED_FAILURES / name / f"{variant}.yaml") for variant in ("bad", "good")
    )
    assert [finding for finding in good if finding.severity == "error"] == []
    new = [finding for finding in bad if finding.rule not in {other.rule for other in good}]
    assert sorted(finding.rule for finding in new) == sorted(EXPECTED[name])
    blamed = yaml.safe_load((REPORTED_FAILURES / name / "case.yaml").read_text())["object"]
    assert {finding.fault.object for finding in new} <= set(blamed)


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("auto-mode-family-name", "p6-b200"),
        ("max-pods-taken-by-daemonsets", "maxPods"),
        ("neuron-resource-name", "aws.amazon.com/neuron"),
    ],
)
def test_the_advice_names_the_cause(name, advice):
    (error,) = errors_in(decided(REPORTED_FAILURES / name / "bad.yaml"))
    assert advice in error.fault.fix


def as_dump(objects):
    """As kubectl get -o yaml prints them."""
    served = {"uid": "1", "creationTimestamp": "2026-01-02T03:04:05Z", "resourceVersion": "7"}
    items = [
        one | {"metadata": one["metadata"] | served, "status": {"conditions": []}}
        for one in objects
    ]
    return {"apiVersion": "v1", "kind": "List", "items": items}


def with_numbers(value):
    if isinstance(value, dict):
        return {
            key: int(item)
            if key in ("cpu", "nvidia.com/gpu") and str(item).isdigit()
            else with_numbers(item)
            for key, item in value.items()
        }
    return [with_numbers(item) for item in value] if isinstance(value, list) else value


def with_anchors(objects):
    """Equal values become one, which PyYAML writes with aliases; then a merge key for each kind."""
    seen = {}

    def shared(value):
        if isinstance(value, dict):
            value = {key: shared(item) for key, item in value.items()}
        elif isinstance(value, list):
            value = [shared(item) for item in value]
        return seen.setdefault(json.dumps(value), value)

    text = yaml.safe_dump_all([shared(one) for one in objects], sort_keys=False)
    return text.replace("\nkind: NodePool\n", "\n<<: {kind: NodePool}\n")


def older(objects):
    for pool in (one["spec"] for one in objects if one and one["kind"] == "NodePool"):
        if age := pool["template"]["spec"].pop("expireAfter", None):
            pool.setdefault("disruption", {})["expireAfter"] = age
    text = yaml.safe_dump_all(objects)
    renamed = {
        "ray.io/v1\n": "ray.io/v1alpha1\n",
        "sparkoperator.k8s.io/v1beta2": "sparkoperator.k8s.io/v1beta1",
        "karpenter.k8s.aws/v1": "karpenter.k8s.aws/v1beta1",
        "karpenter.sh/v1": "karpenter.sh/v1beta1",
        "WhenEmptyOrUnderutilized": "WhenUnderutilized",
    }
    for new, old in renamed.items():
        text = text.replace(new, old)
    return text


FORMS = {
    "kubectl list": lambda _, objects: yaml.safe_dump(as_dump(objects)).encode(),
    "json": lambda _, objects: json.dumps(as_dump(objects), indent="\t").encode(),
    "json stream": lambda _, objects: "\n".join(json.dumps(o, indent=4) for o in objects).encode(),
    "flow style": lambda _, objects: yaml.safe_dump_all(objects, default_flow_style=True).encode(),
    "helm": lambda text, _: f"---\n{text}".replace(
        "---\n", "---\n\n---\n# Source: a: b\n"
    ).encode(),
    "windows": lambda text, _: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": lambda text, _: text.replace("\n", "\r\n").encode("utf-16"),
    "numbers": lambda _, objects: yaml.safe_dump_all(with_numbers(objects)).encode(),
    "anchors": lambda _, objects: with_anchors(objects).encode(),
    "older": lambda _, objects: older(objects).encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_saved_forms_give_the_same_findings(tmp_path, form):
    def found(path):
        return sorted(
            (f.rule, f.severity, f.fault.object) for f in check(read_inputs([str(path)])).findings
        )

    for name in EXPECTED:
        text = (clean := REPORTED_FAILURES / name / "bad.yaml").read_text()
        saved = tmp_path / f"{name}.yaml"
        saved.write_bytes(FORMS[form](text, list(yaml.load_all(text, yaml.CSafeLoader))))
        assert found(saved) == found(clean), name


def test_upstream_examples_have_only_true_warnings(tmp_path):
    found = {file.name: decided(shutil.copy(file, tmp_path)) for file in upstream.example_files()}
    assert {finding.severity for findings in found.values() for finding in findings} == {"warning"}
    rules = {
        name: {finding.rule for finding in findings} for name, findings in found.items() if findings
    }
    assert rules == UPSTREAM_WARNINGS
    assert len(check(read_inputs([str(tmp_path)])).verdicts) == len(found) - 1  # One holds queues.
