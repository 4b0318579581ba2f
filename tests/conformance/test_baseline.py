"""The baseline policies and their rule, with the API server's own Pod Security as the judge."""

import pytest

from pulumi_batchml.check.rules.namespaces import affinity_in_namespace
from pulumi_batchml.check.rules.registry import run_rules
from pulumi_batchml.core.kube.objects import branch, manifest, merge_patch
from pulumi_batchml.core.kube.pod_security import (
    CONTAINER_CONTROLS,
    POD_CONTROLS,
    TEMPLATE_PATHS,
)
from pulumi_batchml.core.kube.shapes import REQUIRED
from pulumi_batchml.core.model.tenants import apart_from_others
from pulumi_batchml.plan.guard.python_pod import PREFERRED
from tests.conformance.baseline import (
    NAMESPACES,
    PLAIN,
    PRIVILEGED,
    add_namespaces,
    is_refused,
    make_strict,
    patching,
    placed,
    pod,
    refusal,
    slug,
    verdicts,
)
from tests.kube.pod_security_cases import APPARMOR, CASES, adds, context
from tests.support.clusters import snapshot_of


@pytest.fixture(scope="module", autouse=True)
def namespaces(api):
    add_namespaces(api, NAMESPACES)
    for name in NAMESPACES:
        api.create(placed(pod(PLAIN, "running"), name))
    yield
    for one in NAMESPACES.values():
        api.delete(one)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_policy_and_rule_agree_with_pod_security(api, case):
    bad, good = (pod(case.applied(PLAIN, patch)) for patch in (case.refused, case.allowed))
    by_kubernetes, by_rule = verdicts(api, bad, "judge")
    assert "violates PodSecurity" in by_kubernetes
    assert case.field in by_rule
    assert verdicts(api, good, "judge") == verdicts(api, good, "strict") == ("", "")
    assert verdicts(api, bad, "open") == ("", "")
    assert is_refused(api, bad, "strict")

    others = f"but-{slug(case.exception)}" if case.exception else "all"
    for said in verdicts(api, bad, others):
        assert case.field in said
        assert "fix: " in said.lower()
        assert (f"add {case.exception} to teams.research.exceptions" in said) == bool(
            case.exception
        )
        assert ("exceptions" in said) == bool(case.exception)
    if case.exception:
        assert not is_refused(api, bad, f"only-{slug(case.exception)}")


APART = apart_from_others("research")
LOCAL = {"topologyKey": "topology.kubernetes.io/zone", "labelSelector": {}}


@pytest.mark.parametrize(
    ("kind", "when", "term", "is_allowed"),
    [
        ("podAntiAffinity", REQUIRED, APART, True),
        ("podAntiAffinity", REQUIRED, LOCAL | {"namespaces": []}, True),
        ("podAffinity", PREFERRED, LOCAL, True),
        ("podAntiAffinity", REQUIRED, APART | {"topologyKey": LOCAL["topologyKey"]}, False),
        ("podAntiAffinity", REQUIRED, APART | {"labelSelector": {}}, False),
        ("podAntiAffinity", REQUIRED, LOCAL | {"namespaces": ["open"]}, False),
        ("podAntiAffinity", PREFERRED, APART, False),
        ("podAffinity", REQUIRED, APART, False),
        ("podAffinity", PREFERRED, LOCAL | {"namespaceSelector": {}}, False),
    ],
)
def test_only_the_tenants_term_may_name_namespaces(api, kind, when, term, is_allowed):
    term = term if when == REQUIRED else {"weight": 1, "podAffinityTerm": term}
    asked = merge_patch(pod(PLAIN), {"spec": {"affinity": {kind: {when: [term]}}}})
    said = refusal(api, placed(asked, "strict"))
    found = run_rules(
        snapshot_of([NAMESPACES["strict"], placed(asked, "strict")]), [affinity_in_namespace]
    )
    assert ("names namespaces" in said, bool(found)) == (not is_allowed, not is_allowed)
    assert refusal(api, placed(asked, "open")) == ""


def test_every_control_has_a_case():
    fields = {case.field for case in CASES}
    controls = [*POD_CONTROLS, *CONTAINER_CONTROLS]
    assert [one.field for one in controls if not any(f in one.field for f in fields)] == []


def test_the_hosts_network_brings_its_ports(api):
    main = {"name": "main", "image": "tool", "ports": [{"containerPort": 80}]}
    listener = pod({"spec": {"hostNetwork": True, "containers": [main]}})
    assert not is_refused(api, listener, "only-hostnetwork")


def workload(group, kind, template, name="probe"):
    marks = {"app": name}
    restarts = {"restartPolicy": "Never"} if group == "batch" else {}
    template = merge_patch(template, {"metadata": {"labels": marks}, "spec": restarts})
    obj = manifest(f"{group}/v1".lstrip("/"), kind, name)
    *holder, last = TEMPLATE_PATHS[group, kind]
    branch(obj, *holder)[last] = template
    if group == "apps":
        obj["spec"]["selector"] = {"matchLabels": marks}
    if kind == "CronJob":
        obj["spec"]["schedule"] = "@daily"
    return obj


@pytest.mark.parametrize(("group", "kind"), [key for key, path in TEMPLATE_PATHS.items() if path])
def test_a_workload_is_refused_whole(api, group, kind):
    assert not is_refused(api, workload(group, kind, PLAIN), "strict")
    for said in verdicts(api, workload(group, kind, PRIVILEGED), "strict"):
        assert "securityContext.privileged: true" in said


def test_what_was_there_before_can_change_but_for_its_rights_and_images(api):
    held = {"metadata": {"finalizers": ["example.com/hold"]}}
    objects = [pod(PRIVILEGED, "old"), workload("apps", "Deployment", PRIVILEGED, "old")]
    old_pod, deployment = (api.create(placed(merge_patch(o, held), "later")) for o in objects)
    make_strict(api, "later")

    for obj in (old_pod, deployment):
        assert not patching(api, obj, {"metadata": {"finalizers": None, "labels": {"a": "b"}}})
    assert not patching(api, deployment, {"spec": {"replicas": 0}})

    (main,) = old_pod["spec"]["containers"]
    assert patching(api, old_pod, {"spec": {"containers": [main | {"image": "new"}]}})
    debugger = {"spec": {"ephemeralContainers": [{"name": "debugger", "image": "tool"}]}}
    assert patching(api, old_pod, debugger, "ephemeralcontainers")
    lifted = {"metadata": {"annotations": {f"{APPARMOR}main": "unconfined"}}}
    for more in (lifted, {"spec": {"hostIPC": True}}):
        assert patching(api, deployment, {"spec": {"template": more}})
    assert not patching(api, deployment, {"spec": {"template": PLAIN}})


def test_a_large_pod_is_within_the_cost_limit(api):
    ports = [{"containerPort": port} for port in range(1, 3)]
    container = {"image": "tool", "ports": ports, **adds("CHOWN", "KILL", "SETUID")}
    containers = [{"name": f"c{number}", **container} for number in range(200)]
    volumes = [{"name": f"v{number}", "emptyDir": {}} for number in range(500)]
    notes = {f"example.com/n{number}": "x" for number in range(500)}
    large = {
        "metadata": {"annotations": notes},
        "spec": {"containers": containers, "volumes": volumes},
    }
    assert not refusal(api, placed(pod(large), "strict"))
    containers[-1] |= context(privileged=True)
    assert "Container c199 has securityContext.privileged" in refusal(
        api, placed(pod(large), "strict")
    )
