"""Our rendered platform is clean, and a rule fires when any one of its safeguards is undone."""

import json

import pytest
import yaml
from click.testing import CliRunner

from pulumi_batchml.cli.main import main
from pulumi_batchml.plan.render.platform import render_platform
from pulumi_batchml.plan.render.text import plan_as_yaml
from tests.support.builders import GPU, spec
from tests.support.clusters import edited

NODE = "spec.template.spec"
GUARD, WEBHOOKS = "Deployment/batchml-guard", "MutatingWebhookConfiguration/batchml-guard"
POLICIES = [f"batchml-{who}-{what}" for who in ("team", "outsider") for what in ("jobs", "pods")]

EDITS = [
    ("NodePool/h100", "spec.disruption", None, "gang-pool-consolidation"),
    ("NodePool/h100", "spec.disruption.budgets", None, "gang-pool-drift"),
    ("NodePool/h100", "spec.disruption.budgets.0.reasons", None, "gang-pool-never-shrinks"),
    ("NodePool/h100", "spec.disruption.consolidateAfter", "0s", "gang-pool-consolidate-after"),
    ("NodePool/h100", "spec.limits", None, "pool-limits-match-queues"),
    ("NodePool/h100", "spec.limits", {GPU: 120}, "queues-fit-pools"),
    ("NodePool/h100", f"{NODE}.expireAfter", None, "gang-pool-expiry"),
    ("NodePool/h100", f"{NODE}.terminationGracePeriod", "1h", "gang-pool-grace-period"),
    ("NodePool/h100", f"{NODE}.taints", None, "gang-pool-keeps-marks"),
    ("NodePool/h100", f"{NODE}.requirements.1", None, "gang-pool-no-spot"),
    ("NodePool/h100", f"{NODE}.requirements.2", None, "gang-pool-single-zone"),
    (
        "NodePool/h100",
        "spec.template.metadata.labels",
        {"batchml.io/pool": "h100"},
        "device-plugin-reaches-pool",
    ),
    ("NodePool/h100-helpers", f"{NODE}.expireAfter", "720h", "gang-pool-expiry"),
    ("NodePool/h100-helpers", None, None, "team-has-queues"),
    ("EC2NodeClass/h100", "spec.amiSelectorTerms.0.alias", "al2023@latest", "ami-pinned"),
    ("Queue/research-h100", "spec.guarantee", None, "queue-scales-from-zero"),
    (
        "Queue/research-h100",
        "spec.guarantee.resource.ephemeral-storage",
        None,
        "queue-scales-from-zero",
    ),
    ("Queue/research-h100", "spec.deserved", None, "queue-amounts-in-order"),
    ("Queue/research-h100", "spec.capability", None, "queue-amounts-in-order"),
    ("Queue/research-h100", "spec.reclaimable", None, "queue-not-reclaimable"),
    ("Queue/shared-cpu", None, None, "team-has-queues"),
    ("Deployment/training-operator", f"{NODE}.containers.0.args", None, "operator-flags-valid"),
    ("Namespace/vision", "metadata.labels", {"batchml.io/team": "vision"}, "guard-is-whole"),
    ("Namespace/vision", "metadata.labels", {"batchml.io/guarded": "true"}, "guard-is-whole"),
    (WEBHOOKS, "webhooks.0", None, "guard-is-whole"),
    (WEBHOOKS, "webhooks.1", None, "guard-is-whole"),
    (WEBHOOKS, "webhooks.1.failurePolicy", "Fail", "guard-is-whole"),
    (WEBHOOKS, "webhooks.1.matchConditions", None, "guard-is-whole"),
    (WEBHOOKS, "webhooks.0.namespaceSelector", None, "guard-is-whole"),
    (GUARD, f"{NODE}.containers.0.args.3", None, "guard-is-whole"),
    ("Deployment/batchml-reconciler", None, None, "guard-is-whole"),
    ("ValidatingAdmissionPolicy/batchml-team-gate", None, None, "guard-is-whole"),
    ("NodePool/h100", "metadata.annotations", None, "gate-knows-pool"),
    (GUARD, "spec.replicas", 1, "guard-is-whole"),
    *((part, None, None, "guard-is-whole") for part in (WEBHOOKS, GUARD)),
    *(
        (f"{kind}/batchml-guard", None, None, "guard-is-whole")
        for kind in ("Service", "ConfigMap", "Secret", "PodDisruptionBudget")
    ),
    *(
        (f"ValidatingAdmissionPolicy{suffix}/{name}", None, None, "guard-is-whole")
        for name in POLICIES
        for suffix in ("", "Binding")
    ),
    (
        "ValidatingAdmissionPolicyBinding/batchml-team-pods",
        "spec.validationActions",
        ["Warn"],
        "guard-is-whole",
    ),
]

RELEASE_EDITS = [
    ("- name: drf", "- name: overcommit", "scheduler-config-valid"),
    ("- name: gang", "- name: sla", "scheduler-config-valid"),
    ("- name: capacity", "- name: proportion", "scheduler-config-valid"),
    ("- name: binpack", "- name: usage", "scheduler-config-valid"),
    ("enqueue, allocate, backfill", "allocate, backfill", "scheduler-config-valid"),
    ("enqueue, allocate, backfill", "enqueue, allocate, reclaim", "scheduler-config-valid"),
    ("scheduler_config_override", "other", "scheduler-config-valid"),
    ("effect: NoSchedule", "effect: NoExecute", "device-plugin-reaches-pool"),
]


@pytest.fixture(scope="module")
def rendered():
    return plan_as_yaml(render_platform(spec(), {}))


def strictly(text):
    result = CliRunner().invoke(main, ["check", "-", "--strict", "--format=json"], input=text)
    return result.exit_code, {found["rule"] for found in json.loads(result.stdout)["findings"]}


def test_platform_is_clean(rendered):
    assert strictly(rendered) == (0, set())


@pytest.mark.parametrize(("reference", "path", "value", "rule"), EDITS)
def test_undone_object(rendered, reference, path, value, rule):
    releases, _, body = rendered.partition("---\n")
    objects = {
        f"{o['kind']}/{o['metadata']['name']}": o for o in yaml.load_all(body, yaml.CSafeLoader)
    }
    original = objects.pop(reference)
    kept = [*objects.values(), *([edited(original, path, value)] if path else [])]
    status, rules = strictly(f"{releases}---\n" + "\n---\n".join(map(json.dumps, kept)))
    assert status == 1
    assert rule in rules


@pytest.mark.parametrize(("old", "new", "rule"), RELEASE_EDITS)
def test_undone_release_value(rendered, old, new, rule):
    releases, _, body = rendered.partition("---\n")
    assert old in releases
    assert strictly(f"{releases.replace(old, new)}---\n{body}") == (1, {rule})


def test_volcanos_own_gate_is_needed_only_without_ours(rendered):
    def without_feature(text):
        assert "QueueAdmission=true" in text
        return strictly(text.replace("QueueAdmission=true", "QueueAdmission=false"))

    alone = plan_as_yaml(render_platform(spec({"guard": {"reconciler": False}}), {}))
    assert strictly(alone) == without_feature(rendered) == (0, set())
    assert without_feature(alone) == (1, {"scheduler-config-valid"})
