"""What prepare does for Ray and Spark, on either scheduler."""

import pytest
import yaml

from pulumi_batchml.check.rules.finding import RefusedError
from pulumi_batchml.commands.prepare.prepare import prepare
from pulumi_batchml.core.jobs.kinds import kind_of
from pulumi_batchml.core.kube.objects import merge_patch
from pulumi_batchml.core.kube.source import Source
from pulumi_batchml.core.model import labels
from pulumi_batchml.errors import InputError
from pulumi_batchml.integrations.schedulers.yunikorn.keys import (
    YUNIKORN_APP_ID,
    YUNIKORN_TASK_GROUP,
    YUNIKORN_TASK_GROUPS,
)
from tests.support.builders import (
    GPU,
    data_job,
    prepared,
    pytorch_job,
    renamed,
    spec,
    spec_on,
    task_groups,
    template,
    view,
)
from tests.support.stacks import FSX

on_both = pytest.mark.parametrize("scheduler", ["volcano", "yunikorn"])
MIXED = {"pools": {"cpu": {"capacityTypes": ["spot", "on-demand"]}}}


def bought_as(job):
    roles = (job["spec"][role]["nodeSelector"] for role in ("driver", "executor"))
    return [selector.get(labels.CAPACITY_TYPE) for selector in roles]


@on_both
def test_a_ray_job_ends_and_its_head_and_submitter_are_helpers(scheduler):
    job = prepared(data_job("rayjob", shutdownAfterJobFinishes=False), spec_on(scheduler))["spec"]
    assert job["shutdownAfterJobFinishes"] is True
    for pod in (job["submitterPodTemplate"], job["rayClusterSpec"]["headGroupSpec"]["template"]):
        assert pod["spec"]["nodeSelector"] == {labels.POOL: "h100-helpers"}
        assert pod["spec"]["containers"][0]["image"] == "rayproject/ray:2.52.0-gpu"


def test_deletion_rules_stand_in_for_the_shutdown():
    rule = {"policy": "DeleteCluster", "condition": {"jobStatus": "SUCCEEDED"}}
    job = prepared(
        data_job("rayjob", deletionStrategy={"deletionRules": [rule]}), spec_on("volcano")
    )
    assert "shutdownAfterJobFinishes" not in job["spec"]


def test_replicas_become_those_that_kuberay_makes():
    job = data_job("raycluster", enableInTreeAutoscaling=False)
    job["spec"]["workerGroupSpecs"][0]["replicas"] = 9
    assert prepared(job, spec_on("volcano"))["spec"]["workerGroupSpecs"][0]["replicas"] == 4


@on_both
@pytest.mark.parametrize(
    ("job", "message"),
    [
        (
            data_job("rayjob", rayClusterSpec=None, clusterSelector={"ray.io/cluster": "a"}),
            "rayjob-mode-unsupported.*clusterSelector.*rayClusterSpec instead",
        ),
        (
            data_job("rayjob", submissionMode="SidecarMode", submitterPodTemplate=template(0)),
            "ray-spec-valid.*submitterPodTemplate in SidecarMode",
        ),
        (
            data_job("rayjob", submissionMode="InteractiveMode", backoffLimit=1),
            "has a backoffLimit",
        ),
        (renamed(data_job("rayjob"), "a" * 48), "shorten it by 1"),
    ],
    ids=["borrowed", "sidecar", "interactive", "name"],
)
def test_what_kuberay_does_not_support_is_refused(scheduler, job, message):
    with pytest.raises(RefusedError, match=f"(?s){message}"):
        prepared(job, spec_on(scheduler))


def test_a_submitter_that_could_not_find_its_gang_is_refused():
    head = {"headGroupSpec": {"headService": {"metadata": {"name": "own"}}}}
    job = data_job("rayjob", rayClusterSpec=head)
    assert prepared(job, spec_on("volcano"))
    with pytest.raises(InputError, match="or use SidecarMode"):
        prepared(job, spec_on("yunikorn"))


def test_a_platform_without_the_operator_says_so():
    with pytest.raises(InputError, match="add ray to operators"):
        prepared(data_job("rayjob"), spec())


def test_sparks_whole_size_is_reserved_on_volcano():
    job = data_job("spark-gpu", batchSchedulerOptions={"resources": {"cpu": 1}})
    # Python adds 40%: 8g gives 11,468 MiB, and 400g gives 573,440.
    assert prepared(job, spec_on("volcano"))["spec"]["batchSchedulerOptions"] == {
        "queue": "research-h100",
        "resources": {"cpu": "194", "memory": f"{11_468 + 4 * 573_440}Mi", GPU: "16"},
    }


def test_spark_gets_our_task_groups_on_yunikorn_and_not_the_operators():
    sidecar = {"name": "logs", "image": "logs", "resources": {"requests": {"cpu": "500m"}}}
    plain = data_job("spark-gpu", batchScheduler="yunikorn", executor={"sidecars": [sidecar]})
    done = prepare(Source("job.yaml", yaml.safe_dump(plain)), view(spec_on("yunikorn")))
    job = yaml.safe_load(done.text)["spec"]
    assert done.notes == ["SparkApplication/featurize: removed spec.batchScheduler"]
    executors = task_groups(job["driver"])["executor"]
    assert executors["minMember"] == 4
    assert executors["minResource"] == {"cpu": "48500m", "memory": "560Gi", GPU: "4"}


@on_both
def test_driver_is_on_demand_and_executors_are_on_spot_only_if_asked(scheduler):
    platform, job = spec_on(scheduler, MIXED), data_job("spark")
    assert bought_as(prepared(job, platform)) == ["on-demand", "on-demand"]
    assert bought_as(prepared(job, platform, spot=True)) == ["on-demand", "spot"]
    all_spot = data_job("spark", nodeSelector={labels.CAPACITY_TYPE: "spot"})
    assert bought_as(done := prepared(all_spot, platform)) == ["on-demand", "spot"]
    assert "nodeSelector" not in done["spec"]
    assert bought_as(prepared(job, spec_on(scheduler))) == [None, None]


def test_a_driver_on_demand_is_a_node_besides_its_executors_on_spot():
    one_node = spec_on("volcano", merge_patch(MIXED, {"pools": {"cpu": {"maxNodes": 1}}}))
    assert prepared(data_job("spark"), one_node)
    with pytest.raises(RefusedError, match="needs 2 whole nodes"):
        prepared(data_job("spark"), one_node, spot=True)


@pytest.mark.parametrize(("types", "spot"), [(["spot"], False), (["on-demand"], True)])
def test_a_pool_without_the_capacity_type_is_refused(types, spot):
    platform = spec_on("volcano", {"pools": {"cpu": {"capacityTypes": types}}})
    with pytest.raises(RefusedError, match=labels.CAPACITY_TYPE):
        prepared(data_job("spark"), platform, spot=spot)


def test_spot_is_only_for_pods_that_a_job_can_lose():
    with pytest.raises(InputError, match="only for Spark's executors"):
        prepared(pytorch_job(), spec(), spot=True)


def test_spark_gets_the_teams_account_and_volumes():
    volumes = {"teams": {"research": {"volumes": {"scratch": FSX | {"mountPath": "/scratch"}}}}}
    job = prepared(data_job("spark"), spec_on("volcano", volumes))["spec"]
    assert job["driver"]["serviceAccount"] == labels.JOBS_ACCOUNT
    (volume,) = job["volumes"]
    for role in ("driver", "executor"):
        assert job[role]["volumeMounts"] == [{"name": volume["name"], "mountPath": "/scratch"}]


@pytest.mark.parametrize(
    ("fields", "message"), [({"mode": "client"}, "use cluster"), ({"type": "python"}, "Python")]
)
def test_a_mode_or_type_that_spark_cannot_have_here_is_refused(fields, message):
    with pytest.raises(InputError, match=message):
        prepared(data_job("spark", **fields), spec_on("volcano"))


@on_both
def test_a_gpu_group_that_has_no_pods_for_now_still_decides_the_pool(scheduler):
    job = data_job("raycluster", enableInTreeAutoscaling=False)
    job["spec"]["workerGroupSpecs"][0] |= {"replicas": 0, "minReplicas": 0}
    (group,) = prepared(job, spec_on(scheduler))["spec"]["workerGroupSpecs"]
    assert group["template"]["spec"]["nodeSelector"] == {labels.POOL: "h100"}


def test_the_submitter_that_prepare_wrote_follows_the_head_and_the_mode():
    platform = spec_on("volcano")
    job = prepared(data_job("rayjob"), platform)
    job["spec"]["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]["containers"][0]["image"] = (
        "new"
    )
    submitter = prepared(job, platform)["spec"]["submitterPodTemplate"]
    assert submitter["spec"]["containers"][0]["image"] == "new"
    job["spec"]["submissionMode"] = "SidecarMode"
    assert "submitterPodTemplate" not in prepared(job, platform)["spec"]


@on_both
def test_a_job_that_deletes_only_its_workers_frees_its_quota(scheduler):
    rules = [
        {"policy": "DeleteWorkers", "condition": {"jobStatus": status}}
        for status in ("SUCCEEDED", "FAILED")
    ]
    job = data_job("rayjob", deletionStrategy={"deletionRules": rules})
    (option,) = view(spec_on(scheduler)).options(job, kind_of(job))
    assert option.findings == []


def test_sparks_own_container_is_known_by_its_name():
    side = {"name": "side", "image": "logs", "resources": {"requests": {"cpu": "1"}}}
    pod = {"spec": {"containers": [side, {"name": "spark-kubernetes-executor"}]}}
    job = prepared(data_job("spark", executor={"template": pod}), spec_on("yunikorn"))
    assert task_groups(job["spec"]["driver"])["executor"]["minResource"]["cpu"] == "5"


def test_yunikorns_marks_are_removed_wherever_spark_would_find_them():
    one = '[{"name": "executor", "minMember": 1, "minResource": {"cpu": 1}}]'
    conf = {
        f"spark.kubernetes.driver.annotation.{YUNIKORN_TASK_GROUPS}": one,
        f"spark.kubernetes.executor.annotation.{YUNIKORN_TASK_GROUP}": "executor",
    }
    marked = data_job("spark", sparkConf=conf)
    marked["metadata"]["labels"] = {YUNIKORN_APP_ID: "every-run"}
    assert prepared(marked, spec_on("yunikorn")) == prepared(data_job("spark"), spec_on("yunikorn"))


def test_properties_that_the_spark_operator_refuses_become_fields_or_errors():
    conf = {"spark.kubernetes.authenticate.driver.serviceAccountName": "etl"}
    job = prepared(data_job("spark", sparkConf=conf), spec_on("volcano"))["spec"]
    assert (job["driver"]["serviceAccount"], job.get("sparkConf")) == ("etl", {})
    with pytest.raises(InputError, match="the operator's to set"):
        prepared(data_job("spark", sparkConf={"spark.master": "local"}), spec_on("volcano"))


def test_labels_that_are_no_mapping_are_refused():
    with pytest.raises(InputError, match=r"metadata\.labels"):
        prepared(merge_patch(data_job("rayjob"), {"metadata": {"labels": "x"}}), spec_on("volcano"))
