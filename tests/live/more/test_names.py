"""The longest names that the check takes, and the pods that it expects, on the real operators."""

import pytest

from pulumi_batchml.check.analysis.made_pods import gang_workloads
from pulumi_batchml.check.rules.finding import errors_in
from pulumi_batchml.check.rules.registry import BY_ID, run_rules
from pulumi_batchml.core.kube.api import ApiError
from pulumi_batchml.core.kube.objects import dig, merge_patch, name_of
from pulumi_batchml.core.kube.resources import container_requests, parse_resources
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


def among_runtimes(platform, job):
    runtimes = platform.api.list("trainer.kubeflow.org/v1alpha1", "ClusterTrainingRuntime")
    return snapshot_of([*runtimes, job])


def gets_its_pods(platform, job, within):
    try:
        made = platform.create(job)
    except ApiError as error:
        if error.status not in (400, 403, 422) or "batchml" in str(error):
            raise
        return []

    def is_whole():
        pods = platform.cluster.pods(made)
        # This operator makes pods even if their Services are refused, and they never meet.
        named = pods if job["kind"] == "PyTorchJob" else []
        services = (platform.api.get("v1", "Service", name_of(pod), "research") for pod in named)
        return len(pods) == 2 and all(services)

    return platform.cluster.pods(made) if becomes_true(is_whole, within) else []


@pytest.mark.parametrize("kind", JOBS)
def test_the_longest_name_gets_the_expected_pods_and_a_longer_one_does_not(platform, kind):
    prepared = platform.prepare(JOBS[kind]())

    def findings(length):
        return run_rules(among_runtimes(platform, b.renamed(prepared, "a" * length)), ON_NAMES)

    longest = next(length for length in range(64, 0, -1) if not findings(length))
    too_long = next(length for length in range(longest, 66) if errors_in(findings(length)))
    # Only a StatefulSet's hash, which may be two characters shorter, leaves any between.
    assert too_long - longest == (3 if kind == "lws" else 1)
    with platform.without_webhook("defaults"):  # It would refuse the name by the same rules.
        pods = gets_its_pods(platform, job := b.renamed(prepared, "a" * longest), within=120)
        (workload,) = gang_workloads(among_runtimes(platform, job))
        expected = [sizes(pod.spec) for pod in workload.pods for _ in range(pod.role.replicas)]
        assert sorted(sizes(pod["spec"]) for pod in pods) == sorted(expected)
        assert not gets_its_pods(platform, b.renamed(prepared, "b" * too_long), within=20)
