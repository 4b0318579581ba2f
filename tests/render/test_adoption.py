"""Teams of several namespaces, and what strict isolation puts into them."""

import json
from pathlib import Path

import pytest
import yaml

from pulumi_batchml.commands.prepare.preflight import checked_plan
from pulumi_batchml.commands.prepare.prepare import prepare
from pulumi_batchml.core.kube.objects import dig, manifest, merge_patch, name_of, without_none
from pulumi_batchml.core.kube.placement import unmet_requirement
from pulumi_batchml.core.kube.resources import GPU, parse_resources
from pulumi_batchml.core.kube.source import Source
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.model.late import sketch
from pulumi_batchml.core.model.plan import PATCHES
from pulumi_batchml.errors import InputError
from pulumi_batchml.integrations.accelerators.nvidia.install import GPU_PRESENT
from pulumi_batchml.plan.render.platform import render_platform
from tests.support.builders import ALL_OPERATORS, pytorch_job, spec, view
from tests.support.stacks import FSX, deployed

POD_SECURITY = "pod-security.kubernetes.io/enforce"
TEAM = {"namespaces": ["older"], "volumes": {"scratch": FSX}, "buckets": ["runs"]}
ADOPTING = {"isolation": "strict", "teams": {"research": TEAM}}


def planned(*patches):
    whole = {}
    for patch in patches:
        whole = merge_patch(whole, patch)
    return render_platform(spec(whole), {})


def of_kind(plan, kind):
    found = (obj for obj in plan.objects() if obj["kind"] == kind)
    return {(dig(obj, "metadata", "namespace"), name_of(obj)): obj for obj in found}


@pytest.mark.parametrize(
    ("teams", "words"),
    [
        ({"research": {"namespaces": ["vision"]}}, "vision is also team vision's"),
        ({n: {"namespaces": ["a"]} for n in ("research", "vision")}, "also team research's"),
        ({"research": {"namespaces": ["kube-system"]}}, "kube-system is the cluster's"),
        ({"research": {"namespaces": ["batchml-system"]}}, "is the cluster's"),
        ({"research": {"namespaces": ["spark-operator"]}}, "spark runs in"),
        ({"research": {"namespaces": ["Old_Jobs"]}}, "not a DNS label"),
        ({"research": {"exceptions": ["hostnetwork"]}}, "hostNetwork"),
    ],
)
def test_what_cannot_be_adopted_or_excepted(teams, words):
    with pytest.raises(InputError, match=words):
        spec(ALL_OPERATORS | {"teams": teams})


def test_an_adopted_namespace_is_only_patched_and_gets_all_that_the_teams_own_has():
    plan = planned(ALL_OPERATORS, ADOPTING)

    def inside(namespace):
        found = (obj for obj in plan.objects() if dig(obj, "metadata", "namespace") == namespace)
        return {
            (obj["kind"], name_of(obj), dig(obj, "metadata", "labels", labels.KEPT))
            for obj in found
        }

    assert inside("older") == inside("research")
    assert {is_kept for *_, is_kept in inside("older")} == {"true"}
    own, older = (of_kind(plan, "Namespace")[None, n]["metadata"] for n in ("research", "older"))
    assert (PATCHES in own["annotations"], PATCHES in older["annotations"]) == (False, True)
    assert (own["labels"][POD_SECURITY], older["labels"].get(POD_SECURITY)) == ("baseline", None)
    assert older["labels"][labels.ISOLATION] == "strict"
    watched = [json.dumps(c.values) for c in plan.charts() if "operator" in c.release]
    assert len(watched) == 2
    assert all('"older"' in values for values in watched)


@pytest.mark.parametrize("identity", ["podIdentity", "irsa"])
def test_the_teams_role_trusts_both_namespaces(identity):
    plan = planned(ADOPTING, {"cluster": {"identity": identity}})
    resources = {one.name: sketch(one.inputs) for one in plan.aws_resources()}
    (trust,) = json.loads(resources["team-research-role"]["assumeRolePolicy"])["Statement"]
    (homes,) = (v for v in trust["Condition"]["StringEquals"].values() if isinstance(v, list))
    assert ["research" in homes[0], "older" in homes[1]] == [True, True]
    associated = [inputs["namespace"] for name, inputs in resources.items() if "-pods" in name]
    assert associated == (["research", "older"] if identity == "podIdentity" else [])


def test_ingress_is_open_to_the_team_and_to_what_is_no_teams():
    policies = of_kind(planned(ADOPTING), "NetworkPolicy")
    own, older = (policies[n, labels.INGRESS_POLICY]["spec"] for n in ("research", "older"))
    assert [peer["namespaceSelector"] for peer in own["ingress"][0]["from"]] == [
        {"matchLabels": {labels.TEAM: "research"}},
        {"matchExpressions": [{"key": labels.TEAM, "operator": "DoesNotExist"}]},
    ]
    assert own["podSelector"] == {}
    assert older == own | {"podSelector": {"matchLabels": {labels.TEAM: "research"}}}


@pytest.mark.parametrize(
    ("patch", "level", "has_quotas"),
    [
        ({}, "baseline", True),
        ({"teams": {"research": {"exceptions": ["externalAccess"]}}}, "baseline", True),
        ({"teams": {"research": {"exceptions": ["IPC_LOCK"]}}}, None, True),
        ({"guard": {"enforce": "warn"}}, None, False),
        ({"isolation": "none"}, None, False),
    ],
)
def test_what_cannot_warn_or_make_an_exception_stands_aside(patch, level, has_quotas):
    plan = planned({"isolation": "strict"}, patch)
    assert (
        dig(of_kind(plan, "Namespace")[None, "research"], "metadata", "labels", POD_SECURITY)
        == level
    )
    assert (
        bool(of_kind(plan, "ResourceQuota")) == bool(of_kind(plan, "NetworkPolicy")) == has_quotas
    )


@pytest.mark.parametrize("name", ["older", "research"])
def test_a_destroy_takes_only_the_labels_off_an_adopted_namespace(name):
    made = deployed("staging", {"teams": {"research": {"namespaces": [name]}}})
    patch = made.requests["NamespacePatch", f"ml-research:{name}"]
    assert not patch.retainOnDelete
    assert ("Namespace", f"ml-research:{name}") not in made.requests
    assert made.requests["Namespace", "ml-vision:vision"].retainOnDelete
    inside = [key for key, obj in made.inputs.items() if dig(obj, "metadata", "namespace") == name]
    assert len(inside) > 5
    assert not any(made.requests[key].deletedWith for key in inside)


@pytest.mark.parametrize(
    ("named", "home"), [("older", "older"), ("vision", "research"), (None, "research")]
)
def test_a_job_stays_in_an_adopted_namespace_with_its_companions(named, home):
    job = merge_patch(pytorch_job(1), {"metadata": {"namespace": named}})
    settings = manifest("v1", "ConfigMap", "settings") | {"metadata": dict(job["metadata"])}
    source = Source("job.yaml", yaml.safe_dump_all([settings, job]))
    text = prepare(source, view(spec(ADOPTING))).text
    assert [obj["metadata"]["namespace"] for obj in yaml.safe_load_all(text)] == [home, home]
    assert prepare(Source("job.yaml", text), view(spec(ADOPTING))).text == text


def test_only_an_operator_of_ours_has_other_namespaces_jobs_refused():
    def refused_kinds(mode):
        plan = planned({"operators": [{"name": "training", "mode": mode}]})
        policy = of_kind(plan, "ValidatingAdmissionPolicy")[None, "batchml-outsider-jobs"]
        return policy["spec"]["validations"][0]["expression"]

    assert "PyTorchJob" in refused_kinds("install")
    assert "PyTorchJob" not in refused_kinds("existing")


@pytest.mark.parametrize(("value", "stays"), [("true", True), ("false", True), (None, False)])
def test_our_device_plugin_stays_when_the_gpu_operator_relabels_a_node(value, stays):
    (plugin,) = (chart for chart in planned().charts() if "nvidia" in chart.release)
    node = without_none({labels.POOL: "h100", GPU_PRESENT: value})
    assert (unmet_requirement(plugin.values, node) is None) == stays


@pytest.mark.parametrize("borrow", [None, {"h100": 1}])
def test_the_default_queue_has_room_only_beside_an_operator_that_others_run(borrow):
    def queues(mode):
        patch = {
            "operators": [{"name": "training", "mode": mode}],
            "teams": {"vision": {"borrow": borrow}},
            "guard": {"reconciler": not borrow},  # Only then is there a hierarchy.
        }
        assert checked_plan(spec(patch), Path()).warnings == []
        return {name: obj["spec"] for (_, name), obj in of_kind(planned(patch), "Queue").items()}

    alone, beside = queues("install"), queues("existing")
    assert beside.keys() - alone.keys() == {"default"}
    room = parse_resources(beside["default"]["guarantee"]["resource"])
    if borrow:
        roots = (parse_resources(one["root"]["capability"])[GPU] for one in (alone, beside))
        assert next(roots) + room[GPU] == next(roots)
