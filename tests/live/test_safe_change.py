"""Changing and destroying a platform under running and waiting jobs."""

import shlex
import signal
import subprocess

import pytest

from pulumi_batchml.core.kube.objects import (
    ADMISSION_V1,
    annotation,
    label,
    manifest,
    merge_patch,
    name_of,
)
from pulumi_batchml.core.model import labels
from pulumi_batchml.errors import BatchmlError
from pulumi_batchml.plan.guard.lock import UNLOCK
from pulumi_batchml.plan.render.lock import lock_part
from tests.live.platform import CONFIG, NODE_POOL, QUEUE, on_both
from tests.live.test_guard_operation import scaled_to_zero
from tests.support.builders import GPU, pytorch_job, volcano_job
from tests.support.stacks import FSX
from tests.support.waiting import wait_for
from tools.sample_locks import refusal

pytestmark = pytest.mark.live

NO_ROBOTICS = {"teams": {"robotics": None}}
RENAMED_POOL = {
    "pools": {"h100": None, "hopper": CONFIG["pools"]["h100"]},
    "teams": {name: {"quota": {"h100": None, "hopper": 4}} for name in ("research", "vision")},
}


def everything(platform):
    kinds = [NODE_POOL, ("v1", "Namespace"), ("apps/v1", "Deployment"), ("v1", "Node")]
    kinds += [QUEUE, ("rbac.authorization.k8s.io/v1", "RoleBinding")]
    kinds += [(ADMISSION_V1, "ValidatingAdmissionPolicyBinding")]
    found = (obj["metadata"] for kind in kinds for obj in platform.api.list(*kind))
    return {one["uid"] for one in found if "deletionTimestamp" not in one}


def previewed(platform, patch):
    platform.engine.load(platform.stack(patch))
    return platform.engine.run(["preview"])


def unlock(platform):
    subprocess.run(shlex.split(UNLOCK), env=platform.engine.environment(), check=True)


def exists(platform, obj):
    metadata = obj["metadata"]
    now = platform.api.get(obj["apiVersion"], obj["kind"], name_of(obj), metadata.get("namespace"))
    return (
        now
        and now["metadata"]["uid"] == metadata["uid"]
        and "deletionTimestamp" not in now["metadata"]
    )


def test_nothing_that_a_running_gang_uses_is_removed(platform):
    jobs = [
        platform.submit(pytorch_job(2, "llama")),
        platform.submit(volcano_job(2, "vit"), "vision"),
    ]
    assert all(platform.runs(job, 2) for job in jobs)
    pods, before = [platform.uids(job) for job in jobs], everything(platform)
    lock = ("v1", "ConfigMap", labels.LOCK, labels.SYSTEM_NAMESPACE)
    wait_for(lambda: "vit" in str(annotation(platform.api.get(*lock), labels.USERS)), "the list")

    llama, vit = "PyTorchJob research/llama", "Job vision/vit"
    without_vision = {"teams": {"vision": None}, "pools": {"cpu": {"sharedBy": ["research"]}}}
    for patch, part, named in [
        (without_vision, "team vision", [vit]),
        ({"operators": []}, "operator training", [llama]),
        (
            {"scheduler": {"name": "volcano", "mode": "existing"}},
            "the installed scheduler",
            [llama, vit],
        ),
    ]:
        refused = previewed(platform, patch)
        assert refused.exit_code
        assert f"would take {part}" in refused.output
        assert [job for job in (llama, vit) if job in refused.output] == named
    assert previewed(platform, NO_ROBOTICS).exit_code == 0  # It runs nothing.
    assert previewed(platform, RENAMED_POOL | {"lock": False}).exit_code == 0

    refused = platform.engine.run(["destroy", "--yes", "--skip-preview"])
    assert refused.exit_code
    assert all(words in refused.output for words in ("the platform", llama, vit, UNLOCK))
    with pytest.raises(BatchmlError, match="would take pool h100 from unfinished jobs"):
        platform.up(RENAMED_POOL)  # With no preview to stop it.
    assert everything(platform) >= before
    assert [platform.uids(job) for job in jobs] == pods


def refusal_of(platform, patch=None):
    """As a preview asks, which takes far longer."""
    lock = list(lock_part(platform.stack(patch).spec).items())[-1]
    return refusal(platform.api, lock, deletes=patch is None)


def test_a_job_at_the_gate_holds_the_lock_with_the_reconciler_down(platform):
    with scaled_to_zero(platform, labels.RECONCILER):
        job = platform.submit(pytorch_job(2, "llama"))
        wait_for(lambda: platform.is_waiting(job), "the job to be at the gate")
        named = "would take pool h100 from unfinished jobs: PyTorchJob research/llama"
        wait_for(lambda: named in refusal_of(platform, RENAMED_POOL), "the lock to see it")
    assert platform.runs(job, 2)


def test_nothing_that_a_queued_job_needs_is_removed(platform):
    """With the reconciler down, a job that Volcano's own queue has no room for has no pods."""
    closed = {"spec": {"capability": {GPU: 0}, "deserved": None, "guarantee": None}}
    with (
        scaled_to_zero(platform, labels.RECONCILER),
        platform.edited(*QUEUE, "research-h100", lambda _: closed),
    ):
        for plain, name in (
            (volcano_job(2, "vit"), "Job research/vit"),
            (pytorch_job(2, "llama"), "PyTorchJob research/llama"),
        ):
            job = platform.submit(plain)
            wait_for(lambda job=job: platform.cluster.owned_by(job), "the job to be queued")
            wait_for(lambda name=name: name in refusal_of(platform), "the lock to see it")
            assert platform.cluster.pods(job) == []
            if job["kind"] == "Job":
                platform.remove(job)

        before = everything(platform)
        refused = previewed(platform, RENAMED_POOL)
        assert refused.exit_code
        assert f"would take pool h100 from unfinished jobs: {name}" in refused.output
        assert "would take operator training" in refusal_of(platform, {"operators": []})
        refused = platform.engine.run(["destroy", "--yes", "--skip-preview"])
        assert refused.exit_code
        assert name in refused.output
        assert everything(platform) >= before

        with platform.without_policy("queued-lock-research"):
            assert refusal_of(platform, RENAMED_POOL) == ""
    assert platform.runs(job, 2)


@on_both
def test_a_suspended_job_holds_the_lock_and_a_finished_one_does_not(platform):
    suspended = {"spec": {"runPolicy": {"suspend": True}}}
    job = platform.create(merge_patch(platform.prepare(pytorch_job(1, "llama")), suspended))
    named = "would take pool h100 from unfinished jobs: PyTorchJob research/llama"
    wait_for(lambda: named in refusal_of(platform, RENAMED_POOL), "the lock to see it")
    assert platform.cluster.owned_by(job) == []
    assert refusal_of(platform, NO_ROBOTICS) == ""
    with platform.without_policy("suspended-lock"):
        assert refusal_of(platform, RENAMED_POOL) == ""

    platform.api.patch(job, {"spec": {"runPolicy": {"suspend": False}}})
    assert platform.runs(job, 1)
    platform.cluster.finish(job)
    wait_for(lambda: refusal_of(platform) == "", "the lock to let go")
    assert exists(platform, job)


@on_both
def test_lowering_a_quota_and_a_limit_evicts_nothing(platform):
    job = platform.submit(pytorch_job(4))
    assert platform.runs(job, 4)
    pods, one = platform.uids(job), {"quota": {"h100": 1}}
    pool = {"maxNodes": 2, "idleTimeout": "1s"}
    platform.warm(1, "vision")
    platform.up({"pools": {"h100": pool}, "teams": {"research": one, "vision": one}})
    # The idle node's end shows that Karpenter has acted on the new pool.
    wait_for(lambda: len(platform.cluster.nodes("h100")) == 4, "the idle node to go")
    later = platform.submit(pytorch_job(1, "later"))
    wait_for(lambda: platform.is_waiting(later), "the next job to wait")
    assert platform.uids(job) == pods


def test_a_removed_team_keeps_its_namespace_unless_it_says_otherwise(platform):
    guest = {"keepNamespace": False, "volumes": {"scratch": FSX}}
    platform.up({"teams": {"robotics": {"volumes": {"scratch": FSX}}, "guest": guest}})
    claim = platform.api.get("v1", "PersistentVolumeClaim", "scratch", "robotics")
    volume = platform.api.get("v1", "PersistentVolume", claim["spec"]["volumeName"])
    platform.up(NO_ROBOTICS)
    assert exists(platform, claim)
    assert exists(platform, volume)
    assert platform.api.get("v1", "Namespace", "guest") is None
    assert platform.api.get(*QUEUE, "robotics-a100") is None
    assert "robotics" not in platform.batchml("capacity").stdout

    # It takes its own back, and nobody else's.
    platform.api.create(manifest("v1", "Namespace", "payments"))
    refused = previewed(platform, {"teams": {"payments": {}}})
    assert refused.exit_code
    assert "the cluster already has Namespace/payments\n" in refused.output
    platform.up()
    assert platform.runs(platform.submit(pytorch_job(1), "robotics"), 1)


@on_both
def test_forced_destroy_leaves_jobs_and_no_node_and_an_interrupted_up_converges(
    platform, neighbour
):
    jobs = [platform.submit(pytorch_job(2, "llama"))]
    if platform.is_volcano:
        jobs.append(platform.submit(volcano_job(2, "vit"), "vision"))
    assert all(platform.runs(job, 2) for job in jobs)
    unlock(platform)
    platform.deployed = None
    result = platform.engine.run(["destroy", "--yes", "--skip-preview"])
    assert result.exit_code == 0, result.output

    for kind in (("v1", "Node"), ("karpenter.sh/v1", "NodeClaim")):
        assert not [obj for obj in platform.api.list(*kind) if label(obj, labels.POOL)]
    assert len(neighbour.pods()) == len(neighbour.nodes()) == 1
    assert all(exists(platform, job) for job in jobs)

    assert "cancel" in interrupted_up(platform, at="helm.sh/v3:Release")
    assert platform.api.get(*NODE_POOL, "h100") is None
    platform.up()
    assert platform.engine.run(["preview", "--expect-no-changes"]).exit_code == 0
    assert all(exists(platform, job) for job in jobs)
    assert platform.runs(platform.submit(pytorch_job(2, "afterwards"), "robotics"), 2)


def interrupted_up(platform, at):
    """As by Ctrl-C, while that type is being made."""
    command = ["pulumi", "up", "--yes", "--skip-preview", "--non-interactive", "--color=never"]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    where = {"cwd": platform.engine.project, "env": platform.engine.environment()}
    with subprocess.Popen(command, **output, **where) as process:
        assert any(at in line for line in process.stdout)
        process.send_signal(signal.SIGINT)
        rest = process.stdout.read()
    assert process.returncode
    return rest
