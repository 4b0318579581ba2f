"""The guard through an outage and a rotation, and as policies."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from pulumi_batchml.agent.webhook import DRAIN_SECONDS
from pulumi_batchml.core.kube.api import ApiError
from pulumi_batchml.core.kube.objects import ADMISSION_V1, annotation, dig, manifest, merge_patch
from pulumi_batchml.core.model import labels
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.plan.guard.probe import is_answering
from pulumi_batchml.sandbox import lifecycle
from pulumi_batchml.sandbox.programs import all_programs
from tests.live.causes import expect_cause
from tests.live.controllers import process_of
from tests.live.platform import QUEUE, Platform
from tests.support.builders import lone_pod, pytorch_job
from tests.support.mutations import apply_policies, serving_policies
from tests.support.waiting import wait_for

pytestmark = pytest.mark.live

UNGATED = {"spec": {"schedulingGates": None}}


def scaled_to_zero(platform, name, when=True):
    stopped = {"spec": {"replicas": 0}}
    where = {"namespace": labels.SYSTEM_NAMESPACE, "when": when}
    return platform.edited("apps/v1", "Deployment", name, lambda _: stopped, **where)


def test_a_gang_that_stalled_in_an_outage_recovers_by_itself(platform, safeguard):
    """With one warm node. Given several, Volcano changes its mind, and so writes again anyway."""
    platform.warm(1)
    with ExitStack() as outages:
        with scaled_to_zero(platform, labels.GUARD):
            wait_for(lambda: not is_answering(platform.api, "volcano"), "the guard to go")
            time.sleep(DRAIN_SECONDS)  # It may yet answer on a connection that is open.
            job = platform.submit(pytorch_job(2))  # It carries the gate itself.
            expect_cause(platform, job, "guard-down")
            ungated = merge_patch(lone_pod(platform.stack().spec), UNGATED)
            with pytest.raises(ApiError, match="lacks the scheduling gate"):
                platform.api.create(ungated, dry_run=True)
            outages.enter_context(scaled_to_zero(platform, labels.RECONCILER, when=not safeguard))
        wait_for(lambda: is_answering(platform.api, "volcano"), "the guard to return")
        assert platform.starts(job, 2, safeguard) == safeguard
        assert platform.launched() == (2 if safeguard else 1)
        if not safeguard:
            platform.remove(job)


def test_the_standby_goes_on_when_the_leading_reconciler_is_killed(platform):
    def leader():
        where = ("coordination.k8s.io/v1", "Lease", labels.RECONCILER, labels.SYSTEM_NAMESPACE)
        return dig(platform.api.get(*where), "spec", "holderIdentity")

    running = platform.submit(pytorch_job(4, "running"))
    assert platform.runs(running, 4)
    waiting = platform.submit(pytorch_job(4, "waiting"))
    wait_for(lambda: platform.is_waiting(waiting), "the second gang's pods")
    pods, killed = platform.uids(running), leader()
    process = process_of(platform, killed)
    os.kill(process, signal.SIGSTOP)  # As on a lost node, it is not started again at once.
    try:
        wait_for(lambda: leader() not in (None, killed), "the standby to lead")
    finally:
        os.kill(process, signal.SIGKILL)
    assert (platform.uids(running), platform.is_waiting(waiting)) == (pods, True)
    platform.remove(running)
    assert platform.runs(waiting, 4)
    assert platform.launched() == 4


def test_a_group_by_which_the_first_release_held_a_queue_strands_no_gang(platform):
    whole = platform.api.get(*QUEUE, "research-h100")["spec"]["capability"]
    hold = manifest(
        QUEUE[0],
        "PodGroup",
        "batchml-hold-earlier",
        namespace="research",
        labels={labels.HOLDS_FOR: "earlier"},
        spec={"queue": "research-h100", "minMember": 1, "minResources": whole},
        status={"phase": "Inqueue"},
    )
    platform.create(hold)
    assert platform.runs(platform.submit(pytorch_job(2)), 2)


def test_the_certificate_is_rotated_with_no_gap(platform):
    def served():
        pods = platform.api.list("v1", "Pod", labels.SYSTEM_NAMESPACE)
        return {annotation(pod, "batchml.io/certificate") for pod in pods} - {None}

    def answers():
        found = []
        while not done.wait(0.05):
            found.append(is_answering(platform.api, "volcano"))
        return found

    before, done = served(), threading.Event()
    with ThreadPoolExecutor() as pool:
        probes = pool.submit(answers)
        try:
            platform.up({"guard": {"certificate": 2}})
        finally:
            done.set()
    assert len(probes.result()) > 20
    assert all(probes.result())
    assert served().isdisjoint(before)
    assert platform.api.get("v1", "Secret", labels.GUARD, labels.SYSTEM_NAMESPACE) is None


def test_policies_start_a_gang_from_warm_nodes_with_no_webhook(tmp_path):
    home, programs = SandboxHome(tmp_path / "home"), serving_policies(all_programs(), tmp_path)
    with lifecycle.started(home, programs):
        platform = Platform(home, programs, "volcano")
        platform.begin({})
        api = platform.api
        api.delete(api.get(ADMISSION_V1, "MutatingWebhookConfiguration", labels.GUARD))
        wait_for(lambda: not is_answering(api, "volcano"), "the webhook to go")
        apply_policies(api)
        platform.warm(2)
        assert platform.runs(platform.submit(pytorch_job(4)), 4)
        assert platform.launched() == 4
        platform.cluster.close()
