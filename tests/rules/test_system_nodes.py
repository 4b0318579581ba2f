"""The controllers of a new cluster against its system nodes."""

import json
import re

import pytest
import yaml
from click.testing import CliRunner

from pulumi_batchml.check.analysis.snapshot import Snapshot
from pulumi_batchml.check.analysis.system_nodes import NODE_GROUP, read_system_nodes
from pulumi_batchml.check.rules.finding import RefusedError
from pulumi_batchml.check.rules.registry import run_rules
from pulumi_batchml.cli.main import main
from pulumi_batchml.commands.prepare.preflight import checked_plan
from pulumi_batchml.core.kube.objects import dig, merge_patch
from pulumi_batchml.core.kube.resources import CPU, MEMORY, parse_resources, total
from pulumi_batchml.plan.render.platform import render_platform
from tests.support import upstream
from tests.support.builders import config, spec, write_stack

RULE = "controllers-fit-system-nodes"
EVERY_OPERATOR = ["training", "trainer", "ray", "spark"]


def created(instance_type="m6i.large", count=2, **patch):
    nodes = {"instanceType": instance_type, "count": count}
    return {"cluster": {"mode": "create", "systemNodes": nodes}, "karpenter": None} | patch


def snapshot(patch):
    plan = render_platform(spec(patch), {})
    return Snapshot.of(plan.objects(), plan.charts(), plan.aws_resources())


def findings(patch):
    return [found for found in run_rules(snapshot(patch)) if found.severity != "undecided"]


def release(name, **values):
    return {"overrides": {f"Release/{name}": values}}


def addon(name, **values):
    return {"overrides": {f"Aws/{name}": {"configurationValues": json.dumps(values)}}}


def asking(**requests):
    return {"requests": requests}


def guard(**fields):
    return {"overrides": {"Deployment/batchml-guard": {"spec": fields}}}


SMALL_KARPENTER = release("karpenter", controller={"resources": asking(cpu="100m", memory="64Mi")})
FAULTS = [
    (created(), "warning", "upgrade of volcano-scheduler"),
    (created(operators=EVERY_OPERATOR), "error", "CPUs left"),
    (created("m7g.medium"), "error", "karpenter"),
    (created("t3.small", **SMALL_KARPENTER, operators=["ray", "spark"]), "error", "of memory"),
    (created("m6i.xlarge", **release("karpenter", replicas=3)), "error", "a node of its own"),
    (created("m6i.xlarge", **guard(replicas=50)), "error", "batchml-guard"),
    (
        created(
            "m6i.xlarge",
            **release("volcano", custom={"scheduler_resources": asking(memory="20Gi")}),
        ),
        "error",
        "20Gi of memory",
    ),
    (
        created("m6i.xlarge", **addon("coredns", replicaCount=110, resources=asking(cpu="1m"))),
        "error",
        "as many pods as they can",
    ),
]


@pytest.mark.parametrize(("patch", "severity", "words"), FAULTS)
def test_what_does_not_fit_is_named_and_each_fix_works(patch, severity, words):
    (found,) = findings(patch)
    assert (found.rule, found.severity) == (RULE, severity)
    assert words in found.fault.problem
    ways = re.findall(r"cluster\.systemNodes\.(\w+) to ([\w.]+)", found.fault.fix)
    assert ways
    for key, value in ways:
        nodes = {"cluster": {"systemNodes": {key: yaml.safe_load(value)}}}
        assert findings(merge_patch(patch, nodes)) == []


@pytest.mark.parametrize(
    "patch",
    [
        created(count=3),
        created(**SMALL_KARPENTER),
        created(**release("volcano", custom={"scheduler_ns": {"team": "elsewhere"}})),
        {"cluster": {"systemNodes": {"instanceType": "t3.nano"}}},
        *(
            created("m6i.xlarge", scheduler=name, operators=["training", "trainer", "ray"])
            for name in ("volcano", "kai", "coscheduling")
        ),
        created("m6i.xlarge", operators=EVERY_OPERATOR),
        created("m6i.xlarge", scheduler="yunikorn", operators=["training", "ray", "spark"]),
    ],
)
def test_what_fits_or_is_not_ours_to_size(patch):
    assert findings(patch) == []


def test_the_node_groups_override_counts():
    larger = {"overrides": {"Aws/system-nodes": {"instanceTypes": ["m6i.xlarge"]}}}
    assert findings(created(**larger)) == []
    new = {"overrides": {"Aws/system-nodes": {"instanceTypes": ["m99.large"]}}}
    assert [(f.rule, f.severity) for f in run_rules(snapshot(created(**new)))] == [
        (RULE, "undecided")
    ]


@pytest.mark.parametrize(
    "values",
    [
        {"replicas": "many"},
        {"strategy": "Recreate"},
        {"nodeSelector": "system"},
        {"controller": {"resources": asking(cpu="lots")}},
    ],
)
def test_a_value_that_cannot_be_read_is_blamed_on_its_release(values):
    (found,) = findings(created("m6i.xlarge", **release("karpenter", **values)))
    assert (found.fault.object, found.rule) == ("Release/karpenter", "object-valid")


def test_preview_and_check_say_the_same(tmp_path):
    tight, small = created(operators=[]), created("m7g.medium", operators=[])
    assert [found.rule for found in checked_plan(spec(tight), tmp_path).warnings] == [RULE]
    with pytest.raises(RefusedError, match=RULE):
        checked_plan(spec(small), tmp_path)
    for patch, status in ((tight, 0), (small, 1)):
        stack = write_stack(tmp_path / "Pulumi.new.yaml", config(patch))
        result = CliRunner().invoke(main, ["check", "--stack", str(stack)])
        assert (result.exit_code, RULE in result.output) == (status, True), result.output


def system_workloads():
    inventory = snapshot(created(scheduler="yunikorn")).inventory
    (group,) = inventory.of(NODE_GROUP)
    return {one.name: one for one in read_system_nodes(group, inventory).workloads}


def test_yunikorns_defaults_are_those_of_its_chart():
    ours, yunikorn = system_workloads(), yaml.safe_load(upstream.chart_values("yunikorn"))
    asked = total(
        parse_resources(dig(v, "resources", "requests")) for v in (yunikorn, yunikorn["web"])
    )
    assert {name: ours["yunikorn-scheduler"].size[name] for name in (CPU, MEMORY)} == asked


def test_karpenters_defaults_are_those_of_its_chart():
    ours, karpenter = system_workloads(), yaml.safe_load(upstream.chart_values("karpenter"))
    assert ours["karpenter"].replicas == karpenter["replicas"]
    assert ours["karpenter"].surges == (
        karpenter["strategy"]["rollingUpdate"]["maxUnavailable"] == 0
    )


@pytest.mark.parametrize("values", [{"replicaCount": 3}, "{replicaCount: 3"], ids=["map", "broken"])
def test_an_add_ons_values_that_cannot_be_read_are_blamed_on_it(values):
    (found,) = findings(
        created("m6i.xlarge", overrides={"Aws/coredns": {"configurationValues": values}})
    )
    assert found.rule == "object-valid"
    assert "configurationValues" in str(found)
