"""The command on a stack for AWS, and the engine under injections and with a broken promise."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest
import yaml

from pulumi_batchml.core.kube.objects import manifest
from pulumi_batchml.core.kube.source import Source
from pulumi_batchml.core.model import labels
from pulumi_batchml.rehearsal import engine
from pulumi_batchml.rehearsal.engine import rehearse
from pulumi_batchml.rehearsal.formats import event_line
from pulumi_batchml.rehearsal.jobs import JobReader, Submitter
from pulumi_batchml.rehearsal.report import Fault, LogLine, Outcome, State
from pulumi_batchml.rehearsal.scenario import Scenario
from pulumi_batchml.rehearsal.terms import Terms
from tests.live.platform import NODE_POOL
from tests.support import builders
from tests.support.builders import GPU, kubeflow_job, pytorch_job, template, templates, volcano_job
from tests.support.stacks import FSX

pytestmark = pytest.mark.live


def read(platform, job, team, *others, **wishes):
    reader = JobReader(platform.stack(platform.deployed).spec)
    source = Source("job.yaml", yaml.safe_dump_all([job, *others]))
    (found,) = reader.read([source], Submitter(team, **wishes))
    return found


def play(platform, jobs, listener=lambda _: None, changes=None, **scenario):
    spec = platform.stack(changes or platform.deployed).spec
    return rehearse(platform.home, spec, jobs, Scenario(**scenario), listener)


def test_command_runs_the_teams_jobs_on_the_twin_of_an_aws_stack(tmp_path):
    first, second = volcano_job(3, "first"), volcano_job(2, "second")
    for pod in templates(second):  # Neither exists in a sandbox.
        pod["spec"]["nodeSelector"] = {"karpenter.k8s.aws/instance-gpu-name": "h100"}
        pod["spec"]["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    (tmp_path / "jobs.yaml").write_text(yaml.safe_dump_all([first, second]))
    team = {"quota": {"h100": 3}, "jobs": ["jobs.yaml"], "volumes": {"scratch": FSX}}
    patch = {
        "cluster": {"kubernetesVersion": "1.33", "context": "prod", "fromStack": "acme/eks/prod"},
        "scheduler": {"name": "volcano", "mode": "existing", "queueGates": True},
        "operators": [],
        "pools": {"cpu": None, "h100": {"maxNodes": 3, "reservation": "cr-0a1b"}},
        "teams": {"research": team, "vision": None},
        "overrides": {"Aws/efa-h100-group": {"tags": {"owner": "ml"}}},
    }
    stack = builders.write_stack(tmp_path / "Pulumi.prod.yaml", builders.config(patch))
    # Whatever read one of these would fail.
    (unusable := tmp_path / "unusable").write_text("{ not: [valid")
    (scratch := tmp_path / "tmp").mkdir()
    own = ("KUBECONFIG", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "PULUMI_HOME")
    options = [f"--stack={stack}", "--run-for=1s", "--format=json", f"--html={tmp_path}/out/r.html"]
    done = subprocess.run(
        [sys.executable, "-m", "pulumi_batchml.cli", "rehearse", *options],
        env=os.environ | dict.fromkeys(own, str(unusable)) | {"TMPDIR": str(scratch)},
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads(done.stdout)
    assert report["verdict"] == "kept"
    assert [(j["object"], j["outcome"], j["nodesUsed"]) for j in report["jobs"]] == [
        ("Job/first", "ran", {"h100": 3}),
        ("Job/second", "ran", {"h100": 2}),
    ]
    assert sum(job["nodesBought"].get("h100", 0) for job in report["jobs"]) == 3
    sooner, later = sorted(report["jobs"], key=lambda job: job["waitSeconds"])
    assert later["waitSeconds"] >= sooner["states"][-1]["start"]  # The quota holds only one.
    noted = {note["subject"] for note in report["notes"]}
    assert {"cluster.kubernetesVersion", "cluster.fromStack", "Job research/second"} <= noted
    assert all(node["name"] in (tmp_path / "out/r.html").read_text() for node in report["nodes"])
    assert list(scratch.glob("batchml-*")) == []


def test_gang_keeps_the_promise_through_every_injection(platform):
    limits = platform.api.get(*NODE_POOL, "h100")["spec"]["limits"]
    schedulers = set(platform.cluster.all_pods.seen)
    report = play(
        platform,
        [read(platform, pytorch_job(4), "research")],
        warm_nodes={"h100": 1},
        ec2_capacity={"h100": 2},
        lose_node=True,
        crash_rank=True,
        restart_scheduler=True,
        run_for=1,
    )

    assert report.problems == []
    (job,) = report.jobs
    states = ["queued", "starting", "running", *["recovering", "running"] * 2, "ending"]
    assert [span.name for span in job.states] == states
    assert [restart.fault for restart in job.restarts] == [Fault.LOST_NODE, Fault.CRASHED_RANK]
    # Three beside the warm one, and one for the lost one.
    assert (job.nodes_bought, job.nodes_used) == ({"h100": 4}, {"h100": 4})
    assert platform.launched() == len(report.nodes) == 5
    assert sum(node.is_lost for node in report.nodes) == 1
    relief = next(event.at for event in report.events if "nodes again" in event.text)
    assert sum(node.launched <= relief for node in report.nodes) == 2
    assert job.first(State.RUNNING) > relief
    restarted = platform.cluster.all_pods.seen - schedulers
    assert sum(name.startswith("volcano-scheduler") for name in restarted) == 2

    assert platform.api.get(*NODE_POOL, "h100")["spec"]["limits"] == limits
    left = platform.api.list("karpenter.sh/v1", "NodeClaim")
    assert [claim for claim in left if claim["metadata"]["name"].startswith("h100")] == []


def told(report):
    return "\n".join([*map(event_line, report.events), *report.problems])


def test_mpi_and_xgboost_restart_whole_after_a_lost_node_and_a_crashed_rank(platform):
    mpi = kubeflow_job("MPIJob", {"Launcher": (1, template(0)), "Worker": (2, template())}, "mpi")
    boost = kubeflow_job("XGBoostJob", {"Master": (1, template()), "Worker": (1, template())})
    jobs = [read(platform, mpi, "research"), read(platform, boost, "robotics")]
    jobs.append(read(platform, volcano_job(2, "volcano"), "vision"))
    report = play(platform, jobs, lose_node=True, crash_rank=True, run_for=1)
    assert report.is_kept, told(report)
    assert [len(job.restarts) for job in report.jobs] == [2, 2, 2]


def test_gang_that_restarts_only_its_crashed_rank_breaks_the_promise(platform, monkeypatch):
    """The cluster gets a job that has turned whole restarts off, and the verdict does not know."""
    monkeypatch.setattr(engine, "terms_of", lambda *_: Terms(restarts_whole=True))
    job = read(platform, pytorch_job(2), "research")
    job.manifest["metadata"].setdefault("annotations", {})[labels.RESTART] = "pod"
    report = play(platform, [job], crash_rank=True, run_for=1)
    assert report.jobs[0].outcome is Outcome.RESTARTED_IN_PART, told(report)


def test_failed_pull_gives_up_its_nodes_and_a_time_limit_is_no_broken_promise(platform, safeguard):
    """With the safeguard off, the pool waits for an hour where its stack says 2 s."""
    limited = pytorch_job(2)
    limited["metadata"]["annotations"] = {labels.TIME: "3s"}
    deadline = {"metadata": {"annotations": {labels.READY_DEADLINE: "2s"}}}
    with platform.edited(*NODE_POOL, "h100", lambda _: deadline, when=safeguard, lag=0):
        report = play(
            platform,
            [read(platform, limited, "research")],
            changes={"pools": {"h100": {"readyDeadline": "2s"}}},
            fail_pull=True,
            run_for=60,
        )
    (job,) = report.jobs
    outcome = Outcome.OUT_OF_TIME if safeguard else Outcome.NEVER_GAVE_UP
    assert (report.is_kept, job.outcome) == (safeguard, outcome), told(report)
    if safeguard:
        assert "trainer" in job.failed_pull.cause  # Its image.
        assert job.nodes_bought == {"h100": 2}


def running(job, script):
    for pod in templates(job):
        pod["spec"]["containers"][0] |= {
            "command": ["sh", "-c", script],
            "envFrom": [{"configMapRef": {"name": "words"}}],
            "env": [{"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "hub", "key": "a"}}}],
        }
    return job


def test_executed_jobs_print_survive_a_crash_and_end_as_their_commands_do(
    platform, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    words = manifest("v1", "ConfigMap", "words") | {"data": {"WORD": "hello"}}
    # Each rank hangs in its first run, and the master ends last.
    script = (
        'echo "$WORD $RANK"; test -e ran$RANK || { touch ran$RANK; exec sleep 600; }; '
        "sleep $((3 - RANK))"
    )
    typo = running(volcano_job(2, "typo"), "echo oops; exit 3")
    typo["spec"]["maxRetry"] = 1
    jobs = [
        read(
            platform,
            running(pytorch_job(2, terminationGracePeriodSeconds=1), script),
            "research",
            words,
        ),
        read(platform, typo, "robotics", words),
    ]
    heard = []
    report = play(platform, jobs, heard.append, execute=True, crash_rank=True, run_for=1)

    good, bad = report.jobs
    assert (good.outcome, bad.outcome) == (Outcome.RAN, Outcome.COMMAND_FAILED), told(report)
    assert (report.is_kept, report.is_broken) == (False, False)
    assert [restart.fault for restart in good.restarts] == [Fault.CRASHED_RANK]
    assert "exited with code 3" in bad.problem
    lines = [event_line(one) for one in heard if isinstance(one, LogLine)]
    assert lines.count("train-master-0 | hello 0") == 2
    assert "train-worker-0 | hello 1" in lines
    assert any("Secret/hub" in note.text for note in report.notes)


def test_job_that_never_starts_breaks_the_promise(platform):
    job = read(platform, pytorch_job(4), "research")
    with platform.edited(*NODE_POOL, "h100", lambda _: {"spec": {"limits": {GPU: "0"}}}):
        report = play(platform, [job], timeout=5)
    assert not report.is_kept
    assert (report.jobs[0].outcome, report.jobs[0].wait) == (Outcome.NEVER_STARTED, None)
    assert report.nodes == []


def test_eviction_extra_nodes_and_rejection_each_break_the_promise(platform):
    victim = read(platform, pytorch_job(2, "victim"), "research")
    # The checks saw pods of half the size.
    underrated = replace(
        read(platform, pytorch_job(2, "underrated"), "robotics"),
        nodes=read(platform, pytorch_job(2, gpus=4), "robotics").nodes,
    )
    rejected = read(platform, pytorch_job(1, "rejected"), "vision")
    rejected.manifest["spec"]["runPolicy"]["schedulingPolicy"]["queue"] = "research-h100"

    def evict(event):
        if event.text.startswith(f"{victim.id}: running"):
            platform.api.delete(platform.cluster.all_pods.get("victim-worker-0", "research"))

    report = play(platform, [victim, underrated, rejected], evict, run_for=5)
    outcomes = [Outcome.EVICTED, Outcome.TOO_MANY_NODES, Outcome.REJECTED]
    assert [job.outcome for job in report.jobs] == outcomes
    assert "victim-worker-0" in report.jobs[0].problem
    assert report.jobs[1].nodes_bought == {"a100": 2}


def test_borrower_gives_way_to_the_owner_and_runs_again(platform, safeguard):
    """With the safeguard off, the pool gives five minutes of notice where its stack says 1 s."""
    sweep = pytorch_job(6, "borrower", terminationGracePeriodSeconds=1)
    jobs = [
        read(platform, pytorch_job(4, "owner"), "research"),
        read(platform, sweep, "vision", preemptible=True),
    ]
    notice = {"metadata": {"annotations": {labels.RECLAIM_AFTER: "1s"}}}
    with platform.edited(*NODE_POOL, "h100", lambda _: notice, when=safeguard, lag=0):
        report = play(
            platform, jobs, changes={"pools": {"h100": {"reclaimAfter": "1s"}}}, run_for=1
        )

    owner, borrower = report.jobs
    assert (report.is_kept, borrower.evictions) == (safeguard, safeguard), report.problems
    assert owner.outcome is (Outcome.RAN if safeguard else Outcome.NOT_RETURNED)
    if safeguard:
        turn = ["queued", "starting", "running"]
        assert [span.name for span in borrower.states] == [*turn, "evicted", *turn, "ending"]
        assert any(f"{owner.id} needs its nodes" in event.text for event in report.events)


class TestLostNode:
    @pytest.fixture
    def changes(self, safeguard):
        return {} if safeguard else {"guard": {"reconciler": False}}

    def test_gang_that_loses_a_node_keeps_its_quota_from_a_rival(self, platform, safeguard):
        # It makes all its pods again, and so asks for its whole quota anew.
        restarting = volcano_job(4, "gang")
        restarting["spec"]["policies"] = [
            {"events": ["PodEvicted", "PodFailed"], "action": "RestartJob"}
        ]
        gang = read(platform, restarting, "research")
        rival = read(platform, pytorch_job(1, "rival"), "research", priority="urgent")

        def let_the_gang_in_first(event):
            if event.text == f"{gang.id}: submitted":
                job = platform.api.get(restarting["apiVersion"], "Job", "gang", "research")
                assert platform.runs(job, 4)

        scenario = {"warm_nodes": {"h100": 4}, "lose_node": True, "run_for": 1}
        report = play(platform, [gang, rival], let_the_gang_in_first, **scenario)
        outcome = Outcome.RAN if safeguard else Outcome.LOST_ITS_QUOTA
        assert (report.is_kept, report.jobs[0].outcome) == (safeguard, outcome), told(report)
