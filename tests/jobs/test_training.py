"""What real training needs of a job: what `prepare` gives, and what `check` says without it."""

import copy

import pytest
import yaml

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.finding import RefusedError
from pulumi_batchml.check.rules.registry import TOPICS, run_rules
from pulumi_batchml.commands.prepare.prepare import prepare
from pulumi_batchml.core.jobs.kinds import kind_of
from pulumi_batchml.core.jobs.torchrun import launches
from pulumi_batchml.core.kube.source import Source
from tests.jobs.test_federated import prepared as federated
from tests.support.builders import (
    data_job,
    kubeflow_job,
    prepared,
    pytorch_job,
    spec,
    spec_on,
    template,
    templates,
    train_job,
    view,
    volcano_job,
)

NO_EFA = {"pools": {"h100": {"efa": False}}}
BUCKET = {"teams": {"research": {"buckets": ["runs"]}}}
TORCHRUN = ["torchrun", "train.py"]


def running(job, command, **env):
    for pod in templates(job):
        main(pod)["command"] = list(command)
        values = env | {"PET_NPROC_PER_NODE": "gpu"}
        main(pod)["env"] = [{"name": name, "value": value} for name, value in values.items()]
    return job


def main(pod):
    return pod["spec"]["containers"][0]


def variables(container):
    return {one["name"]: one.get("value") for one in container.get("env", ())}


def workers(pods=4):
    return kubeflow_job("PyTorchJob", {"Worker": (pods, template())})


def elastic(nnodes, pods=4):
    """The shape of AWS's FSDP samples."""
    job = running(workers(pods), ["/usr/local/bin/torchrun", f"--nnodes={nnodes}", "train.py"])
    job["spec"]["elasticPolicy"] = {"minReplicas": 1, "maxReplicas": 64, "metrics": [{}]}
    return job


def tasks(*sizes, plugins=None):
    job = volcano_job()
    listed = [{"name": f"t{i}", "replicas": n, "template": template()} for i, n in enumerate(sizes)]
    return job | {"spec": {"tasks": listed, "plugins": plugins}}


def faults(job):
    """Of its ranks. None of these jobs brings shared memory."""
    rules = [rule for rule in TOPICS["Training"] if rule.id != "gang-shared-memory"]
    return [found.rule for found in run_rules(Snapshot.of([job]), rules)]


def mended(job, platform=None):
    """With what was said of it. The result has no fault, and a second run changes nothing."""
    once = prepare(Source("job.yaml", yaml.safe_dump(job)), view(platform))
    again = prepare(Source("job.yaml", once.text), view(platform))
    assert (again.text, again.notes, again.warnings) == (once.text, [], [])
    return yaml.safe_load(once.text), "\n".join(once.notes)


@pytest.mark.parametrize(
    ("command", "nodes"),
    [
        (["torchrun", "--nnodes", 4, "a.py"], (4, 4)),
        (["torchrun", "--standalone", "--nnode=2:4", "a.py"], (2, 4)),
        (["python", "-m", "torch.distributed.run", "--nnodes=$(N)", "a.py"], (3, 3)),
        (["torchrun", "--nnodes=$N", "a.py"], None),  # No shell expands it.
        (["torchrun", "a.py", "--nnodes=4"], None),  # That is the script's.
        (["env", "PET_NNODES=5", "torchrun", "a.py"], (5, 5)),
        (["sh", "-c", 'cd /a && exec torchrun \\\n  --nnodes "${N}" a.py | tee log'], (3, 3)),
        (["bash", "-ec", "# torchrun --nnodes=9\nwhich torchrun; torchrun --nnodes=2 a"], (2, 2)),
        (["sh", "-c", 'export M=$N; A="--nnodes $M"\ntorchrun $A a.py'], (3, 3)),
        (["sh", "-c", "torchrun --nproc-per-node=$(nproc --all) --nnodes=2 a.py"], (2, 2)),
        (["sh", "-c", "if x; then M=2; else M=4; fi; torchrun --nnodes=$M a.py"], None),
        (["sh", "-c", "torchrun --nnodes=1 prepare.py; torchrun --nnodes=4 a.py"], None),
        (["sh", "-c", "torchrun --nnodes=${UNSET:-2} a.py"], None),  # The image may set it.
        (["sh", "-c", "torchrun --nnodes=2 'a.py"], None),
    ],
)
def test_nnodes_is_read_only_where_it_is_certain(command, nodes):
    job = running(tasks(4), command, N="3")
    found = launches(kind_of(job).read(job))
    assert (found[0].nodes if found else None) == nodes


def test_a_federation_mends_a_job_as_one_cluster_does():
    done, _ = federated(elastic(4))
    assert done["spec"]["elasticPolicy"]["minReplicas"] == 4
    assert "batchml-shm" in str(done)


@pytest.mark.parametrize("job", [pytorch_job(2), volcano_job(2)], ids=["Kubeflow", "Volcano"])
def test_ranks_get_shared_memory_and_leave_their_last_words_on_any_pool(job):
    for pod in templates(mended(job, spec(NO_EFA))[0]):
        assert main(pod)["volumeMounts"] == [{"name": "batchml-shm", "mountPath": "/dev/shm"}]
        assert pod["spec"]["volumes"] == [{"name": "batchml-shm", "emptyDir": {"medium": "Memory"}}]
        assert main(pod)["terminationMessagePolicy"] == "FallbackToLogsOnError"


def test_a_train_job_gets_shared_memory_too():
    assert "/dev/shm" in str(mended(train_job(), spec(NO_EFA | {"operators": ["trainer"]}))[0])


def test_a_ray_service_gets_nothing_that_would_redeploy_it():
    job = data_job("rayservice")
    job["spec"]["rayClusterConfig"]["headGroupSpec"]["template"]["spec"]["hostNetwork"] = True
    text = str(prepared(job, spec_on("volcano", NO_EFA | {"isolation": None})))
    assert [key for key in ("shm", "terminationMessage", "dnsPolicy") if key in text] == []


@pytest.mark.parametrize(
    ("written", "policy"),
    [(None, "ClusterFirstWithHostNet"), ("ClusterFirst", "ClusterFirstWithHostNet"), ("None",) * 2],
)
def test_pods_on_the_nodes_network_keep_the_clusters_names(written, policy):
    job = pytorch_job(2, hostNetwork=True, **{"dnsPolicy": written} if written else {})
    assert faults(job) == ["host-network-dns"] * (written != policy)
    done, _ = mended(job, spec({"isolation": None}))
    assert {pod["spec"]["dnsPolicy"] for pod in templates(done)} == {policy}


@pytest.mark.parametrize(
    ("command", "fault"),
    [(TORCHRUN, "torchrun-ranks-meet"), (["./run.sh"], "pytorch-workers-no-address")],
)
def test_workers_without_a_master_are_given_ranks(command, fault):
    job = running(workers(2), command)
    assert faults(job) == [fault]
    done, said = mended(job)
    assert "given ranks" in said
    done["spec"]["pytorchReplicaSpecs"]["Worker"]["replicas"] = 3
    env = variables(main(templates(prepared(done))[0]))
    assert (env["MASTER_ADDR"], env["WORLD_SIZE"]) == ("$(BATCHML_JOB)-worker-0", "3")


@pytest.mark.parametrize(
    "job",
    [
        running(workers(), ["torchrun", "--rdzv-backend=etcd", "--rdzv-endpoint=etcd:2379", "a"]),
        running(workers(), ["torchrun", "--standalone", "--nnodes=1", "a.py"]),
        running(workers(), ["./run.sh"], MASTER_ADDR="mine"),
        running(tasks(4), ["torchrun", "--standalone", "--nnodes=1", "a.py"]),
        running(tasks(4), ["sh", "-c", "torchrun $FROM_THE_IMAGE a.py"]),
        running(pytorch_job(), TORCHRUN),
    ],
)
def test_ranks_that_are_arranged_stay_as_they_are(job):
    assert faults(job) == []
    for before, after in zip(templates(job), templates(prepared(job)), strict=True):
        assert variables(main(after)) == variables(main(before))
        assert main(after)["command"] == main(before)["command"]


def test_one_volcano_task_of_torchruns_gets_names_and_ranks():
    job = running(tasks(3), TORCHRUN)
    assert faults(job) == ["torchrun-ranks-meet"]
    done, _ = mended(job)
    env = variables(main(templates(done)[0]))
    assert (env["MASTER_ADDR"], env["PET_NNODES"]) == ("$(BATCHML_JOB)-t0-0.$(BATCHML_JOB)", "3")
    assert done["spec"]["plugins"] == {"svc": []}


@pytest.mark.parametrize("command", [TORCHRUN, ["sh", "-c", "cd /a\nexec torchrun train.py\n"]])
@pytest.mark.parametrize("job", [tasks(2, 1), volcano_job(3)], ids=["bare", "plugin"])
def test_torchrun_is_told_what_volcanos_plugin_sets(job, command):
    job = running(copy.deepcopy(job), command)
    assert faults(job) == ["torchrun-ranks-meet"]
    done, said = mended(job)
    assert done["spec"]["plugins"]["pytorch"] in ([], ["--master=t1", "--worker=t0"])
    flags = "--nnodes=$(WORLD_SIZE) --node_rank=$(RANK) --master_addr=$(MASTER_ADDR) --master_port"
    assert all(f"torchrun {flags}" in " ".join(main(pod)["command"]) for pod in templates(done))
    assert "changed spec.tasks[0].template.spec.containers[0].command" in said


@pytest.mark.parametrize(
    ("job", "words"),
    [
        (elastic(8), "--nnodes=8 but has only 4 pods"),
        (elastic("1:2"), "of which 2 will never join"),
        (running(tasks(2, 2), ["torchrun", "--nnodes=4", "a.py"]), "will never meet"),
        (running(pytorch_job(), ["torchrun", "--standalone", "a.py"]), "remove --standalone"),
        (running(pytorch_job(), ["torchrun", "--master-addr=localhost", "a.py"]), "never meet"),
    ],
)
def test_ranks_that_can_never_meet_are_refused(job, words):
    with pytest.raises(RefusedError, match=words):
        prepared(job)


def test_the_operators_world_size_counts_processes_and_not_nodes():
    job = running(pytorch_job(2), ["torchrun", "--nnodes=$(WORLD_SIZE)", "a.py"])
    assert faults(job) == []
    job["spec"]["nprocPerNode"] = "8"
    assert faults(job) == ["torchrun-nnodes-match"]


def test_a_train_jobs_own_command_is_judged():
    job = train_job(4)
    job["spec"]["trainer"]["command"] = ["torchrun", "--nnodes=2", "a.py"]
    with pytest.raises(RefusedError, match="2 will never join"):
        prepared(job, spec({"operators": ["trainer"]}))


@pytest.mark.parametrize(("nnodes", "fewest", "most"), [(4, 4, 4), ("2:4", 2, 4)])
@pytest.mark.parametrize("was_prepared", [False, True])
def test_an_elastic_policy_follows_nnodes(nnodes, fewest, most, was_prepared):
    job = elastic(nnodes)
    if was_prepared:
        job["spec"]["runPolicy"] = {"schedulingPolicy": {"minAvailable": 1}}
    assert faults(job) == ["gang-min-below-nnodes" if was_prepared else "elastic-policy-outranked"]
    done, said = mended(job)
    policy, gang = done["spec"]["elasticPolicy"], kind_of(done).read(done)
    assert (policy["minReplicas"], policy["maxReplicas"], gang.minimum) == (fewest, most, fewest)
    assert gang.is_elastic == (fewest < most)
    assert f"changed spec.elasticPolicy.minReplicas from 1 to {fewest}" in said


def test_a_volcano_jobs_minimum_follows_nnodes():
    job = running(tasks(4), TORCHRUN, PET_NNODES="4")
    job["spec"]["minAvailable"] = job["spec"]["tasks"][0]["minAvailable"] = 1
    assert "gang-min-below-nnodes" in faults(job)
    done, _ = mended(job)
    assert (done["spec"]["minAvailable"], done["spec"]["tasks"][0]["minAvailable"]) == (4, 4)


def test_pods_that_wait_for_others_pull_their_image_first():
    done, _ = mended(pytorch_job())
    master, worker = (pod["spec"] for pod in templates(done))
    assert "initContainers" not in master
    assert [one["image"] for one in worker["initContainers"]] == ["trainer"]
    sizes = [[r.requests for r in kind_of(done).read(job).roles] for job in (done, without(done))]
    assert sizes[0] == sizes[1]

    worker["containers"][0]["image"] = "newer"
    assert [one["image"] for one in templates(prepared(done))[1]["spec"]["initContainers"]] == [
        "newer"
    ]
    worker["containers"][0]["command"] = ["/usr/bin/python3.12", "train.py"]
    (puller,) = templates(prepared(done))[1]["spec"]["initContainers"]
    assert puller["command"] == ["/usr/bin/python3.12", "-c", ""]
    own = {"name": "own", "image": "newer", "command": ["python", "-V"]}
    worker["initContainers"].append(own)
    assert templates(prepared(done))[1]["spec"]["initContainers"] == [own]


def without(job):
    job = copy.deepcopy(job)
    for pod in templates(job):
        pod["spec"].pop("initContainers", None)
    return job


@pytest.mark.parametrize(
    ("identity", "first"),
    [("podIdentity", "AWS_CONTAINER_CREDENTIALS_FULL_URI;"), ("irsa", "AWS_ROLE_ARN;")],
)
def test_mpirun_passes_on_the_teams_credentials(identity, first):
    cluster = {"identity": identity}
    platform = spec(BUCKET | NO_EFA | {"operators": ["trainer"], "cluster": cluster})
    launcher, worker = templates(mended(volcano_job(plugin="mpi"), platform)[0])
    trainer = mended(train_job(runtime="mpi"), platform)[0]["spec"]["trainer"]
    assert variables(main(launcher)) == variables(trainer)
    assert variables(trainer)["OMPI_MCA_mca_base_env_list_internal"].startswith(first)
    assert variables(main(worker)) == {}


def test_no_credentials_are_passed_on_where_that_would_break_mpirun_or_has_no_use():
    own_list = running(volcano_job(plugin="mpi"), ["mpirun", "--mca", "mca_base_env_list", "A"])
    assert "list_internal" not in str(prepared(own_list, spec(BUCKET)))
    assert "_MCA_" not in str(prepared(volcano_job(plugin="mpi")))
    by_exec = kubeflow_job("MPIJob", {"Launcher": (1, template(0)), "Worker": (2, template())})
    assert "AWS_" not in str(prepared(by_exec, spec(BUCKET)))


@pytest.mark.parametrize(
    ("image", "is_known"),
    [
        (None, True),
        ("mirror.example.com/docker.io/pytorch/pytorch@sha256:ab", True),
        ("ours.example.com/pytorch/pytorch:efa", False),
        ("pytorch/pytorch-efa", False),
    ],
)
def test_an_efa_pool_warns_of_stock_images_that_cannot_use_it(image, is_known):
    job = train_job()
    job["spec"]["trainer"]["image"] = image
    for pools, is_due in (({}, is_known), (NO_EFA, False)):
        (option,) = view(spec(pools | {"operators": ["trainer"]})).options(job, kind_of(job))
        assert [found.rule for found in option.findings] == ["efa-image-lacks-plugin"] * is_due


def test_open_mpi_5_is_told_of_an_mpi_jobs_workers_unless_the_job_does_so():
    job = kubeflow_job("MPIJob", {"Launcher": (1, template(0)), "Worker": (2, template())})
    main(templates(job)[0])["env"] = [{"name": "PRTE_MCA_plm_ssh_agent", "value": "/own.sh"}]

    launcher, worker = templates(prepared(prepared(job)))

    assert main(launcher)["env"] == [
        {"name": "PRTE_MCA_plm_ssh_agent", "value": "/own.sh"},
        {"name": "PRTE_MCA_prte_default_hostfile", "value": "/etc/mpi/hostfile"},
    ]
    assert "PRTE" not in str(worker)
