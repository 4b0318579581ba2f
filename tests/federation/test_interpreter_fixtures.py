"""Karmada's own fixtures for its built-in interpreters, run on ours."""

import functools
import json

import pytest
import yaml

from pulumi_batchml.core.kube.objects import dig
from pulumi_batchml.integrations.karmada.built_ins import AGGREGATION, COMPONENTS, DEPENDENCIES
from tests.federation.interpreter_jobs import sizes
from tests.federation.interpreting import (
    OPERATIONS,
    built_in_scripts,
    in_karmadactl,
    run,
    scripts_of,
)
from tests.support import upstream

KINDS = ["PyTorchJob", "TFJob", "Job", "RayCluster", "RayJob", "SparkApplication"]

REWORDED = "the member's reasons and messages are dropped"
NO_CONDITIONS = "no Created or Running condition, ever"
NO_SUBMITTER = "ignores the submitter"
EXPECT_A_DEFECT = {
    "PyTorchJob with two status items": REWORDED,
    "PyTorchJob with failed cluster": REWORDED,
    "PyTorchJob with partial success": REWORDED,
    "TFJob with two status items (both succeeded)": NO_CONDITIONS,
    "TFJob with failed cluster": NO_CONDITIONS,
    "TFJob with partial success": NO_CONDITIONS,
    "TFJob with multiple replica types": NO_CONDITIONS,
    "VCJob with tasks without minAvailable (should use default 1)": "a task counts as one pod",
    "RayJob with head and single worker group": NO_SUBMITTER,
    "RayJob with head and multiple worker groups": NO_SUBMITTER,
    "RayJob with worker groups without explicit names": NO_SUBMITTER,
    "RayJob with zero replica worker group": NO_SUBMITTER,
    "RayJob with submitter pod template": NO_SUBMITTER,
    "RayJob is unhealthy - initializing": "Initializing is unhealthy",
    "RayCluster is unhealthy - replica failure": "looks for a condition that KubeRay never writes",
}


@functools.cache
def fixtures(folder):
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    found = [
        one for path in sorted(folder.iterdir()) for one in yaml.load_all(path.read_text(), loader)
    ]
    # Go reads a bare timestamp as text.
    return json.loads(json.dumps([*filter(None, found)], default=lambda at: f"{at:%FT%TZ}"))


def comparable(operation, result):
    """Order and the spelling of quantities do not count."""
    if operation == COMPONENTS:
        size = sizes(result)
        return {
            one["name"]: (size[one["name"]], dig(one, "replicaRequirements", "nodeClaim"))
            for one in result
        }
    if operation == DEPENDENCIES:
        return sorted(sorted(one.items()) for one in result)
    return result


def without_excluded(value, expected):
    if isinstance(value, dict) and isinstance(expected, dict):
        kept = (key for key in value if expected.get(key) != "{{EXCLUDE}}")
        return {key: without_excluded(value[key], expected.get(key)) for key in kept}
    if isinstance(value, list) and isinstance(expected, list) and len(value) == len(expected):
        return [*map(without_excluded, value, expected)]
    return value


def apart_from_the_defect(operation, result):
    if operation == AGGREGATION:
        status = result["status"]
        held = {one["type"] for one in status.get("conditions", ()) if one["status"] == "True"}
        return status["replicaStatuses"], status["startTime"], held & {"Succeeded", "Failed"}
    return {name: one for name, one in result.items() if name != "ray-submitter"}


def check(folder, scripts, vm):
    """Runs the fixtures of those operations, and returns how many."""
    by_name = {name: operation for operation, name in OPERATIONS.items() if operation in scripts}
    chosen = [one for one in fixtures(folder) if one["operation"] in by_name]
    for fixture in chosen:
        operation, (output,) = by_name[fixture["operation"]], fixture["output"].values()
        job = fixture.get("observedObj") or fixture["desiredObj"]
        result = vm(scripts[operation], operation, job, fixture.get("statusItems"))
        got, expected = (
            comparable(operation, without_excluded(one, output)) for one in (result, output)
        )
        defect = EXPECT_A_DEFECT.get(fixture["name"])
        if defect is None:
            assert got == expected, fixture["name"]
            continue
        assert got != expected, f"{fixture['name']} no longer shows: {defect}"
        if defect in (REWORDED, NO_CONDITIONS, NO_SUBMITTER):
            rest = [apart_from_the_defect(operation, one) for one in (got, expected)]
            assert rest[0] == rest[1], fixture["name"]
    return len(chosen)


@pytest.mark.parametrize("failover", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_our_scripts_pass(kind, failover):
    assert check(upstream.karmada_fixtures(kind), scripts_of(kind, "1.16.0", failover), run)


@pytest.mark.live
@pytest.mark.parametrize("kind", KINDS)
def test_all_pass_in_karmadactl_with_the_built_ins_that_we_leave(kind):
    folder = upstream.karmada_fixtures(kind)
    scripts = built_in_scripts(kind) | scripts_of(kind)
    assert check(folder, scripts, in_karmadactl) == len(fixtures(folder))


def test_each_exception_names_one_fixture():
    known = [one["name"] for kind in KINDS for one in fixtures(upstream.karmada_fixtures(kind))]
    assert [name for name in EXPECT_A_DEFECT if known.count(name) != 1] == []
