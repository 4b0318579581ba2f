"""The rules on what a namespace refuses, with the API server as the judge.

`BATCHML_SEEDS=0-299` draws more namespaces.
"""

import os
from collections import Counter

import pytest

from pulumi_batchml.check.rules import limit_ranges, names, namespaces, pod_specs, resource_quotas
from pulumi_batchml.check.rules.registry import run_rules
from pulumi_batchml.check.rules.topics import rules_in
from pulumi_batchml.core.kube.api import ApiError
from pulumi_batchml.core.kube.objects import dig, manifest, name_of
from pulumi_batchml.core.kube.resources import pod_requests
from tests.conformance.drawn_pods import PRIORITIES, Draw
from tests.support.clusters import snapshot_of
from tests.support.waiting import wait_for

FIRST, _, LAST = os.environ.get("BATCHML_SEEDS", "0-29").partition("-")
SEEDS = range(int(FIRST), int(LAST or FIRST) + 1)
PODS_PER_SEED = 10
CLASSES = [manifest("scheduling.k8s.io/v1", "PriorityClass", one, value=0) for one in PRIORITIES]
OURS = rules_in(namespaces, limit_ranges, resource_quotas, names, pod_specs)
PLAIN = {"containers": [{"name": "main", "image": "a"}], "restartPolicy": "Never"}
# The server names only the first barrier, and the rules all of them.
RULE_BY_WORDS = {
    "violates PodSecurity": "pod-security-",
    "must specify": "pod-states-quota-resources",
    "exceeded quota": "gang-fits-resource-quota",
    " per Container": "pod-meets-limit-range",
    " per Pod": "pod-meets-limit-range",
    "must be less than or equal to": "pod-meets-limit-range",
    "must be equal to": "pod-meets-limit-range",
    "Limit must be set": "pod-spec-valid",
    "volumeMounts": "pod-spec-valid",
}


def judged(objects):
    """Each rule's severity, and the snapshot."""
    snapshot = snapshot_of(objects, complete=True)
    assert snapshot.inventory.unreadable == {}
    return {found.rule: found.severity for found in run_rules(snapshot, OURS)}, snapshot


def answer(api, obj, dry_run=True):
    """The stored object, or why it was refused."""
    try:
        return api.create(obj, dry_run=dry_run)
    except ApiError as error:
        if error.status not in (403, 422):
            raise
        return str(error)


def pod(namespace, spec, name="drawn"):
    return manifest("v1", "Pod", name, namespace=namespace, spec=spec)


def gang(namespace, template, pods=1, name="drawn"):
    spec = {"completionMode": "Indexed", "parallelism": pods, "completions": pods}
    return manifest(
        "batch/v1", "Job", name, namespace=namespace, spec=spec | {"template": {"spec": template}}
    )


def settle(api, objects):
    for obj in objects:
        api.create(obj)
    for obj in objects:
        name, home = name_of(obj), dig(obj, "metadata", "namespace")
        if obj["kind"] == "Namespace":
            wait_for(lambda n=name: api.get("v1", "ServiceAccount", "default", n), "its account")
        elif obj["kind"] == "ResourceQuota":
            wait_for(
                lambda n=name, h=home: dig(api.get("v1", "ResourceQuota", n, h), "status", "hard"),
                "the quota's status",
            )


@pytest.fixture(scope="module")
def drawn(bare_api):
    """Each seed's objects, once admission has seen them all."""
    found = {seed: Draw(seed).namespace(f"drawn-{seed}") for seed in SEEDS}
    settle(bare_api, [*CLASSES, *(obj for objects in found.values() for obj in objects)])
    # Admission's caches get changes in order, so this one shows that they have the others.
    last = manifest("v1", "ResourceQuota", "last", namespace="last", spec={"hard": {"pods": 0}})
    settle(bare_api, [home := manifest("v1", "Namespace", "last"), last])
    wait_for(lambda: "exceeded quota" in answer(bare_api, pod("last", PLAIN)), "admission")
    yield found
    for obj in (*CLASSES, home, *(objects[0] for objects in found.values())):
        bare_api.delete(obj)


def test_a_pod_has_an_error_exactly_if_it_is_refused(bare_api, drawn):
    seen = Counter()
    for seed, objects in drawn.items():
        draw, home = Draw(f"pods of {seed}"), name_of(objects[0])
        for spec in [draw.pod() for _ in range(PODS_PER_SEED)]:
            said = answer(bare_api, pod(home, spec))
            found, snapshot = judged([*CLASSES, *objects, gang(home, spec)])
            case = (seed, said, found, objects, spec)
            if isinstance(said, dict):
                assert not found, case
                assert snapshot.gangs[0].roles[0].requests == pod_requests(said["spec"]), case
                seen["admitted"] += 1
                continue
            expected = next(rule for words, rule in RULE_BY_WORDS.items() if words in said)
            assert any(r.startswith(expected) and s == "error" for r, s in found.items()), case
            seen[expected] += 1
    print(seen)
    assert len(SEEDS) < 30 or seen.keys() == {"admitted", *RULE_BY_WORDS.values()}


def test_a_gang_fits_its_quotas_exactly_if_all_its_pods_are_made(bare_api, drawn):
    seen = Counter()
    for seed, objects in drawn.items():
        draw, home = Draw(f"gang of {seed}"), name_of(objects[0])
        specs = (draw.pod() for _ in range(PODS_PER_SEED))
        spec = next((s for s in specs if isinstance(answer(bare_api, pod(home, s)), dict)), None)
        if spec is None or not any(obj["kind"] == "ResourceQuota" for obj in objects):
            continue
        for size in range(1, 6):
            is_made = isinstance(answer(bare_api, pod(home, spec, f"p{size}"), False), dict)
            found, _ = judged([*CLASSES, *objects, gang(home, spec, size)])
            assert found == ({} if is_made else {"gang-fits-resource-quota": "error"}), (seed, size)
            seen[is_made] += 1
            if not is_made:
                break
    print(seen)
    assert len(SEEDS) < 30 or len(seen) == 2


def cron_job(job):
    spec = {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": job["spec"]}}
    return job | {"kind": "CronJob", "spec": spec}


def plain_job(name):
    return gang("default", PLAIN, name=name) | {"spec": {"template": {"spec": PLAIN}}}


@pytest.mark.parametrize(
    "make",
    [
        plain_job,
        lambda name: gang("default", PLAIN, 10, name),
        lambda name: gang("default", PLAIN, 11, name),
        lambda name: cron_job(plain_job(name)),
    ],
    ids=["job", "ten-indexes", "eleven-indexes", "cron-job"],
)
def test_a_name_has_an_error_exactly_if_it_is_refused(bare_api, make):
    for name in ["7b", "llama-3.1", "Llama", "a_b", *("a" * n for n in range(51, 66))]:
        is_refused = isinstance(answer(bare_api, job := make(name)), str)
        assert judged([job])[0] == ({"generated-names-valid": "error"} if is_refused else {}), name
