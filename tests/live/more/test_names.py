"""The longest names that the check takes, and the pods that it expects, on the real operators."""

import pytest

from pulumi_batchml.check.analysis.made_pods import gang_workloads
from pulumi_batchml.check.rules.finding import errors_in
from pulumi_batchml.check.rules.registry import BY_ID, run_rules
from pulumi_batchml.core.kube.api import ApiError
from pulumi_batchml.core.kube.objects import dig, merge_patch, name_of
from pulumi_batchml.core.kube.resources import container_requests, parse_resources
from pulumi_batchml.errors import BatchmlError
from tests.support import builders as b
from tests.support.clusters import snapshot_of
from tests.support.waiting import becomes_true

pytestmark = [pytest.mark.live, pytest.mark.slow]

ON_NAMES = [BY_ID[one] for one in ("generated-names-valid", "object-valid", "ray-spec-valid")]
JOBS = {
    "pytorch": lambda: b.pytorch_job(2),
    "mpi": lambda: b.mpi_job(1),
    "volcano": lambda: merge_patch(b.volcano_job(2), {"spec": {"plugins": None}}),
    "ray": lambda: b.ray_job("RayJob", 1),
    "jobset": lambda: b.job_set(b.replicated_job("node", 2)),
    "trainer": lambda: b.train_job(2),
    "lws": lambda: b.lws(2),
}
"""Each has two pods."""


@pytest.fixture
def changes():
    return {"operators": ["training", "mpi", "ray", "trainer", "jobset", "lws"]}


def sizes(pod):
    containers = [*pod["containers"], *(pod.get("initContainers") or ())]
    return sorted(
        (
            one["name"],
            sorted(container_requests(one).items()),
            sorted(parse_resources(dig(one, "resources", "limits")).items()),
        )
        for one in containers
    )


def longest_prepared(platform, job):
    for length in range(64, 0, -1):
        try:
            prepared = platform.prepare(b.renamed(job, "a" * length))
        except BatchmlError:
            continue
        if not run_rules(among_runtimes(platform, prepared), ON_NAMES):
            return prepared
    raise AssertionError("no name will do")


def among_runtimes(platform, job):
    runtimes = platform.api.list("trainer.kubeflow.org/v1alpha1", "ClusterTrainingRuntime")
    return snapshot_of([*runtimes, job])


def gets_its_pods(platform, job, within):
    try:
        made = platform.create(job)
    except ApiError as error:
        assert error.status in (400, 403, 422), error
        return []
    becomes_true(lambda: len(platform.cluster.pods(made)) == 2, within)
    return pods if len(pods := platform.cluster.pods(made)) == 2 else []


@pytest.mark.parametrize("kind", JOBS)
def test_the_longest_name_gets_the_expected_pods_and_a_longer_one_does_not(platform, kind):
    job = longest_prepared(platform, JOBS[kind]())
    pods = gets_its_pods(platform, job, within=120)
    (workload,) = gang_workloads(among_runtimes(platform, job))
    expected = [sizes(pod.spec) for pod in workload.pods for _ in range(pod.role.replicas)]
    assert sorted(sizes(pod["spec"]) for pod in pods) == sorted(expected)

    # The hash in a StatefulSet's label may be two characters shorter.
    longer = b.renamed(job, "b" * (len(name_of(job)) + (3 if kind == "lws" else 1)))
    assert errors_in(run_rules(among_runtimes(platform, longer), ON_NAMES))
    assert not gets_its_pods(platform, longer, within=15)
