"""Repositories that hold templates, several clusters, and examples that have nothing in common."""

import json
import random
import shutil
from pathlib import Path

import pytest
import yaml

from pulumi_batchml.core.kube.objects import dig
from tests.cli.checking import batchml, found, report, rules, verdicts, write
from tests.kube.test_manifests import paths_in
from tests.rules.cases.case import VOLCANO
from tests.rules.cases.unpinned import ANYWHERE, GENERAL
from tests.support import clusters as c
from tests.support.paths import REPORTED_FAILURES

SMALL_QUEUE, JOB = c.queue(gpus=2), c.vcjob()
WITHOUT_QUEUE = [one for one in VOLCANO if one["kind"] != "Queue"]
CRAMPED = [*WITHOUT_QUEUE, SMALL_QUEUE]
TEMPLATE = "apiVersion: v1\nkind: Service\nmetadata:\n  name: {{ .Release.Name }}\n"


@pytest.fixture(autouse=True)
def repository(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def put(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def settings(**keys):
    put(".batchml.yaml", yaml.safe_dump(keys))


def errors(*arguments):
    return [(rule, file) for severity, rule, file in found(*arguments) if severity == "error"]


def test_chart_templates_and_other_tools_files_are_skipped_and_counted():
    put("chart/Chart.yaml", "apiVersion: v2\nname: demo\n")
    put("chart/templates/deep/service.yaml", TEMPLATE)
    put("stack.yaml", "Resources:\n  A: !Sub |\n    apiVersion: v1\n    kind: Pod\n")
    put("arm.json", '{\n  // Azure\n  "apiVersion": "2024-01-01", "kind": "a"\n  "b"}')
    put("helmfile.yaml", "apiVersion: v1\nreleases:\n{{ range .a }}\n- b: {kind: c}\n{{ end }}\n")
    for path, skipped in ((".", 5), ("chart/templates", 1)):
        status, document = report(path)
        assert (status, document["findings"], document["summary"]["skipped"]) == (0, [], skipped)


@pytest.mark.parametrize(
    "text",
    [
        TEMPLATE,
        "apiVersion: v1\nkind: Service\nmetadata:\n  name: #@ data.values.name\n",
        "apiVersion: v1\nkind: Service\nmetadata: {name: ${NAME}}\n",
        "apiVersion: v1\nkind: Service\nmetadata:\n  name: a\n${PORTS}\nspec: {}\n",
        "apiVersion: v1\nkind: Service\n%{ if open }\nspec: {}\n%{ endif }\n",
    ],
)
def test_a_template_is_undecided_in_a_folder_and_an_error_by_name(text):
    put("service.yaml", text)
    assert (report(".")[0], found(".")) == (0, [("undecided", "file-readable", "service.yaml")])
    named = batchml("check", "service.yaml")
    assert (named.exit_code, "unrendered template" in named.output) == (2, True)


def test_a_broken_manifest_in_a_folder_still_fails():
    put("service.yaml", "apiVersion: v1\nkind: Service\nmetadata:\n  name: a\n b: c\n")
    assert rules(".") == (2, ["file-readable"])


@pytest.mark.parametrize("value", ["$N", "${N}", "${N:-2}", "{{ n }}", "{{inputs.n}}"])
@pytest.mark.parametrize(
    "path",
    [
        "spec.tasks.0.replicas",
        "spec.queue",
        "spec.tasks.0.template.spec.nodeSelector.pool",
        "spec.tasks.0.template.spec.containers.0.resources.requests.memory",
    ],
)
def test_a_value_still_to_be_filled_in_is_unknown(path, value):
    write("all.yaml", *VOLCANO, c.edited(JOB, path, value))
    status, document = report("all.yaml", "--strict")
    assert (status, "fits" in [gang["fit"] for gang in document["gangs"]]) == (0, False)
    assert any(f"unrendered template {value}" in one["problem"] for one in document["findings"])


def test_variables_that_a_shell_expands_change_nothing():
    container = {"image": "${REGISTRY}/train", "command": ["sh", "-c", "run $ARGS"]}
    write("all.yaml", *VOLCANO, c.vcjob(template=c.pod(container=container), name="$NAME"))
    assert (found("all.yaml"), verdicts("all.yaml")) == ([], {"Job/$NAME": "fits"})


def workflow(kind, job, action="create"):
    text = yaml.safe_dump(json.loads(json.dumps(job))).replace("COUNT", "{{inputs.parameters.n}}")
    manifest = "".join(f"          {line}\n" for line in text.splitlines())
    return (
        f"apiVersion: argoproj.io/v1alpha1\nkind: {kind}\nmetadata: {{name: flow}}\nspec:\n"
        f"  templates:\n    - resource:\n        action: {action}\n        manifest: |\n{manifest}"
    )


@pytest.mark.parametrize("kind", ["Workflow", "WorkflowTemplate", "CronWorkflow"])
def test_jobs_in_argo_workflows_are_checked_at_their_lines(kind):
    write("platform.yaml", *VOLCANO)
    put("flow.yaml", text := workflow(kind, c.vcjob(minAvailable="all")))
    (finding,) = report(".")[1]["findings"]
    assert finding["rule"] == "object-valid"
    assert text.splitlines()[finding["line"] - 1].strip() == "minAvailable: all"

    put("flow.yaml", workflow(kind, c.vcjob("COUNT")))
    assert {severity for severity, _, _ in found(".")} == {"undecided"}
    put("flow.yaml", workflow(kind, c.vcjob(9), "delete"))
    assert found(".") == []


@pytest.mark.parametrize(
    ("queue", "job", "arguments", "is_sure"),
    [
        ("a/all.yaml", "a/job.yaml", ["."], True),
        ("a/all.yaml", "b/job.yaml", ["a", "b"], True),
        ("cluster/all.yaml", "jobs/ml/job.yaml", ["."], True),
        ("examples/a/all.yaml", "examples/b/job.yaml", [".", "--complete"], True),
        ("examples/a/all.yaml", "examples/b/job.yaml", ["."], False),
        ("cluster/all.yaml", "tests/job.yaml", ["."], False),
    ],
)
def test_an_error_needs_objects_that_belong_together(queue, job, arguments, is_sure):
    write(queue, *CRAMPED, c.daemon_set())
    write(job, JOB)
    assert found(*arguments) == [("error" if is_sure else "warning", "gang-fits-queue", job)]
    assert verdicts(*arguments) == {"Job/train": "cannot fit" if is_sure else "undecided"}


def test_a_stray_queue_gives_no_error_and_its_file_is_named():
    write("a/queue.yaml", SMALL_QUEUE)
    write("b/job.yaml", JOB)
    assert errors(".") == []
    assert "with: Queue/training (a/queue.yaml:1)" in batchml("check", ".").output
    assert "a/queue.yaml:1" in batchml("check", ".", "--format=github").output
    assert report(".")[1]["findings"][0]["relatedPlaces"][0]["file"] == "a/queue.yaml"
    (run,) = json.loads(batchml("check", ".", "--format=sarif").stdout)["runs"]
    assert "a/queue.yaml" in json.dumps(run["results"][0]["relatedLocations"])


def test_an_example_keeps_its_queue_and_its_own_errors():
    write("own.yaml", SMALL_QUEUE, c.vcjob(name="own"))
    write("other.yaml", JOB, c.vcjob(name="wrong", minAvailable=5))
    assert errors(".") == [
        ("gang-min-exceeds-replicas", "other.yaml"),
        ("gang-fits-queue", "own.yaml"),
    ]


@pytest.mark.parametrize(("small", "large"), [("dev", "prod"), ("prod", "dev")])
def test_each_job_meets_the_nearest_object_of_a_name(small, large):
    write(f"{small}/platform.yaml", *CRAMPED)
    write(f"{large}/platform.yaml", *VOLCANO)
    for name in (small, large):
        write(f"{name}/job.yaml", c.vcjob(name=name))
    assert found(".") == [("error", "gang-fits-queue", f"{small}/job.yaml")]
    assert verdicts(".") == {f"Job/{small}": "cannot fit", f"Job/{large}": "fits"}

    write("jobs/shared.yaml", JOB)
    assert "object-defined-twice" in rules(".")[1]
    assert errors(".") == [("gang-fits-queue", f"{small}/job.yaml")]


def test_named_clusters_are_each_checked_whole():
    write("base/platform.yaml", *VOLCANO)
    write("envs/dev/queue.yaml", SMALL_QUEUE)
    write("jobs/job.yaml", JOB)
    write("old/job.yaml", c.vcjob(name="wrong", minAvailable=5))
    dev, prod = ["base", "envs/d*", "jobs"], ["base", "jobs/*.yaml"]
    settings(clusters={"dev": {"paths": dev}, "prod": {"paths": prod}})
    _, document = report(".")
    decided = [one for one in document["findings"] if one["severity"] != "undecided"]
    assert [(one["severity"], one["rule"], one.get("clusters")) for one in decided] == [
        ("error", "gang-fits-queue", ["dev"]),
        ("error", "gang-min-exceeds-replicas", None),
    ]
    fits = [(gang.get("cluster"), gang["fit"]) for gang in document["gangs"]]
    assert fits == [("dev", "cannot fit"), ("prod", "fits"), (None, "cannot fit")]

    write("new.yaml", c.vcjob(9, name="new"))
    assert "in: dev, prod" not in batchml("check", "base", "envs", "new.yaml").output
    assert errors("base", "envs", "new.yaml") == [("gang-fits-queue", "new.yaml")] * 2


@pytest.mark.parametrize(
    ("cluster", "text"),
    [
        ({"complete": True}, "clusters.dev: names no file"),
        ({"paths": ["platfrom"]}, "platfrom, among the paths of a cluster, matches no file"),
        ({"kustomize": ["."]}, "has no kustomization.yaml"),
    ],
)
def test_a_cluster_needs_files(cluster, text):
    settings(clusters={"dev": cluster})
    result = batchml("check", ".")
    assert (result.exit_code, text in result.output) == (2, True)


def test_what_bears_on_no_job_does_not_split_a_cluster():
    write("cluster/all.yaml", *CRAMPED)
    write("cluster/smoke.yaml", c.obj("v1", "Pod", "smoke", spec=c.pod({})["spec"]))
    for name in ("a", "b"):
        write(f"{name}/config.yaml", c.obj("v1", "ConfigMap", "config", data={"name": name}))
    write("jobs/doc-classifier/job.yaml", JOB)
    assert errors(".") == [("gang-fits-queue", "jobs/doc-classifier/job.yaml")]


def test_a_job_fits_only_on_what_surely_goes_with_it():
    write("jobs/job.yaml", JOB)
    write("examples/platform.yaml", *VOLCANO)
    assert verdicts(".") == {"Job/train": "undecided"}
    write("prod/platform.yaml", *CRAMPED)
    write("staging/platform.yaml", *VOLCANO)
    assert verdicts(".") == {"Job/train": "undecided"}
    assert "may be meant for another cluster" in report(".")[1]["notes"][0]
    assert verdicts("jobs", "staging") == {"Job/train": "fits"}


@pytest.mark.parametrize(
    ("keys", "answer"),
    [
        ({"images": [{"name": "trainer", "newTag": "2"}]}, "fits"),
        ({"patches": [{"target": {"kind": "Service"}, "patch": "[]"}]}, "fits"),
        ({"patches": [{"target": {"name": "tr.*"}, "patch": "[]"}]}, "undecided"),
        ({"patches": [{"patch": yaml.safe_dump(c.obj("x/v1", "Job", "train"))}]}, "undecided"),
        ({"patchesJson6902": [{"target": {"kind": "Queue"}, "path": "a.json"}]}, "undecided"),
        ({"namespace": "other"}, "undecided"),
    ],
)
def test_a_kustomization_clouds_what_it_changes(keys, answer):
    write("all.yaml", *VOLCANO, JOB)
    put("kustomization.yaml", yaml.safe_dump({"resources": ["all.yaml"], **keys}))
    assert verdicts(".") == {"Job/train": answer}


def test_an_error_that_a_patch_may_mend_is_a_warning():
    write("all.yaml", *CRAMPED, JOB)
    write("larger.yaml", c.queue())
    put("kustomization.yaml", "resources: [all.yaml]\npatches: [{path: larger.yaml}]\n")
    assert found(".") == [("warning", "gang-fits-queue", "all.yaml")]


def test_a_namespace_that_is_still_to_be_filled_in_may_be_any():
    quota = c.obj("v1", "ResourceQuota", "few", "ml", spec={"hard": {"pods": 1}})
    write("all.yaml", *VOLCANO, quota, c.edited(JOB, "metadata.namespace", "$NAMESPACE"))
    assert verdicts("all.yaml") != {"Job/train": "fits"}


@pytest.mark.parametrize(
    "step",
    [
        {"resource": {"action": "create", "manifestFrom": {"artifact": {"name": "job"}}}},
        {"resource": {"action": "apply", "manifest": "{{inputs.parameters.job}}"}},
        {"resource": {"action": "apply", "manifest": "kind: Job\n{{inputs.parameters.a}}\nb: c"}},
        {"container": {"resources": {"limits": {c.GPU: 64}}}},
    ],
)
def test_an_argo_step_that_cannot_be_judged_is_undecided(step):
    write("flow.yaml", c.obj("argoproj.io/v1alpha1", "Workflow", "a", spec={"templates": [step]}))
    assert found("flow.yaml") == [("undecided", "kind-not-read", "flow.yaml")]


@pytest.fixture
def overlay():
    write("base/all.yaml", *VOLCANO, JOB)
    put("base/kustomization.yaml", "resources: [all.yaml]\n")
    write("dev/smaller.yaml", SMALL_QUEUE)
    put("dev/kustomization.yaml", "resources: [../base]\npatches: [{path: smaller.yaml}]\n")


def test_a_patch_that_was_not_applied_leaves_what_it_touches_undecided(overlay):
    assert (verdicts("base"), verdicts(".")) == ({"Job/train": "fits"}, {"Job/train": "undecided"})
    assert "a kustomization changes them" in report(".")[1]["notes"][0]


@pytest.mark.parametrize(("paths", "answer"), [(["base"], "fits"), (["base", "dev"], "undecided")])
def test_a_named_cluster_is_clouded_by_its_own_kustomizations_alone(overlay, paths, answer):
    settings(clusters={"one": {"paths": paths}})
    assert verdicts(".") == {"Job/train": answer}


@pytest.mark.skipif(not shutil.which("kubectl"), reason="overlays are built with kubectl")
def test_a_named_overlay_is_built(overlay):
    settings(clusters={"dev": {"kustomize": ["dev"]}})
    assert found(".") == [("error", "gang-fits-queue", "dev/kustomization.yaml")]
    assert (verdicts("."), report(".")[1]["notes"]) == ({"Job/train": "cannot fit"}, [])
    Path("base/all.yaml").unlink()
    assert rules(".") == (2, ["file-readable"])


def test_an_overlay_without_kubectl_says_so(overlay, monkeypatch):
    settings(clusters={"dev": {"kustomize": ["dev"]}})
    monkeypatch.setenv("PATH", "")
    result = batchml("check", ".")
    assert (result.exit_code, "put that on the PATH" in result.output) == (2, True)


def unread(api_version, kind, name="other", namespace="ml"):
    header = f"apiVersion: {api_version}\nkind: {kind}\n"
    return f"{header}metadata:\n  name: {name}\n  namespace: {namespace}\nspec: {{{{ .Values }}}}\n"


@pytest.mark.parametrize(
    ("document", "answer"),
    [
        (unread("v1", "Service"), "fits"),
        (unread("v1", "ConfigMap"), "fits"),
        (unread("v1", "ConfigMap", "volcano-scheduler-configmap"), "undecided"),
        (unread("kubeflow.org/v1", "PyTorchJob"), "fits"),
        (unread("v1", "ResourceQuota"), "undecided"),
        (unread("v1", "ResourceQuota", namespace="web"), "fits"),
        (unread("v1", "LimitRange", namespace="{{ ns }}"), "undecided"),
        (unread("v1", "Namespace", "ml"), "undecided"),
        (unread("v1", "Namespace", "web"), "fits"),
        (unread("v1", "PersistentVolumeClaim"), "fits"),
        (unread("apps/v1", "DaemonSet", namespace="system"), "undecided"),
        (unread("karpenter.sh/v1", "NodePool"), "undecided"),
        (unread("karpenter.k8s.aws/v1", "EC2NodeClass"), "fits"),
        (unread("karpenter.k8s.aws/v1", "EC2NodeClass", "default"), "undecided"),
        (unread("eks.amazonaws.com/v1", "NodeClass", "default"), "undecided"),
        (unread("scheduling.volcano.sh/v1beta1", "Queue"), "fits"),
        (unread("scheduling.volcano.sh/v1beta1", "Queue", "{{ team }}"), "undecided"),
        (unread("kueue.x-k8s.io/v1beta2", "Cohort"), "fits"),
        (unread("v1", "{{ kind }}"), "undecided"),
        (unread("v1", "List"), "undecided"),
        (yaml.safe_dump(c.obj("v1", "Resourcequota", "ml", "ml")), "undecided"),
    ],
)
def test_what_is_unread_clouds_only_what_it_could_change(document, answer):
    write("all.yaml", *VOLCANO, JOB)
    put("unread.yaml", document)
    assert verdicts(".") == verdicts("all.yaml", "unread.yaml") == {"Job/train": answer}


def test_an_unread_service_leaves_a_missing_queue_an_error():
    write("all.yaml", *WITHOUT_QUEUE, JOB)
    put("unread.yaml", unread("v1", "Service"))
    assert errors(".", "--complete") == [("gang-queue-exists", "all.yaml")]
    put("unread.yaml", unread("scheduling.volcano.sh/v1beta1", "Queue", "{{ team }}"))
    assert errors(".", "--complete") == []


def test_a_waiver_holds_in_the_folders_below_its_file(monkeypatch):
    write("infra/all.yaml", *VOLCANO, c.vcjob(minAvailable=2))
    settings(waivers=[{"rule": "gang-min-partial", "object": "Job/train", "reason": "elastic"}])
    monkeypatch.chdir("infra")
    assert rules(".") == (0, [])
    Path(".git").mkdir()
    assert rules(".") == (0, ["gang-min-partial"])


def test_an_unpinned_pod_is_an_error_only_where_no_other_pool_can_exist():
    write("all.yaml", *VOLCANO, *GENERAL, ANYWHERE)
    assert found("all.yaml").count(("warning", "gang-pod-unpinned", "all.yaml")) == 1
    assert ("gang-pod-unpinned", "all.yaml") in errors("all.yaml", "--complete")


@pytest.mark.parametrize("seed", range(2))
def test_a_placeholder_anywhere_gives_no_crash_and_no_new_error(seed):
    chance = random.Random(seed)
    for file in sorted(REPORTED_FAILURES.glob("*/good.yaml")):
        objects = [one for one in yaml.load_all(file.read_text(), yaml.CSafeLoader) if one]
        path = chance.choice([p for p in paths_in(objects) if p[1:2] in (("spec",), ("data",))])
        dig(objects, *path[:-1])[path[-1]] = chance.choice(["$VALUE", "${VALUE}", "{{ value }}"])
        assert errors(write("all.yaml", *objects)) == [], (file.parent.name, path)
