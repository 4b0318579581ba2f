"""What check and prepare make of files that were written with no thought of them."""

import pytest
import yaml

from tests.cli.checking import batchml, report, verdicts
from tests.support import clusters as c
from tests.support.paths import STRANGERS_FILES

STACK = ("--stack", "Pulumi.generous.yaml")

# By file: the options, the findings that it must have, and the rules that must stay quiet.
CHECKED = {
    "elastic-cpu-metric": ((), {("warning", "gpu-job-scaled-by-cpu")}, ()),
    "envsubst-placeholder": ((), {("undecided", "gang-matches-pool")}, ["object-valid"]),
    "fix-causes-deadlock": ((), set(), ["gang-min-partial"]),
    "job-inside-argo": ((), {("undecided", "gang-matches-pool")}, ()),
    "kind-not-read": (STACK, {("error", "object-valid")}, ()),
    "kueue-queue-too-small": ((), {("error", "kueue-gang-fits-quota")}, ()),
    "limit-only-warns": ((), {("warning", "gang-pool-limit-fits-gang")}, ()),
    "native-gang-unknown": ((), set(), ["gang-has-group"]),
    "no-gang-is-silent": ((), {("warning", "gang-has-group")}, ()),
    "one-head-flags-every-pool": (
        (),
        {("warning", "gang-pod-unpinned")},
        ["gang-pool-consolidation"],
    ),
    "onfailure-never-fails": ((), set(), ["training-failed-job-holds-gpus"]),
    "stray-queue-gives-errors": ((), {("error", "gang-fits-queue")}, ()),
    "unreadable-hides-verdicts": ((), {("error", "file-readable")}, ()),
    "yunikorn-label-webhook-unknown": ((), {("undecided", "gang-scheduler-name")}, ()),
}
# By file: the pool, the exit status, and what it must say or write.
PREPARED = {
    "companion-left-behind": ("cpu", 0, "Deployment/store: changed metadata.namespace from lab"),
    "duplicate-key": ("cpu", 0, "stands twice, with one value"),
    "elastic-ungangs": ("p5", 1, "needs 40 whole nodes"),
    "foreign-selector": (None, 1, "--drop-placement"),
    "head-pinned-to-gpu-type": ("p5", 0, "node.kubernetes.io/instance-type: p5.48xlarge"),
    "mpi-v2beta1-advice": ("p5", 2, "by kubectl exec and not by ssh: remove sshAuthMountPath"),
    "neuron-called-cpu": (None, 2, "has no share of a pool with Neuron devices"),
    "no-shm-without-efa": ("g5", 0, "mountPath: /dev/shm"),
    "ray-v1alpha1": ("p5", 0, "changed apiVersion from ray.io/v1alpha1 to ray.io/v1"),
    "rolebinding-change-unreported": ("cpu", 0, "subjects[0].namespace from default to ml"),
    "unknown-field-passes": ("p5", 0, "did you mean priorityClassName?"),
    "workers-without-master": ("g5", 0, "were given ranks and the address of the first"),
}


@pytest.fixture(autouse=True)
def beside_them(monkeypatch):
    monkeypatch.chdir(STRANGERS_FILES)


def test_all_files_are_listed():
    names = {file.stem for file in STRANGERS_FILES.glob("[a-z]*.yaml")}
    assert names == CHECKED.keys() | PREPARED.keys()


@pytest.mark.parametrize("name", CHECKED)
def test_check(name):
    options, expected, quiet = CHECKED[name]
    found = {(f["severity"], f["rule"]) for f in report(f"{name}.yaml", *options)[1]["findings"]}
    assert expected <= found
    assert {one for one in found if one[0] == "error" or one[1] in quiet} <= expected


@pytest.mark.parametrize("name", PREPARED)
def test_prepare(name):
    pool, status, text = PREPARED[name]
    result = batchml(
        "prepare", f"{name}.yaml", *STACK, "--team=ml", *([f"--pool={pool}"] * bool(pool))
    )
    assert (result.exit_code, text in result.output) == (status, True), result.output


def test_a_limit_that_only_warns_says_why():
    text = batchml("check", "limit-only-warns.yaml").output
    assert "unless the cluster has other pools for it" in text


def test_an_unread_service_leaves_a_fit_standing():
    assert verdicts("unreadable-hides-verdicts.yaml") == {"PyTorchJob/train": "fits"}


def test_3200_gpus_fit_no_pool_of_a_platform_that_runs_their_kind(tmp_path):
    stack = yaml.safe_load((STRANGERS_FILES / STACK[1]).read_text())
    with_lws = c.edited(stack, "config.batchml:platform.operators", ["lws"])
    (file := tmp_path / "Pulumi.lws.yaml").write_text(yaml.safe_dump(with_lws))
    assert verdicts("kind-not-read.yaml", "--stack", file) == {"LeaderWorkerSet/vllm": "cannot fit"}


def test_a_kind_that_is_not_read_is_undecided(tmp_path):
    text = (STRANGERS_FILES / "kind-not-read.yaml").read_text()
    (file := tmp_path / "other.yaml").write_text(text.replace("leaderworkerset.x-k8s.io", "a.dev"))
    found = [(one["severity"], one["rule"]) for one in report(file, *STACK)[1]["findings"]]
    assert found == [("undecided", "kind-not-read")]
