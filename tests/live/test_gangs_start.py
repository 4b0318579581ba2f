"""A gang starts from zero nodes, on no more nodes than it needs."""

import pytest

from tests.live.causes import expect_cause
from tests.live.platform import STALL_SECONDS, on_both, with_timeout
from tests.support.builders import GPU, example, pytorch_job, templates, volcano_job
from tests.support.waiting import becomes_true, wait_for

pytestmark = pytest.mark.live


@on_both
def test_gang_starts_from_zero_nodes(platform, safeguard):
    with platform.without_start_from_zero("research-h100", when=not safeguard):
        job = platform.submit(pytorch_job(4))
        assert platform.starts(job, 4, safeguard) == safeguard
        if safeguard:
            assert platform.launched() == 4
        else:  # A member cannot read Volcano's queue, and so can only guess.
            guess = "nodes-starting" if platform.is_volcano else None
            expect_cause(platform, job, "misconfigured", guess)


@on_both
@pytest.mark.parametrize("warm", [1, 2, 3])
def test_gang_starts_from_warm_nodes(platform, warm, safeguard):
    """Volcano needs the guard. YuniKorn needs a timeout that outlasts the other nodes' launch."""
    platform.warm(warm)
    gang = platform.prepare(pytorch_job(4))
    with platform.without_webhook("reveal", when=not safeguard):
        if not (safeguard or platform.is_volcano):
            gang = with_timeout(gang, 1, restarts="Never")
        job = platform.create(gang)
        assert platform.starts(job, 4, safeguard) == safeguard
        if not safeguard:
            expect_cause(platform, job, "partial-fit" if platform.is_volcano else "gang-timed-out")
        if safeguard or platform.is_volcano:
            assert (platform.launched() == 4) == safeguard
            assert platform.hides_pods(job) != safeguard


@pytest.mark.group("recovery")
def test_gang_starts_once_pulumi_up_raises_the_limit(platform, safeguard):
    gang = platform.prepare(pytorch_job(4))
    platform.up(
        {
            "pools": {"h100": {"maxNodes": 2}},
            "teams": {"research": {"quota": {"h100": 2}}, "vision": {"quota": None}},
        }
    )
    platform.warm(2)
    job = platform.create(gang)
    wait_for(lambda: platform.is_waiting(job), "the gang to be queued")
    expect_cause(platform, job, "never-fits")
    with platform.without_webhook("reveal", when=not safeguard):
        platform.up()
        assert platform.starts(job, 4, safeguard) == safeguard
        assert platform.launched() == (4 if safeguard else 2)
        assert platform.hides_pods(job) != safeguard
        if not safeguard:
            expect_cause(platform, job, "partial-fit")


def lose_a_node(platform, job):
    """As when an instance dies: the node and its claim go, and the pod is found dead later."""
    pod = next(p for p in platform.cluster.pods(job) if "worker" in p["metadata"]["name"])
    node = pod["spec"]["nodeName"]
    claim = next(c for c in platform.cluster.claims.all() if c["status"]["nodeName"] == node)
    platform.vanish(platform.cluster.all_nodes.get(node))
    platform.vanish(claim)
    return lambda: all(p["spec"]["nodeName"] != node for p in platform.cluster.pods(job, "Running"))


@on_both
@pytest.mark.group("recovery")
def test_gangs_run_again_after_losing_a_node(platform, safeguard):
    """The PyTorchJob needs its restart policy. Each restarts whole, onto warm nodes."""
    torch = platform.prepare(pytorch_job(4, "torch"), "research")
    if not safeguard:
        for role in torch["spec"]["pytorchReplicaSpecs"].values():
            role["restartPolicy"] = "Never"
    jobs = [platform.create(torch)]
    if platform.is_volcano:
        # Without the guard the two must not share a pool, or one would take the other's free nodes.
        jobs.append(platform.submit(volcano_job(4), "robotics"))
    assert all(platform.runs(job, 4) for job in jobs)

    with platform.without_webhook("reveal", when=not safeguard):
        for has_ended in [lose_a_node(platform, job) for job in jobs]:
            wait_for(has_ended, "Kubernetes to end the lost node's pod", within=150)
        assert [platform.starts(job, 4, safeguard) for job in jobs] == [safeguard] * len(jobs)
        assert platform.launched() == (5 if safeguard else 4) * len(jobs)
        assert all(platform.hides_pods(job) != safeguard for job in jobs[1:])
        for job, cause in zip(() if safeguard else jobs, ["failed", "partial-fit"], strict=False):
            expect_cause(platform, job, cause)


@pytest.mark.parametrize(
    ("scheduler", "name", "pools"),
    [
        *((one, "pytorchjob", ["h100"] * 4) for one in ("volcano", "yunikorn")),
        *((one, "tfjob", ["h100", "h100", "h100-helpers"]) for one in ("volcano", "yunikorn")),
        ("volcano", "volcano-pytorch", ["h100"] * 3),
    ],
)
def test_example_runs_to_its_end(platform, name, pools):
    job = platform.submit(example(name))
    assert platform.runs(job, len(pools))
    assert platform.pools_of(job) == pools
    assert platform.launched() == len(pools)
    platform.cluster.finish(job)
    wait_for(lambda: platform.cluster.has_succeeded(job), "the job to succeed")


def test_volcano_job_pods_know_their_peers(platform):
    job = platform.submit(volcano_job(3, "resnet"))
    assert platform.runs(job, 3)
    seen = {}
    for pod in platform.cluster.pods(job):
        env = {item["name"]: item.get("value") for item in pod["spec"]["containers"][0]["env"]}
        seen[pod["metadata"]["name"]] = (env["MASTER_ADDR"], env["WORLD_SIZE"], env["RANK"])
    master = "resnet-master-0.resnet"
    assert seen == {
        "resnet-master-0": (master, "3", "0"),
        "resnet-worker-0": (master, "3", "1"),
        "resnet-worker-1": (master, "3", "2"),
    }
    # That address resolves only through the headless Service of the job's name.
    assert platform.api.get("v1", "Service", "resnet", "research")["spec"]["clusterIP"] == "None"


def test_volcano_mpi_job_frees_its_workers_when_the_master_ends(platform):
    job = platform.submit(volcano_job(3, plugin="mpi"))
    assert platform.runs(job, 3)
    master = platform.cluster.all_pods.get("train-master-0", "research")
    platform.api.patch(master, {"status": {"phase": "Succeeded"}}, "status")
    wait_for(lambda: platform.cluster.has_succeeded(job), "the job to complete")
    wait_for(lambda: not platform.cluster.pods(job, "Running"), "the workers to go")


@on_both
def test_mpi_job_that_takes_all_gpus_starts(platform, safeguard):
    with platform.with_quota({"h100-helpers": 0}, when=not safeguard):
        job = platform.submit(example("mpijob"))
        assert platform.starts(job, 5, safeguard) == safeguard
        assert bool(platform.launched()) == safeguard
        if not safeguard:
            expect_cause(platform, job, "never-fits")
    if safeguard:
        pods = {pod["metadata"]["name"]: pod for pod in platform.cluster.pods(job)}
        launcher = platform.cluster.all_nodes.get(pods["allreduce-launcher"]["spec"]["nodeName"])
        assert GPU not in launcher["status"]["allocatable"]
        assert (platform.launched("h100"), platform.launched("h100-helpers")) == (4, 1)


@on_both
@pytest.mark.parametrize("pool", ["cpu", "h100"])
def test_pods_that_request_nothing_start(platform, pool):
    """Volcano leaves such a pod out of its gang, unless the guard gives it a request."""
    plain = example("tfjob")
    for pod in templates(plain)[: 2 if pool == "cpu" else 1]:
        del pod["spec"]["containers"][0]["resources"]
    job = platform.submit(plain)
    assert platform.runs(job, 3)
    assert platform.launched(pool) == (1 if pool == "cpu" else 2)


@on_both
def test_small_pods_share_nodes(platform):
    """Also onto warm nodes, so that they leave whole ones for the next gang."""
    platform.warm(3)
    job = platform.submit(pytorch_job(4, gpus=4))
    assert platform.runs(job, 4)
    assert len({pod["spec"]["nodeName"] for pod in platform.cluster.pods(job)}) == 2
    assert platform.launched() == 3


def test_gang_that_needs_a_dependent_task_never_starts(platform):
    """The ground for the rule gang-no-depends-on."""
    gang = platform.prepare(volcano_job(2, "dependent"))
    gang["spec"]["tasks"][1]["dependsOn"] = {"name": ["master"]}
    job = platform.create(gang)
    wait_for(lambda: platform.cluster.pods(job), "the first task's pod")
    assert not becomes_true(lambda: platform.cluster.pods(job, "Running"), STALL_SECONDS)
    assert len(platform.cluster.pods(job)) == 1
    expect_cause(platform, job, "misconfigured")
