"""One table of cases for the webhook and for the policies, which a real API server runs."""

import base64
import json

import jsonpatch
import pytest

from pulumi_batchml.agent import webhook
from pulumi_batchml.agent.scheduler_parts import changes_of
from pulumi_batchml.core.kube.api import KubeApi
from pulumi_batchml.core.kube.objects import annotation, dig, manifest, merge_patch, name_of
from pulumi_batchml.core.model import labels
from pulumi_batchml.core.schedulers.by_name import SCHEDULERS
from pulumi_batchml.integrations.schedulers.yunikorn.keys import (
    YUNIKORN_PLACEHOLDER,
    YUNIKORN_TASK_GROUPS,
)
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.plan.guard import deployment
from pulumi_batchml.plan.guard.mutations import mutating_policies
from pulumi_batchml.sandbox import lifecycle
from pulumi_batchml.sandbox.programs import control_plane_programs
from pulumi_batchml.spec.controllers import SchedulerSpec
from tests.support.mutations import BETA, NEEDS, apply_policies, serving_policies
from tests.support.waiting import wait_for

GUARDED, PLAIN, GATE = labels.SYSTEM_NAMESPACE, "default", NEEDS.queue_gate
SPARK = {"sparkoperator.k8s.io/launched-by-spark-operator": "true"}
SOME, ON_POOL = {"cpu": "2"}, {labels.POOL: "h100"}

# A second namespace has the policy of a platform whose reconciler is off.
UNGATED, WITHOUT_GATE = "ungated", SCHEDULERS["volcano"].needs(SchedulerSpec(), has_gate=False)
_THERE = {"namespaceSelector": {"matchLabels": {labels.GUARDED: None, UNGATED: "true"}}}
FOR_UNGATED = {
    "MutatingAdmissionPolicy": {
        "metadata": {"name": UNGATED},
        "spec": {"matchConstraints": _THERE},
    },
    "MutatingAdmissionPolicyBinding": {
        "metadata": {"name": UNGATED},
        "spec": {"policyName": UNGATED},
    },
}


def container(name="main", **resources):
    return {"name": name, "image": "trainer", "resources": resources}


def pod(*containers, labels=None, annotations=None, name="rank", **spec):
    usual = {"schedulerName": "volcano", "nodeSelector": ON_POOL}
    spec = usual | {"automountServiceAccountToken": False, **spec}
    spec["containers"] = containers or [container(requests=SOME)]
    return manifest("v1", "Pod", name, labels=labels, annotations=annotations, spec=spec)


# A new pod, then the gates and the first container's requests that it must end with.
NEW_PODS = {
    "plain": (pod(), [GATE], SOME),
    "own annotations": (pod(annotations={"a": "b", labels.DO_NOT_DISRUPT: "false"}), [GATE], SOME),
    "own gate": (pod(schedulingGates=[{"name": "own"}]), ["own", GATE], SOME),
    "gated already": (pod(schedulingGates=[{"name": GATE}]), [GATE], SOME),
    "on a node": (pod(nodeName="n"), [], SOME),
    "on no pool": (pod(nodeSelector=None), [], SOME),
    "no requests": (pod(container(), container("second")), [GATE], {"cpu": "1m"}),
    "zero requests": (
        pod(container(requests={"cpu": "0", "memory": "0"})),
        [GATE],
        {"cpu": "1m", "memory": "0"},
    ),
    "only limits": (pod(container(limits=SOME)), [GATE], SOME),
    "second has requests": (pod(container(), container("b", requests=SOME)), [GATE], None),
    "init has requests": (
        pod(container(), initContainers=[container("i", requests=SOME)]),
        [GATE],
        None,
    ),
    "of Spark": (pod(labels=SPARK, schedulerName="default-scheduler"), [GATE], SOME),
}


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    folder = tmp_path_factory.mktemp("policies")
    home = SandboxHome(folder / "home")
    with lifecycle.started(home, serving_policies(control_plane_programs(), folder)):
        api = KubeApi(home.kubeconfig)
        api.create(deployment.namespace())
        wait_for(lambda: api.get("v1", "ServiceAccount", "default", GUARDED), "the namespace")
        api.create(manifest("v1", "Namespace", UNGATED, labels={UNGATED: "true"}))
        wait_for(lambda: api.get("v1", "ServiceAccount", "default", UNGATED), "the namespace")
        for obj in mutating_policies(WITHOUT_GATE)[:2]:
            api.create(merge_patch(obj, FOR_UNGATED[obj["kind"]]) | {"apiVersion": BETA})
        for obj in mutating_policies(SCHEDULERS["yunikorn"].needs(SchedulerSpec(name="yunikorn"))):
            name = f"{name_of(obj)}-yunikorn"
            bound = {"policyName": name} if "policyName" in obj["spec"] else {}
            renamed = merge_patch(obj, {"metadata": {"name": name}, "spec": bound})
            api.create(renamed | {"apiVersion": BETA})
        apply_policies(api)
        yield api


def made(api, obj, namespace, dry_run=True):
    metadata = obj["metadata"] | {"namespace": namespace}
    return api.create(obj | {"metadata": metadata}, dry_run=dry_run)


def by_webhook(obj, gate=GATE, **request):
    review = webhook.review(
        {"request": {"uid": "u", "object": obj, **request}}, gate, changes_of("volcano")
    )
    return jsonpatch.apply_patch(
        obj, json.loads(base64.b64decode(review["response"].get("patch", "W10=")))
    )


def declared(obj):
    return obj["spec"], obj["metadata"].get("annotations"), obj["metadata"].get("labels")


@pytest.mark.parametrize("case", NEW_PODS)
def test_both_change_a_new_pod_alike(api, case):
    given, gates, requests = NEW_PODS[case]
    changed = made(api, given, GUARDED)
    assert declared(changed) == declared(by_webhook(made(api, given, PLAIN), operation="CREATE"))
    assert changed["metadata"]["annotations"][labels.DO_NOT_DISRUPT] == "true"
    assert [gate["name"] for gate in changed["spec"].get("schedulingGates", ())] == gates
    assert dig(changed, "spec", "containers", 0, "resources", "requests") == requests


@pytest.mark.parametrize("written", [[], [GATE], ["own", GATE]])
def test_without_the_reconciler_both_put_volcanos_gate_in_place_of_ours(api, written):
    given, theirs = pod(schedulingGates=[{"name": one} for one in written]), WITHOUT_GATE.queue_gate
    changed = made(api, given, UNGATED)
    assert declared(changed) == declared(
        by_webhook(made(api, given, PLAIN), theirs, operation="CREATE")
    )
    assert [gate["name"] for gate in changed["spec"]["schedulingGates"]] == [*written[:-1], theirs]
    assert changed["metadata"]["annotations"][theirs] == "true"


@pytest.mark.parametrize(
    ("reason", "expected"),
    [("Schedulable", "Unschedulable"), *((r, r) for r in ("Unschedulable", "SchedulingGated"))],
)
def test_both_change_a_status_alike(api, reason, expected):
    scheduled = {"type": "PodScheduled", "status": "False", "reason": reason, "message": "why"}
    status = {"status": {"conditions": [{"type": "Ready", "status": "False"}, scheduled]}}
    changed, plain = (
        api.patch(made(api, pod(name=reason.lower()), namespace, dry_run=False), status, "status")
        for namespace in (GUARDED, PLAIN)
    )
    revealed = by_webhook(plain, operation="UPDATE", subResource="status")
    assert changed["status"] == revealed["status"]
    assert changed["status"]["conditions"][1]["reason"] == expected


@pytest.mark.parametrize(
    "notes", [{}, {YUNIKORN_PLACEHOLDER: "true"}], ids=["member", "placeholder"]
)
def test_on_yunikorn_only_a_member_is_gated_and_forgets_its_task_groups(api, notes):
    notes = notes | {YUNIKORN_TASK_GROUPS: "[]"}
    is_member = YUNIKORN_PLACEHOLDER not in notes
    new = made(api, pod(annotations=notes, schedulerName="yunikorn"), GUARDED)
    assert ("schedulingGates" in new["spec"]) == is_member
    assert annotation(new, labels.DO_NOT_DISRUPT) == "true"
    bound = pod(
        annotations=notes, name=f"bound-{len(notes)}", schedulerName="yunikorn", nodeName="n"
    )
    running = {"status": {"phase": "Running"}}
    changed = api.patch(made(api, bound, GUARDED, dry_run=False), running, "status")
    assert bool(annotation(changed, YUNIKORN_TASK_GROUPS)) != is_member


def test_policies_leave_other_schedulers_pods_alone(api):
    other = pod(container(), schedulerName="default-scheduler")
    assert declared(made(api, other, GUARDED)) == declared(made(api, other, PLAIN))
