"""The lock as the real API server judges it, with no guard and no reconciler running."""

import json
from contextlib import contextmanager, suppress

import pytest
import ryaml

from pulumi_batchml.agent.reconciler.jobs import JobReader
from pulumi_batchml.agent.reconciler.lock import Lock
from pulumi_batchml.agent.reconciler.view import UNFINISHED, View, read_pod
from pulumi_batchml.agent.scheduler_parts import agent_of
from pulumi_batchml.core.kube.api import ApiError, KubeApi
from pulumi_batchml.core.kube.objects import annotation, dig, manifest, merge_patch, name_of
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.lock import ROOM_FOR_PARTS, as_entries
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.plan.guard.lock import UNLOCK
from pulumi_batchml.plan.guard.lock_jobs import watched_kinds
from pulumi_batchml.sandbox import lifecycle
from pulumi_batchml.sandbox.programs import control_plane_programs
from tests.compatibility.states import STATES
from tests.conformance.cluster import is_served
from tests.support import upstream
from tests.support.builders import config, template, volcano_job
from tests.support.waiting import wait_for
from tools.sample_locks import apply, lock_objects, many_teams, refusal, without_pool

CONFIG = config(
    {
        "pools": {"a100": {"instanceTypes": ["p4d.24xlarge"], "maxNodes": 4}},
        "teams": {"research": {"namespaces": ["legacy"], "quota": {"a100": 2}}},
    }
)
NO_H100 = without_pool(CONFIG, "h100")
NO_QUOTA = {"teams": {"research": {"quota": {"h100": None}}}}
NO_RESEARCH = {"teams": {"research": None}, "pools": {"cpu": {"sharedBy": ["vision"]}}}
NO_LEGACY = {"teams": {"research": {"namespaces": None}}}
DESTROY = None

# What a PyTorchJob of research's on h100 would miss.
LOSSES = [
    (DESTROY, "the platform"),
    (NO_H100, "pool h100"),
    (NO_QUOTA, "queue research-h100"),
    (NO_RESEARCH, "team research"),
    ({"operators": []}, "operator training"),
    ({"operators": [{"name": "training", "mode": "existing"}]}, "the installed operator training"),
    ({"scheduler": "yunikorn"}, "scheduler volcano"),
    ({"scheduler": {"name": "volcano", "mode": "existing"}}, "the installed scheduler volcano"),
    ({"devicePlugins": {"mode": "existing"}}, "the installed device plugins"),
    (NO_H100 | {"lock": False}, None),
    (NO_LEGACY, None),
    (without_pool(CONFIG, "a100"), None),
    ({"pools": {"cpu": {"sharedBy": ["vision"]}}}, None),
    ({"teams": {"vision": {"quota": {"h100": None}}, "research-2": {}}}, None),
    ({"operators": ["ray", "training"]}, None),
]
LONG_NAME = "a-team-with-a-rather-long-name"


class Cluster:
    def __init__(self, api, crds):
        self.api, self.crds, self.config, self._made = api, crds, CONFIG, []

    def store(self, lock):
        """Whatever runs."""
        if stored := self.api.get("v1", "ConfigMap", labels.LOCK, labels.SYSTEM_NAMESPACE):
            self.api.patch(stored, {"metadata": {"annotations": {labels.LOCKED: "false"}}})
            self.api.delete(stored)
        apply(self.api, lock)

    def create(self, obj, status=None):
        self._made.append(made := self.api.create(obj))
        if status:
            has_subresource = obj["kind"] != "PodGroup"
            self.api.patch(made, {"status": status}, "status" * has_subresource)
        return made

    def clear(self):
        while self._made:
            self.api.delete(self._made.pop())

    def told(self, patch):
        return refusal(self.api, lock_objects(self.config, patch)[-1], deletes=patch is DESTROY)

    def takes(self, patch):
        """The part and the jobs that the refusal names."""
        if not (message := self.told(patch)):
            return None
        named, _, fix = message.removeprefix("This would take ").partition(". Nothing was deleted")
        assert UNLOCK in fix, message
        return tuple(named.split(" from unfinished jobs: "))

    def comes_to(self, expected, patch=DESTROY):
        """Admission sees objects and policies through watches."""
        wait_for(lambda: self.takes(patch) == expected, f"the lock to answer {expected}", 60)

    def reconcile(self):
        pods = self.api.list("v1", "Pod", fields=UNFINISHED)
        pods = list(filter(None, (read_pod(pod, agent_of("volcano")) for pod in pods)))
        client, jobs = _Client(self.api), []
        for kind in watched_kinds("volcano"):
            listed = client.get(f"/apis/{kind.api_version}/{kind.plural}") or {"items": []}
            jobs += map(JobReader(kind), listed["items"])
        Lock().serve(client, View({}, [], {}, pods, jobs))

    @contextmanager
    def with_policies(self, objects):
        for obj in objects:
            apply(self.api, obj)
        try:
            yield
        finally:
            for obj in lock_objects(CONFIG)[:-1]:
                apply(self.api, obj)


class _Client:
    """The reconciler's, with the test's login."""

    def __init__(self, api):
        self._api = api

    def get(self, path):
        with suppress(ApiError):
            return self._api.request("GET", path)

    def patch(self, path, patch, why):
        self._api.request("PATCH", path, patch, "application/merge-patch+json")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home = SandboxHome(tmp_path_factory.mktemp("lock"))
    with lifecycle.started(home, control_plane_programs()):
        api = KubeApi(home.kubeconfig)
        files = (upstream.crd_file("volcano", plural) for plural in ("podgroups", "jobs"))
        crds = [api.create(ryaml.loads(file.read_text())) for file in files]
        wait_for(lambda: all(is_served(api, crd) for crd in crds), "the CRDs")
        for name in (labels.SYSTEM_NAMESPACE, "research", "vision", "legacy", f"{LONG_NAME}-299"):
            api.create(manifest("v1", "Namespace", name, labels={labels.TEAM: "any"}))
            with suppress(ApiError):  # Kubernetes may have made it first.
                api.create(manifest("v1", "ServiceAccount", "default", namespace=name))
        for obj in lock_objects(CONFIG):
            apply(api, obj)
        yield api, crds


@pytest.fixture
def cluster(server):
    cluster = Cluster(*server)
    cluster.store(lock_objects(CONFIG)[-1])
    cluster.comes_to(None)
    yield cluster
    cluster.clear()


def owned(obj, kind, name):
    """By a kind that is not served here, so that no garbage collector looks for the owner."""
    owner = {"apiVersion": "absent.example/v1", "kind": kind, "name": name, "uid": "1"}
    return merge_patch(obj, {"metadata": {"ownerReferences": [owner]}})


def pod(namespace="research", pool="h100", job="llama", name="rank"):
    spec = template(schedulerName="volcano", nodeSelector=pool and {labels.POOL: pool})["spec"]
    marks = {"training.kubeflow.org/job-name": "job"}
    made = manifest("v1", "Pod", name, namespace=namespace, labels=marks, spec=spec)
    return owned(made, "PyTorchJob", job)


def group(namespace="research", queue="research-h100", kind="PyTorchJob", name="llama"):
    api_version, spec = "scheduling.volcano.sh/v1beta1", {"queue": queue}
    made = manifest(api_version, "PodGroup", name, namespace=namespace, spec=spec)
    return owned(made, kind, name)


def job(namespace="research", pool="h100", name="vit"):
    made = volcano_job(1, name, nodeSelector=pool and {labels.POOL: pool})
    return merge_patch(made, {"metadata": {"namespace": namespace}})


def in_phase(phase):
    return {"state": {"phase": phase}}


@pytest.mark.parametrize("holder", [pod(), group()], ids=["running", "queued"])
def test_a_job_holds_what_it_uses_and_no_more(cluster, holder):
    cluster.create(holder)
    cluster.comes_to(("the platform", "PyTorchJob research/llama"))
    for patch, part in LOSSES:
        assert cluster.takes(patch) == (part and (part, "PyTorchJob research/llama")), patch


@pytest.mark.parametrize("holder", [pod(), group()], ids=["running", "queued"])
def test_a_job_holds_the_zones_of_its_pool(cluster, holder):
    def zones(letters, pool="h100"):
        listed = [f"us-west-2{letter}" for letter in letters]
        return {"pools": {pool: {"zone": None, "zones": listed}}}

    cluster.create(holder)
    cluster.comes_to(("the platform", "PyTorchJob research/llama"))
    assert cluster.takes(zones("ba")) is None
    cluster.config = merge_patch(merge_patch(CONFIG, zones("abc")), zones("ab", "a100"))
    cluster.store(lock_objects(cluster.config)[-1])
    for letters in ("ab", "c"):
        cluster.comes_to(("a zone of pool h100", "PyTorchJob research/llama"), zones(letters))
    for harmless in (zones("cbad"), zones("a", "a100")):
        assert cluster.takes(harmless) is None


def test_a_suspended_job_holds_it_until_it_ends(cluster):
    suspended = cluster.create(job(), in_phase("Aborted"))
    assert cluster.takes(DESTROY) is None
    cluster.reconcile()
    cluster.comes_to(("the platform", "Job research/vit"))
    for patch, part in LOSSES:
        is_held = part and "operator" not in part
        assert cluster.takes(patch) == ((part, "Job research/vit") if is_held else None), patch
    cluster.api.patch(suspended, {"status": in_phase("Terminated")}, "status")
    cluster.reconcile()
    assert cluster.takes(DESTROY) is None


def test_a_listed_job_answers_only_for_pods_that_hold_no_more_than_it(cluster):
    cluster.create(pod())
    lock, llama = lock_objects(CONFIG)[-1], "PyTorchJob research/llama"
    cluster.comes_to(("the platform", llama))

    def with_listed(row, patch):
        notes = {labels.SUSPENDED: as_entries({"research": row})}
        cluster.api.patch(lock, {"metadata": {"annotations": notes}})
        return cluster.takes(patch)

    for patch, part in LOSSES:
        expected = part and (part, "TFJob research/other")
        assert with_listed("TFJob|other|h100", patch) == expected, patch
    assert with_listed("Job|other|h100", {"operators": []}) == ("operator training", llama)
    assert with_listed("TFJob|other|a100", NO_H100) == ("pool h100", llama)


def test_helper_pools_and_shared_queues_are_held(cluster):
    cluster.create(pod(pool="h100-helpers"))
    cluster.comes_to(("queue research-h100", "PyTorchJob research/llama"), NO_QUOTA)
    unshared = {"pools": {"cpu": {"sharedBy": None}}, "teams": {"vision": {"quota": {"cpu": 1}}}}
    for holder in (pod("vision", "cpu"), group("vision", "shared-cpu")):
        cluster.clear()
        cluster.comes_to(None)
        cluster.create(holder)
        cluster.comes_to(("queue shared-cpu of team vision", "PyTorchJob vision/llama"), unshared)
        assert cluster.takes({"pools": {"cpu": {"sharedBy": ["vision"]}}}) is None


@pytest.mark.parametrize("holder", [pod("legacy"), group("legacy")], ids=["running", "queued"])
def test_a_gang_in_an_adopted_namespace_holds_it_for_its_team(cluster, holder):
    cluster.create(holder)
    name, own = "PyTorchJob legacy/llama", "namespace legacy of team research"
    cluster.comes_to(("the platform", name))
    moved = {"teams": NO_LEGACY["teams"] | {"vision": {"namespaces": ["legacy"]}}}
    for patch in (NO_LEGACY, NO_RESEARCH, moved):
        assert cluster.takes(patch) == (own, name)
    assert cluster.takes(NO_QUOTA) == ("queue research-h100", name)
    assert cluster.takes(NO_H100) == ("pool h100", name)
    assert cluster.takes({"teams": {"research": {"namespaces": ["legacy", "more"]}}}) is None


def test_finished_jobs_and_a_namespaces_own_work_hold_nothing(cluster):
    for phase in ("Succeeded", "Failed"):
        cluster.create(pod(name=phase.lower()), {"phase": phase})
    cluster.create(group(name="done"), {"phase": "Completed"})
    cluster.create(group(name="left-behind", kind="TrainJob"))
    plain = cluster.create(
        manifest(
            "batch/v1",
            "Job",
            "plain",
            namespace="research",
            spec={"suspend": True, "template": template(0, restartPolicy="Never")},
        )
    )
    owner = {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "name": "plain",
        "uid": plain["metadata"]["uid"],
    }
    cluster.create(merge_patch(group(name="plain"), {"metadata": {"ownerReferences": [owner]}}))
    cluster.create(pod("legacy", pool=None))
    cluster.create(pod("legacy", pool="theirs", name="other"))
    for queue in ("default", "research-old"):
        cluster.create(group("legacy", queue, name=queue))
    cluster.create(job("legacy", pool=None), in_phase("Aborted"))
    cluster.reconcile()

    # Once admission has seen the last pod and group come and go, it has seen all of those.
    for last in (pod("vision"), group("vision", "vision-h100")):
        last = cluster.create(last)
        cluster.comes_to(("the platform", "PyTorchJob vision/llama"))
        cluster.api.delete(last)
        cluster.comes_to(None)
    assert [cluster.takes(patch) for patch in (NO_LEGACY, NO_RESEARCH, NO_H100)] == [None] * 3


def test_the_reconcilers_list_names_the_other_jobs_of_that_part(cluster):
    cluster.create(pod())
    cluster.create(pod("legacy", "a100", "older"))
    cluster.create(pod("vision", "cpu", "etl"))
    cluster.create(job("vision"))
    cluster.reconcile()
    llama, older = "PyTorchJob research/llama", "PyTorchJob legacy/older"
    cluster.comes_to(("pool h100", f"Job vision/vit, {llama}"), NO_H100)
    no_a100 = {"teams": {"research": {"quota": {"a100": None}}}}
    cluster.comes_to(("queue research-a100", older), no_a100)
    cluster.create(pod(job="since\n\x1b[2J", name="later"))
    cluster.api.delete(pod())
    cluster.comes_to(("pool h100", f"PyTorchJob research/since, Job vision/vit, {llama}"), NO_H100)


def test_an_update_from_the_first_release_is_judged_by_either_policy(cluster):
    """Its preview meets the stored policy, and the update itself the new one."""
    kept = json.loads((STATES / "0.1.0.json").read_text())
    states = kept["state"]["deployment"]["resources"]
    stored = {
        one["inputs"]["kind"]: one["inputs"] for one in states if ":batchml-lock" in one["urn"]
    }
    cluster.config = kept["platform"]
    cluster.store(stored["ConfigMap"])
    cluster.create(pod())
    adopting = {"teams": {"research": {"namespaces": ["legacy"]}, "vision": {}}}
    cases = [
        ({}, None),
        (adopting | {"pools": {"cpu": None}}, None),
        (without_pool(cluster.config, "h100"), "pool h100"),
        (NO_QUOTA, "queue research-h100"),
        ({"teams": {"research": None}, "pools": {"cpu": None}}, "team research"),
        ({"scheduler": "yunikorn"}, "scheduler volcano"),
        (DESTROY, "the platform"),
    ]

    def is_judged_rightly(jobs):
        wait_for(lambda: f"from {jobs}" in cluster.told(DESTROY), "the policy")
        for patch, part in cases:
            said = cluster.told(patch).partition(". Nothing")[0]
            assert said == (f"This would take {part} from {jobs}" if part else ""), patch

    is_judged_rightly("unfinished jobs: PyTorchJob research/llama")
    with cluster.with_policies([stored["ValidatingAdmissionPolicy"]]):
        is_judged_rightly("running jobs: PyTorchJob research/llama")
    cluster.clear()
    cluster.create(group(queue="shared-cpu"))
    wait_for(lambda: "running" not in cluster.told(DESTROY), "the new policy")
    unshared = {"pools": {"cpu": {"sharedBy": None}}, "teams": {"research": {"quota": {"cpu": 1}}}}
    cluster.comes_to(("queue shared-cpu of team research", "PyTorchJob research/llama"), unshared)


@pytest.mark.parametrize("is_indexed", [True, False], ids=["indexed", "of-an-earlier-release"])
def test_the_longest_list_is_within_the_cost_limit(cluster, is_indexed):
    cluster.config = large = many_teams(300, LONG_NAME)
    *policies, lock = lock_objects(large)
    notes, last = lock["metadata"]["annotations"], f"{LONG_NAME}-299"
    assert annotation(lock, labels.PARTS).count("\n") > 1800
    assert sum(map(len, notes.values())) > 0.9 * ROOM_FOR_PARTS
    for key in () if is_indexed else (labels.COMMON, labels.INDEX):
        del notes[key]
    cluster.store(lock)
    bindings = [one for one in policies if dig(one, "spec", "paramRef", "namespace") == last]
    for one in bindings:
        cluster.create(one)
    for holder in (pod(last), group(last, f"{last}-h100"), job(last, name="llama")):
        is_job = holder["kind"] == "Job"
        made = cluster.create(holder, in_phase("Aborted") if is_job else None)
        cluster.reconcile()
        name = f"{'Job' if is_job else 'PyTorchJob'} {last}/llama"
        cluster.comes_to(("the platform", name))
        assert cluster.takes(without_pool(large, "a100")) is None
        no_quota = {"teams": {last: {"quota": {"h100": None}}}}
        assert cluster.takes(no_quota) == (f"queue {last}-h100", name)
        cluster.api.delete(made)


def test_it_holds_again_after_a_destroy_and_an_up(cluster):
    """The API server stops watching a parameter's kind when its last binding goes."""
    policies = lock_objects(CONFIG)[:-1]
    cluster.create(pod())
    cluster.comes_to(("the platform", "PyTorchJob research/llama"))
    for obj in policies:
        cluster.api.delete(obj)
    cluster.comes_to(None)
    cluster.clear()
    for obj in policies:
        apply(cluster.api, obj)
    for holder in (pod(job="later"), group(name="later")):
        cluster.create(holder)
        cluster.comes_to(("the platform", "PyTorchJob research/later"))
        cluster.clear()
        cluster.comes_to(None)

    # It also still sees namespaces change.
    cluster.api.patch(manifest("v1", "Namespace", "vision"), {"metadata": {"labels": None}})
    cluster.create(job("vision"), in_phase("Aborted"))
    cluster.reconcile()
    cluster.comes_to(None)
    cluster.api.patch(
        manifest("v1", "Namespace", "vision"), {"metadata": {"labels": {labels.TEAM: "vision"}}}
    )
    cluster.comes_to(("the platform", "Job vision/vit"))


def test_without_the_crd_of_groups_pods_still_hold_it_and_nothing_else_does(cluster):
    (queued,) = (one for one in lock_objects(CONFIG)[:-1] if name_of(one) == "batchml-queued-lock")
    unknown = merge_patch(queued, {"spec": {"paramKind": {"apiVersion": "absent.example/v1"}}})
    cluster.create(group())
    cluster.comes_to(("the platform", "PyTorchJob research/llama"))
    with cluster.with_policies([unknown]):
        cluster.comes_to(None)
        running = cluster.create(pod(job="running"))
        cluster.comes_to(("the platform", "PyTorchJob research/running"))
        cluster.api.delete(running)
    cluster.comes_to(("the platform", "PyTorchJob research/llama"))

    cluster.clear()
    cluster.create(group())
    cluster.api.delete(cluster.crds[0])
    cluster.comes_to(None)
