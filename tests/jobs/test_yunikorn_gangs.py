"""What prepare writes for YuniKorn."""

import pytest

from pulumi_batchml.check.rules.finding import errors_in
from pulumi_batchml.core.jobs.kinds import kind_of
from pulumi_batchml.core.kube.documents import parse_documents
from pulumi_batchml.core.kube.objects import dig
from pulumi_batchml.core.kube.resources import parse_resources
from pulumi_batchml.core.kube.source import read_source
from pulumi_batchml.core.model import labels
from pulumi_batchml.errors import InputError
from pulumi_batchml.integrations.schedulers.yunikorn.keys import (
    PLACEHOLDER_OF,
    YUNIKORN_APP_ID,
    YUNIKORN_PARAMETERS,
    YUNIKORN_QUEUE,
)
from pulumi_batchml.integrations.schedulers.yunikorn.task_groups import (
    task_group_of,
    task_groups_of,
)
from tests.support import upstream
from tests.support.builders import (
    GPU,
    data_job,
    example,
    prepared,
    pytorch_job,
    ray_job,
    spec_on,
    task_groups,
    templates,
    view,
    volcano_job,
)
from tests.support.paths import EXAMPLES

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PRIORITIES = {"priorities": {"urgent": 10}}
YUNIKORN, VOLCANO = spec_on("yunikorn", PRIORITIES), spec_on("volcano", PRIORITIES)
PLAIN = {
    **{name: example(name) for name in ("pytorchjob", "tfjob", "mpijob")},
    **{file.stem: data_job(file.stem) for file in (EXAMPLES / "data-jobs").iterdir()},
    "sidecar": data_job("rayjob", submissionMode="SidecarMode"),
}
each_example = pytest.mark.parametrize("plain", PLAIN.values(), ids=PLAIN)


def read(job):
    return kind_of(job).read(job)


@each_example
@pytest.mark.parametrize("platform", [VOLCANO, YUNIKORN], ids=["volcano", "yunikorn"])
def test_one_plain_file_suits_either_scheduler(plain, platform):
    (option,) = view(platform).options(plain, kind_of(plain))
    assert option.findings == []
    assert prepared(option.job, platform) == option.job


@each_example
def test_a_file_that_was_prepared_for_one_scheduler_moves_to_the_other(plain):
    assert prepared(prepared(plain, YUNIKORN), VOLCANO) == prepared(plain, VOLCANO)
    on_volcano = prepared(plain, VOLCANO, priority="urgent")
    assert prepared(on_volcano, YUNIKORN) == prepared(plain, YUNIKORN, priority="urgent")


@each_example
def test_each_placeholder_is_its_pod_in_size_and_place(plain):
    gang = read(prepared(plain, YUNIKORN))
    assert sum(group.members for group in task_groups_of(gang)) == gang.replicas
    for role in gang.roles:
        group = task_group_of(role, gang)
        assert group.size == role.requests
        assert group.spec["annotations"] == {labels.DO_NOT_DISRUPT: "true"}
        assert all(group.spec[key] == role.pod_spec[key] for key in ("nodeSelector", "tolerations"))


def test_placeholders_have_what_prepare_and_the_operator_add():
    worker = templates(prepared(example("mpijob"), YUNIKORN))[-1]
    groups = task_groups(worker)
    assert groups["worker"]["minResource"]["vpc.amazonaws.com/efa"] == "32"
    assert groups["launcher"]["minResource"]["ephemeral-storage"] == "5Gi"
    assert groups["launcher"]["nodeSelector"] == {labels.POOL: "h100-helpers"}


def test_rays_sidecars_and_submitter_are_counted():
    def head(job):
        return {group.name: group.size for group in task_groups_of(read(prepared(job, YUNIKORN)))}

    def size(cpu, mebibytes):
        return parse_resources({"cpu": cpu, "memory": f"{mebibytes}Mi"})

    assert head(PLAIN["rayjob"])["headgroup"] == size("2", 8192)
    assert head(PLAIN["rayjob"])["submittergroup"] == size("500m", 200)
    assert head(PLAIN["sidecar"])["headgroup"] == size("2500m", 8192 + 200)
    assert head(PLAIN["raycluster"])["headgroup"] == size("2500m", 8192 + 512)


def test_a_group_that_may_have_no_pods_is_left_out():
    job = data_job("raycluster")
    job["spec"]["workerGroupSpecs"][0] |= {"minReplicas": 0, "replicas": 1}
    (option,) = view(YUNIKORN).options(job, kind_of(job))
    assert [group.name for group in task_groups_of(read(option.job))] == ["headgroup"]
    assert option.findings == []


def test_names_that_no_placeholder_could_have_are_made_fit():
    job = data_job("raycluster")
    (group,) = job["spec"]["workerGroupSpecs"]
    names = ["Very.Long.Group-Name-One", "very-long-group-name-two"]
    job["spec"]["workerGroupSpecs"] = [group | {"groupName": name} for name in names]
    gang = read(prepared(job, YUNIKORN))
    assert [task_group_of(role, gang).name for role in gang.roles[1:]] == [
        "1-very-long-group-na",
        "2-very-long-group-na",
    ]


def test_timeout_suits_the_kind():
    def seconds(job):
        parameters = read(prepared(job, YUNIKORN)).roles[0].annotations[YUNIKORN_PARAMETERS]
        assert parameters.startswith("gangSchedulingStyle=Hard ")
        return int(parameters.rpartition("=")[2])

    once = pytorch_job()
    for role in once["spec"]["pytorchReplicaSpecs"].values():
        role["restartPolicy"] = "Never"
    assert seconds(PLAIN["spark"]) == 1800
    assert seconds(once) == seconds(pytorch_job()) == seconds(PLAIN["rayjob"]) == 7 * 86_400


def test_groups_follow_a_file_that_is_edited_and_prepared_again():
    job = prepared(pytorch_job(2), YUNIKORN)
    job["spec"]["pytorchReplicaSpecs"]["Worker"]["replicas"] = 5
    assert task_groups(templates(prepared(job, YUNIKORN))[0])["worker"]["minMember"] == 5


def test_placeholders_repel_each_other_and_not_their_pods():
    def repelling(own_labels):
        return {
            "topologyKey": "kubernetes.io/hostname",
            "labelSelector": {"matchLabels": own_labels},
        }

    terms = [repelling({"training.kubeflow.org/job-name": "train"}), repelling({"app": "database"})]
    job = prepared(pytorch_job(2, affinity={"podAntiAffinity": {REQUIRED: terms}}), YUNIKORN)
    groups = task_groups(templates(job)[0])
    own, foreign = groups["worker"]["affinity"]["podAntiAffinity"][REQUIRED]
    own_labels = [group["labels"][PLACEHOLDER_OF] for group in groups.values()]
    assert own["labelSelector"]["matchExpressions"][0]["values"] == own_labels
    assert foreign == terms[1]


def test_placeholders_of_pods_with_a_host_port_keep_apart():
    job = pytorch_job(3, gpus=1)
    templates(job)[1]["spec"]["containers"][0]["ports"] = [{"containerPort": 1, "hostPort": 29500}]
    groups = task_groups(templates(prepared(job, YUNIKORN))[0])
    of_master, of_worker = (
        dig(g, "affinity", "podAntiAffinity", REQUIRED) for g in groups.values()
    )
    assert of_worker[:-1] == of_master
    assert of_worker[-1]["topologyKey"]


def test_placeholders_keep_to_their_tenant_as_their_pods_do():
    pod = templates(prepared(pytorch_job(2, gpus=1), YUNIKORN))[0]
    group = task_groups(pod)["master"]
    assert group["labels"][labels.TENANT] == pod["metadata"]["labels"][labels.TENANT]
    assert group["affinity"] == pod["spec"]["affinity"]


@pytest.mark.parametrize("leaf", ["largest", "upto-2", "pods"])
def test_a_file_that_names_a_slot_is_judged_by_its_quota(leaf):
    quotas = {"pools": {"h100": {"maxNodes": 17}}, "teams": {"research": {"quota": {"h100": 13}}}}
    larger = spec_on("yunikorn", quotas)

    def findings(pods):
        job = prepared(pytorch_job(pods), larger)
        for pod in templates(job):
            pod["metadata"]["labels"][YUNIKORN_QUEUE] += f".{leaf}"
        return [one.rule for one in errors_in(view(YUNIKORN).judge(job, kind_of(job)).findings)]

    assert (findings(12), findings(13)) == ([], ["gang-fits-queue"])


def test_behind_the_gate_a_job_needs_no_id_and_may_time_out():
    job = prepared(pytorch_job(2), YUNIKORN)
    for pod in templates(job):
        del pod["metadata"]["labels"][YUNIKORN_APP_ID], pod["metadata"]["annotations"][labels.RUN]
        parameters = "gangSchedulingStyle=Hard placeholderTimeoutInSeconds=1800"
        pod["metadata"]["annotations"][YUNIKORN_PARAMETERS] = parameters
    assert view(YUNIKORN).judge(job, kind_of(job)).findings == []


def test_a_volcano_job_is_refused():
    with pytest.raises(InputError, match="only volcano runs this kind"):
        prepared(volcano_job(), YUNIKORN)


def test_upstreams_examples_are_prepared_alike_on_both():
    def outcome(job, platform):
        try:
            options = view(platform).options(job, kind_of(job))
        except InputError:
            return None
        return [(option.pool, option.fits, option.fit.nodes) for option in options]

    files = upstream.example_files(upstream.TRAINING_OPERATOR, upstream.KUBERAY, upstream.SPARK)
    jobs = [d.value for f in files for d in parse_documents(read_source(f)) if kind_of(d.value)]
    outcomes = [outcome(job, YUNIKORN) for job in jobs]
    assert outcomes == [outcome(job, VOLCANO) for job in jobs]
    assert sum(bool(one and one[0][1]) for one in outcomes) > 0.8 * len(jobs)
    assert any(GPU in read(job).minimum_requests for job in jobs)


def test_a_ray_service_keeps_the_queue_of_release_0_1_0_so_that_it_is_not_redeployed():
    platform = spec_on("yunikorn")
    job = prepared(ray_job("RayService"), platform)
    queues = {role.labels[YUNIKORN_QUEUE] for role in kind_of(job).read(job).roles}
    assert queues == {"root.research-h100.largest"}
    (again,) = view(platform).options(job, kind_of(job))
    assert (again.job, again.findings) == (job, [])
