"""The checker beside the real Kueue. BATCHML_SEEDS=0-599 runs more seeds than these."""

import json
import os
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest

from pulumi_batchml.check.rules.finding import errors_in
from pulumi_batchml.check.rules.registry import run_rules
from pulumi_batchml.core.kube.api import ApiError
from pulumi_batchml.core.kube.objects import dig, label, manifest
from pulumi_batchml.core.kube.resources import parse_resources, total
from pulumi_batchml.integrations.kueue.jobs import jobs
from pulumi_batchml.integrations.kueue.keys import KUEUE_QUEUE
from pulumi_batchml.locations import SandboxHome
from tests.live.drawn_queues import CONFIGS, Drawn
from tests.live.kueue import NAMESPACE, kueue_cluster
from tests.rules.cases import kueue
from tests.support import clusters as c
from tests.support.waiting import becomes_true, wait_for

pytestmark = pytest.mark.live

FIRST, _, LAST = os.environ.get("BATCHML_SEEDS", "0-119").partition("-")
RARE = (325, 423)
"""Their outcomes turn on Kueue's retries, and on its count of a Ray group above its maximum."""
SEEDS = sorted({*range(int(FIRST), int(LAST or FIRST) + 1), *RARE})
API = "kueue.x-k8s.io/v1beta2"
UNQUEUED, REFUSED = "not queued", "refused"
QUIET_SECONDS = 4
"""Kueue retries a job with other flavors after it has reported that the job does not fit."""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with kueue_cluster(SandboxHome(tmp_path_factory.mktemp("kueue"))) as started:
        yield started


def config_map(config):
    data = {"controller_manager_config.yaml": json.dumps(config)}
    return manifest("v1", "ConfigMap", "kueue-manager-config", namespace=NAMESPACE, data=data)


def refusals(findings):
    """The rules whose errors say that Kueue will not admit the job."""
    errors = {one.rule for one in errors_in(findings)}
    return sorted(rule for rule in errors if rule.startswith(("kueue-", "object-", "rule-")))


def predicted(drawn):
    """The rules that refuse the job, and else what it takes of each flavor."""
    snapshot = c.snapshot_of([config_map(drawn.config), *drawn.objects, drawn.job], complete=True)
    if not (queued := jobs(snapshot)):
        return [UNQUEUED], UNQUEUED
    if rules := refusals(run_rules(snapshot)):
        return rules, REFUSED if "kueue-job-supported" in rules else None
    choices = queued[0].assignment.choices.items()
    return [], total(
        {f"{flavor.entry.name} {name}": amount for name, amount in need.amounts.items()}
        for need, flavor in choices
    )


def taken(workload):
    """What it was admitted with, or None."""
    if workload in (UNQUEUED, REFUSED):
        return workload
    if not has_condition(workload, "Admitted", "True"):
        return None
    return total(
        {
            f"{flavor} {name}": parse_resources(pods["resourceUsage"]).get(name, 0)
            for name, flavor in (pods.get("flavors") or {}).items()
        }
        for pods in workload["status"]["admission"]["podSetAssignments"]
    )


def has_condition(obj, kind, status=None):
    conditions = dig(obj, "status", "conditions") or ()
    return any(one["type"] == kind and status in (None, one["status"]) for one in conditions)


def created(api, obj):
    """None if it is refused."""
    try:
        return api.create(obj)
    except ApiError as error:
        if error.status not in (403, 422):
            raise
        print(obj["metadata"], error)
        return None


def submit(api, draws):
    """The Workload of each job, by seed, once Kueue has nothing more to say."""
    for drawn in draws:
        for one in drawn.objects:
            created(api, one)
    # Kueue may never report on a queue below a cycle of cohorts, or on its jobs.
    reported = {drawn.name for drawn in draws if not drawn.has_cycle}

    def unloaded():
        queues = {one["metadata"]["name"]: one for one in api.list(API, "ClusterQueue")}
        return [
            name for name in reported & queues.keys() if not has_condition(queues[name], "Active")
        ]

    assert becomes_true(lambda: not unloaded(), 90, every=1), unloaded()
    made = {drawn.name: job for drawn in draws if (job := created(api, drawn.job))}
    names = {name for name, job in made.items() if label(job, KUEUE_QUEUE)}

    def workloads():
        listed = {one["metadata"]["namespace"]: one for one in api.list(API, "Workload")}
        return {name: listed.get(name) for name in names}

    def unjudged():
        listed = workloads()
        return [
            name for name in names & reported if not has_condition(listed[name], "QuotaReserved")
        ]

    assert becomes_true(lambda: not unjudged(), 90, every=1), unjudged()
    before = None
    while (now := {name: taken(one) for name, one in workloads().items()}) != before:
        before = now
        time.sleep(QUIET_SECONDS)
    others = {drawn.name: UNQUEUED if drawn.name in made else REFUSED for drawn in draws}
    return others | workloads()


@pytest.mark.parametrize("config", CONFIGS, ids=["with-exemptions", "ignoring-undeclared"])
def test_the_checker_admits_what_kueue_admits_on_the_same_flavors(cluster, config):
    draws = [drawn for drawn in map(Drawn, SEEDS) if drawn.config is config]
    with cluster.kueue(config):
        workloads = submit(cluster.api, draws)
    tally, wrong = Counter(), []
    for drawn in draws:
        (rules, usage), workload = predicted(drawn), workloads[drawn.name]
        tally[rules[0] if rules else "admitted"] += 1
        if usage != taken(workload):
            conditions = dig(workload, "status", "conditions") or ()
            real = taken(workload) or [one["message"] for one in conditions]
            wrong.append(f"{drawn.name} {drawn.job['kind']}: {rules or usage}, but Kueue: {real}")
    print(dict(tally))
    assert not wrong, "\n".join(wrong)
    if len(draws) >= 30:
        assert min(tally["admitted"], tally["kueue-gang-fits-quota"]) >= len(draws) // 8


def test_check_reads_the_queues_and_the_config_from_a_cluster(cluster):
    job = c.edited(kueue.job(restartPolicy="Never"), "spec.completions", 4)
    objects = [c.obj("v1", "Namespace", "ml"), config_map(CONFIGS[1]), *kueue.queues(gpus=2), job]
    with cluster.kueue(CONFIGS[1]):
        for one in objects:
            cluster.api.create(one)
        wait_for(lambda: cluster.api.list(API, "Workload", "ml"), "the job's Workload")
        done = subprocess.run(
            [Path(sys.executable).with_name("batchml"), "check", "--cluster", "--format=json"],
            env=os.environ | {"KUBECONFIG": str(cluster.home.kubeconfig)},
            capture_output=True,
            check=False,
        )
    findings = [one for one in json.loads(done.stdout)["findings"] if one["namespace"] == "ml"]
    decided = [(one["rule"], one["object"]) for one in findings if one["severity"] != "undecided"]
    assert decided == [("kueue-gang-fits-quota", "Job/train")]
    assert not [one for one in findings if one["object"].startswith("Workload/")]
