"""Following one job, on pods that the test makes and removes."""

import itertools
from types import SimpleNamespace

import pytest
import yaml

from pulumi_batchml.core.kube.objects import manifest
from pulumi_batchml.core.kube.source import Source
from pulumi_batchml.rehearsal.jobs import JobReader, Submitter
from pulumi_batchml.rehearsal.report import Outcome, State
from pulumi_batchml.rehearsal.run import Run
from pulumi_batchml.rehearsal.timeline import Story
from tests.support import builders


class Cluster:
    """As an Observer, of one job."""

    def __init__(self):
        self.running, self._uids = [], itertools.count()
        self.api = SimpleNamespace(create=self._create, delete=lambda _: None, list=lambda *_: [])

    def start(self, job):
        for role in job.gang.roles:
            spec = role.pod_spec | {"nodeName": role.name}
            pod = manifest("v1", "Pod", role.name, spec=spec, status={"phase": "Running"})
            self.running.append(self._create(pod))

    def pods(self, _):
        return self.running

    def placeholders(self, _):
        return []

    owned_by = placeholders

    def is_admitted(self, _):
        return bool(self.running)

    def _create(self, obj):
        own = {"uid": str(next(self._uids)), "namespace": "vision"}
        return obj | {"metadata": obj["metadata"] | own}


@pytest.fixture(scope="module")
def jobs():
    reader = JobReader(builders.spec())
    sources = [Source("job.yaml", yaml.safe_dump(builders.pytorch_job(2)))]
    return {
        one: reader.read(sources, Submitter("vision", preemptible=one))[0] for one in (False, True)
    }


def running(job):
    run = Run(job, cluster := Cluster(), Story(lambda _: None))
    run.submit()
    cluster.start(job)
    run.follow()
    assert (run.state, run.standing.amount, len(run.standing.nodes)) == (State.RUNNING, 16, 2)
    return run, cluster


def test_job_that_is_not_preemptible_must_lose_no_pod(jobs):
    run, cluster = running(jobs[False])
    cluster.running.clear()
    run.follow()
    assert (run.result.outcome, run.state) == (Outcome.EVICTED, State.ENDING)


def test_preemptible_job_is_evicted_until_its_last_pod_has_gone_and_then_runs_again(jobs):
    run, cluster = running(jobs[True])
    cluster.running.pop()
    for _ in range(2):
        run.follow()
        assert (run.state, run.standing.survivors) == (State.EVICTED, 1)
    cluster.running.clear()
    run.follow()
    assert run.state is State.QUEUED
    cluster.start(run.job)
    run.follow()
    assert (run.state, run.result.evictions, run.result.problem) == (State.RUNNING, 1, None)


@pytest.mark.parametrize("cause", ["lost a node", "was evicted"])
def test_job_that_is_not_whole_again_never_recovered(jobs, cause):
    run, cluster = running(jobs[True])
    cluster.orphan = cluster.running.remove
    if cause == "lost a node":
        run.lose("Worker")
    else:
        cluster.running.clear()
    run.follow()
    run.follow()
    run.give_up()
    assert run.result.outcome is Outcome.NEVER_RECOVERED
    assert run.result.problem.startswith(cause)
