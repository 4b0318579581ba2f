"""What we emit passes the API server's strict validation."""

from pathlib import Path

import pytest
import yaml

from pulumi_batchml.commands.prepare.preflight import checked_plan
from pulumi_batchml.core.kube.api import ApiError
from pulumi_batchml.core.kube.objects import dig, manifest, reference
from pulumi_batchml.plan.render.text import plan_as_yaml
from tests.support import upstream
from tests.support.builders import job_in, prepared, spec
from tests.support.paths import EXAMPLES


def strict_apply(api, obj):
    collection = api.path(obj["apiVersion"], obj["kind"], obj["metadata"].get("namespace"))
    query = "dryRun=All&fieldValidation=Strict&fieldManager=test&force=true"
    path = f"{collection}/{obj['metadata']['name']}?{query}"
    return api.request("PATCH", path, obj, "application/apply-patch+yaml")


def test_every_object_that_render_prints_is_valid(api, platform_spec):
    for platform in (platform_spec, spec({"scheduler": {"mode": "existing"}, "operators": []})):
        plan = checked_plan(platform, Path()).plan
        printed = list(yaml.load_all(plan_as_yaml(plan), yaml.CSafeLoader))
        assert list(map(reference, printed)) == list(map(reference, plan.objects()))
        for obj in printed:
            assert reference(strict_apply(api, obj)) == reference(obj)


def test_validation_would_catch_a_misspelt_field(api):
    pool = manifest("karpenter.sh/v1", "NodePool", "h100", spec={"limit": {}})
    with pytest.raises(ApiError, match="limit"):
        strict_apply(api, pool)


def test_prepared_examples_are_valid_and_admitted(api, platform_spec):
    files = upstream.example_files(upstream.TRAINING_OPERATOR, upstream.VOLCANO)
    for file in [*files, *(EXAMPLES / "jobs").iterdir()]:
        if file.name != "queues.yaml":
            job = prepared(job_in(file.read_text()), spec())
            assert api.create(job, dry_run=True)["metadata"]["namespace"] == "research"


@pytest.mark.parametrize(
    ("group", "namespace", "verb", "resource", "allowed"),
    [
        ("ml engineers", "research", "create", ("kubeflow.org", "pytorchjobs"), True),
        ("batchml:research", "research", "create", ("batch.volcano.sh", "jobs"), True),
        ("batchml:research", "research", "get", ("", "configmaps"), True),
        ("batchml:research", "research", "list", ("scheduling.volcano.sh", "podgroups"), True),
        ("batchml:research", "research", "create", ("scheduling.volcano.sh", "podgroups"), False),
        ("batchml:research", "research", "patch", ("", "namespaces"), False),
        ("batchml:research", "vision", "create", ("kubeflow.org", "pytorchjobs"), False),
    ],
)
def test_team_rights(api, group, namespace, verb, resource, allowed):
    asked = {"namespace": namespace, "verb": verb, "group": resource[0], "resource": resource[1]}
    spec = {"user": "someone", "groups": [group], "resourceAttributes": asked}
    review = manifest("authorization.k8s.io/v1", "SubjectAccessReview", None, spec=spec)
    assert dig(api.create(review), "status", "allowed") == allowed
