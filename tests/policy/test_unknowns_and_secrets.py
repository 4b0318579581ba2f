"""What the pack makes of values that a preview does not know, and of secrets."""

import copy
import functools
import json
import random

import pytest
from pulumi_policy.deserialize import SPECIAL_SECRET_SIG, SPECIAL_SIG_KEY
from pulumi_policy.proxy import UNKNOWN_STRING_VALUE

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.rules.registry import BY_ID, run_rules
from pulumi_batchml.policy.evaluation import PackSettings, violations
from pulumi_batchml.policy.resources import Resource
from tests.kube.test_manifests import paths_in
from tests.rules.cases.case import VOLCANO
from tests.rules.cases.every import CASES
from tests.support import clusters as c
from tests.support.builders import ray_job

UNKNOWN = UNKNOWN_STRING_VALUE
WORKER = "spec.tasks.0"
POD = f"{WORKER}.template.spec"


def secret(value):
    return {SPECIAL_SIG_KEY: SPECIAL_SECRET_SIG, "value": value}


def resources(objects, provider=None):
    """The engine sends every number as a float."""
    wires = (json.loads(json.dumps(one), parse_int=float) for one in objects)
    return [
        Resource(f"urn{provider}{n}", "kubernetes:x/v1:X", f"r{n}", wire, provider)
        for n, wire in enumerate(wires)
    ]


def findings(objects):
    return run_rules(
        Snapshot(e for one in resources(objects) for e in one.entries(with_secrets=True))
    )


def rules(objects, severity):
    return {found.rule for found in findings(objects) if found.severity == severity}


def messages(objects, strict=False, **settings):
    found = violations(resources(objects), PackSettings.model_validate(settings), strict)
    return {one.message: one.is_mandatory for one in found}


def replaced(objects, path, change):
    objects = holder = copy.deepcopy(objects)
    for step in path[:-1]:
        holder = holder[step]
    holder[path[-1]] = change(holder[path[-1]])
    return objects


LOST = c.vcjob(template=c.pod(tolerations=[]))


@pytest.mark.parametrize(
    "path", [f"{POD}.containers.0.image", "metadata.namespace", "metadata.name"]
)
def test_an_unknown_that_no_rule_reads_changes_nothing(path):
    assert findings([*VOLCANO, c.edited(c.vcjob(), path, UNKNOWN)]) == []


@pytest.mark.parametrize(
    "path",
    [
        f"{WORKER}.replicas",
        f"{POD}.containers.0.resources.requests.cpu",
        "spec.queue",
        f"{POD}.containers.0.resources",
    ],
)
def test_an_unknown_is_one_undecided_finding_and_hides_no_other(path):
    found = findings([*VOLCANO, c.edited(LOST, path, UNKNOWN)])
    assert sorted(one.severity for one in found) == ["error", "undecided"]
    error, undecided = sorted(found, key=lambda one: one.severity)
    assert error.rule == "gang-matches-pool"
    assert undecided.fault.problem.startswith(f"{path.replace('.0', '[0]')} is not known")


@pytest.mark.parametrize(
    "path",
    ["spec.limits", "spec.template.spec.requirements.0.values", "spec.disruption.consolidateAfter"],
)
def test_an_unknown_in_a_pool_hides_none_of_its_other_faults(path):
    pool = c.edited(c.pool(node={"expireAfter": "1h"}), path, UNKNOWN)
    objects = [*VOLCANO[1:], pool, c.vcjob()]
    assert rules(objects, "warning") == {"gang-pool-expiry"}
    assert len(rules(objects, "undecided")) == 1


# Only their image or their text says what these are, so that an unknown one is anybody's.
KNOWN_BY_CONTENT = ("operator", "scheduler-config")


@functools.cache
def errors_with_all_known(objects_as_json):
    known = rules(json.loads(objects_as_json), "error")
    # A second fault shows once the one that stood for it is undecided.
    return known | {rule.id for rule in BY_ID.values() if known & set(rule.unless)}


@pytest.mark.parametrize("seed", range(3))
def test_no_unknown_crashes_a_rule_or_invents_an_error_or_passes_in_silence(seed):
    chance = random.Random(seed)
    for case in [one for one in CASES if not one.complete] * 2:
        for objects in (case.bad, case.good):
            paths = [
                p for p in paths_in(objects) if p[1:2] in (("spec",), ("data",), ("webhooks",))
            ]
            path = chance.choice(
                [p for p in paths if chance.random() < 0.3 or p[0] == len(objects) - 1]
            )
            found = findings(replaced(objects, path, lambda _: UNKNOWN))
            errors = {one.rule for one in found if one.severity == "error"}
            known = errors_with_all_known(json.dumps(objects))
            assert errors <= known, (case.rule, path, list(map(str, found)))
            if (
                objects is case.bad
                and case.severity == "error"
                and case.rule not in {f.rule for f in found}
                and objects[path[0]]["metadata"]["name"] not in KNOWN_BY_CONTENT
            ):
                assert any(one.severity != "error" for one in found), (case.rule, path)


def test_an_unknown_in_one_role_or_daemon_hides_no_fault_of_another():
    job = c.pytorch(master=c.pod(c.SIZE | {"cpu": UNKNOWN}), template=c.pod(c.SIZE | {c.GPU: "2"}))
    assert rules([*VOLCANO, job], "error") == {"gang-pod-fits-node"}
    logs = c.daemon_set("logs", {"memory": UNKNOWN})
    assert rules([*VOLCANO, logs, c.vcjob(template=c.pod({"cpu": 9}))], "error") == {
        "gang-pod-fits-node"
    }
    assert rules([*VOLCANO, logs, c.vcjob()], "undecided") == {"gang-pod-fits-node"}


def test_unknown_labels_leave_a_ray_job_readable():
    job = c.edited(ray_job(), "metadata.labels", UNKNOWN)
    assert rules([*VOLCANO, job], "warning") == {"gang-matches-pool"}


def test_objects_with_unknown_names_stay_apart_and_make_nothing_missing():
    pools = [c.edited(c.pool(limits={c.GPU: n}), "metadata.name", UNKNOWN) for n in (8, 0)]
    queue = c.edited(c.queue(), "metadata.name", UNKNOWN)
    assert not any(messages([*pools, queue, c.vcjob()], complete=True).values())


@pytest.mark.parametrize(("is_known", "blocks"), [(True, True), (False, False)])
def test_a_releases_files_count_only_once_its_provider_has_merged_them(is_known, blocks):
    wire = {"chart": "volcano", "valueYamlFiles": [{"path": "values.yaml"}]}
    release = Resource("urn", "kubernetes:helm.sh/v3:Release", "volcano", wire, None, is_known)
    found = violations([*resources([*VOLCANO[:3], c.vcjob()]), release], PackSettings(), False)
    assert any(one.is_mandatory for one in found) is blocks


def test_a_secret_is_judged_and_never_shown():
    job = c.vcjob(template=c.pod(nodeSelector={"pool": "gpu", "tenant": secret("hunter2")}))
    ((message, is_mandatory),) = messages([*VOLCANO, job]).items()
    assert is_mandatory
    assert "[gang-matches-pool] Job train" in message
    assert "hunter2" not in message
    waiver = {"rule": "gang-matches-pool", "object": "Job/train", "namespace": "ml", "reason": "x"}
    assert messages([*VOLCANO, job], waivers=[waiver]) == {}


def test_a_secret_beside_a_fault_costs_it_no_detail():
    token = {"env": [{"name": "TOKEN", "value": secret("hunter2")}]}
    (message,) = messages([*VOLCANO, c.vcjob(9, c.pod(container=token))])
    assert "needs 9 GPUs at once" in message


def test_no_secret_reaches_a_message_wherever_it_is():
    chance = random.Random(0)
    for case in CASES * 3:
        texts = [p for p in paths_in(case.bad) if len(p) > 2 and p[0] >= len(case.bad) - 2]
        path = chance.choice(texts)
        hidden = replaced(
            case.bad,
            path,
            lambda old: secret(f"{old}hunter2" if isinstance(old, str) else {"hunter2": old}),
        )
        assert "hunter2" not in "".join(messages(hidden)), (case.rule, path)


def test_levels_and_waivers():
    objects = [*VOLCANO, c.vcjob(minAvailable=3)]
    waiver = {"rule": "gang-min-partial", "object": "Job/train", "reason": "it is elastic"}
    assert list(messages(objects).values()) == [False]
    assert list(messages(objects, strict=True).values()) == [True]
    assert list(messages(objects, levels={"gang-min-partial": "mandatory"}).values()) == [True]
    assert messages(objects, levels={"gang-min-partial": "disabled"}) == {}
    assert messages(objects, strict=True, waivers=[waiver]) == {}
    assert messages(objects, waivers=[waiver | {"namespace": "other"}]) != {}


def test_two_clusters_in_one_stack_are_judged_apart():
    small = [c.pool(limits={c.GPU: 3}), *VOLCANO[1:], c.vcjob()]
    both = resources(small, "east") + resources([*VOLCANO, c.vcjob()], "west")
    (found,) = violations(both, PackSettings(), strict=False)
    assert "gang-pool-limit-fits-gang" in found.message
    assert "east" in found.urn
