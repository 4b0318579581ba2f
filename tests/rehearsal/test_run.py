"""Following one job, on pods that the test makes and removes."""

import itertools
from types import SimpleNamespace

import pytest
import yaml

from pulumi_batchml.core.kube.objects import manifest
from pulumi_batchml.core.kube.source import Source
from pulumi_batchml.core.model import labels
from pulumi_batchml.rehearsal.execution import ExecutedRun
from pulumi_batchml.rehearsal.jobs import JobReader, Submitter
from pulumi_batchml.rehearsal.report import Fault, Outcome, State
from pulumi_batchml.rehearsal.run import Run
from pulumi_batchml.rehearsal.terms import Terms
from pulumi_batchml.rehearsal.timeline import Story
from pulumi_batchml.sandbox.exits import Exit
from pulumi_batchml.sandbox.observer import Ending
from tests.support import builders


class Cluster:
    """As an Observer, of one job."""

    def __init__(self):
        self.running, self._uids = [], itertools.count()
        self.api = SimpleNamespace(create=self._create, delete=lambda _: None, list=lambda *_: [])
        self.story, self.ended, self.exited, self.created = Story(lambda _: None), None, [], []

    def start(self, job, phase="Running", nodes=("Master", "Worker")):
        """In place of the pods that it had."""
        self.running = [
            self._create(
                manifest(
                    "v1",
                    "Pod",
                    role.name,
                    spec=role.pod_spec | {"nodeName": node, "schedulingGates": None},
                    status={"phase": phase},
                )
            )
            for role, node in zip(job.gang.roles, nodes, strict=True)
        ]

    def wait(self, run, seconds):
        run.follow()
        self.story.now += seconds
        run.follow()

    def pods(self, _):
        return self.running

    def placeholders(self, _):
        return []

    owned_by = placeholders

    def orphan(self, pod):
        self.running.remove(pod)

    def ending(self, _):
        return self.ended

    def exits(self, _):
        return self.exited

    def is_admitted(self, _):
        return bool(self.running)

    def _create(self, obj):
        self.created.append(obj)
        own = {"uid": str(next(self._uids)), "namespace": "vision"}
        return obj | {"metadata": obj["metadata"] | own}


@pytest.fixture(scope="module")
def jobs():
    reader = JobReader(builders.spec())
    sources = [Source("job.yaml", yaml.safe_dump(builders.pytorch_job(2)))]
    return {
        one: reader.read(sources, Submitter("vision", preemptible=one))[0] for one in (False, True)
    }


def running(job, kind=Run, **terms):
    run = kind(job, cluster := Cluster(), cluster.story, Terms(**terms))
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
    if cause == "lost a node":
        run.lose("Worker")
    else:
        cluster.running.clear()
    run.follow()
    run.follow()
    run.give_up()
    assert run.result.outcome is Outcome.NEVER_RECOVERED
    assert run.result.problem.startswith(cause)


@pytest.mark.parametrize(
    ("runs", "outcome"),
    [
        ([("Master", "new")], Outcome.RAN),
        ([("Master", "new")] * 2, Outcome.RESTARTED_TWICE),
        ([("other", "new")], Outcome.LOST_ITS_NODES),
    ],
)
def test_gang_restarts_once_and_on_the_nodes_that_it_has_left(jobs, runs, outcome):
    run, cluster = running(jobs[False], restarts_whole=True)
    run.lose("Worker")
    for nodes in runs:
        cluster.start(run.job, nodes=nodes)
        run.follow()
    cluster.wait(run, 1)
    assert (run.state, run.result.outcome) == (State.RUNNING, outcome)


@pytest.mark.parametrize("must_be_whole", [True, False])
def test_a_rank_that_restarts_alone_is_a_fault_only_in_a_fixed_gang(jobs, must_be_whole):
    run, cluster = running(jobs[False], restarts_whole=must_be_whole)
    run.suffer(Fault.CRASHED_RANK)
    again = {"phase": "Running", "containerStatuses": [{"restartCount": 1, "state": {}}]}
    cluster.running[1] = cluster.running[1] | {"status": again}
    cluster.wait(run, 14)
    assert run.state is (State.RECOVERING if must_be_whole else State.RUNNING)
    cluster.wait(run, 2)
    problem = "lost a rank, and 1 of its 2 pods did not restart"
    assert run.result.problem == (problem if must_be_whole else None)


@pytest.mark.parametrize(
    ("seconds", "is_ended", "outcome"),
    [
        (10, True, Outcome.EVICTED),
        (60, True, Outcome.OUT_OF_TIME),
        (70, False, Outcome.RAN),
        (80, False, Outcome.OVER_TIME),
    ],
)
def test_time_limit_ends_a_job_neither_early_nor_late(jobs, seconds, is_ended, outcome):
    run, cluster = running(jobs[False], time_limit=60)
    cluster.story.now = seconds
    if is_ended:
        cluster.running, cluster.ended = [], Ending(False, "TimeLimit")
    run.follow()
    assert run.result.outcome is outcome
    assert (run.result.problem is None) == (outcome in (Outcome.RAN, Outcome.OUT_OF_TIME))


@pytest.mark.parametrize(("has_cause", "frees_nodes"), [(True, True), (True, False), (False, True)])
def test_failed_pull_must_free_its_nodes_and_say_why(jobs, has_cause, frees_nodes):
    run = Run(jobs[False], cluster := Cluster(), cluster.story, Terms(ready_deadline=15), True)
    run.submit()
    cluster.start(run.job, "Pending")
    cluster.wait(run, 29)
    assert run.awaits_deadline
    cluster.ended = Ending(False, "no such image") if has_cause else None
    cluster.running = [] if frees_nodes else cluster.running
    cluster.wait(run, 2)
    is_good = has_cause and frees_nodes
    assert run.result.outcome is (Outcome.RAN if is_good else Outcome.NEVER_GAVE_UP)
    submitted = [str(obj) for obj in cluster.created if obj["kind"] != "Pod"]
    assert [labels.SANDBOX_FAIL_PULL in job for job in submitted] == [True, *[False] * is_good]


@pytest.mark.parametrize("succeeds", [True, False])
def test_executed_job_that_crashes_by_itself_is_not_taken_for_evicted(jobs, succeeds):
    run, cluster = running(jobs[False], ExecutedRun, restarts_whole=True)
    worker, master = (pod["metadata"]["uid"] for pod in reversed(cluster.running))
    cluster.exited += [Exit("Worker", worker, None, 3), Exit("Master", master, None, 1)]
    cluster.running = []
    run.follow()
    assert run.state is State.RECOVERING
    cluster.ended = Ending(succeeds, "No retry is left.")
    run.follow()
    problem = "failed: pod Worker exited with code 3. No retry is left."
    assert (run.state, run.result.problem) == (State.ENDING, None if succeeds else problem)
