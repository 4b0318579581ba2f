"""The plugin: its schema, and what it makes of another language's arguments."""

import inspect
import json
from functools import cache

import jsonschema
import pulumi
import pytest
from pulumi import Output

import pulumi_batchml
from pulumi_batchml import BatchPlatform, GangPool, GuardSpec, PoolSpec, Team, TeamSpec
from pulumi_batchml.components import plugin, plugin_args
from pulumi_batchml.components.plugin import descriptions
from pulumi_batchml.components.plugin.provider import ComponentProvider
from pulumi_batchml.components.plugin.schema import package_schema
from pulumi_batchml.locations import SandboxHome
from pulumi_batchml.sandbox.engine import Engine
from pulumi_batchml.sandbox.programs import control_plane_programs
from pulumi_batchml.spec.schema import stack_schema
from tests.support.builders import config, pytorch_job, spec
from tests.support.mocks import Recorder
from tests.support.outputs import json_in
from tests.support.paths import ROOT
from tests.support.stacks import EVERY_OPTION, stack_config

SPECS = {
    "BatchPlatform": None,
    "DevicePlugins": "DevicePluginsSpec",
    "Federation": None,
    "GangGuard": "GuardSpec",
    "GangJob": None,
    "GangPool": "PoolSpec",
    "GangScheduler": "SchedulerSpec",
    "JobOperator": "OperatorSpec",
    "KarmadaInterpreters": None,
    "Karpenter": "KarpenterSpec",
    "Team": "TeamSpec",
}
POOL = {"instanceTypes": ["p5.48xlarge"], "maxNodes": 4, "ami": "al2023@v20260724"}
NODES = {"clusterName": "ml", "nodeRole": "ml-node"}


@cache
def schema(section):
    """Its resources or types, by their names."""
    found = package_schema("0.1.0")[section]
    return {token.removeprefix("batchml:index:"): one for token, one in found.items()}


def every_property():
    for name, own in (*schema("resources").items(), *schema("types").items()):
        for key, one in (
            *own.get("inputProperties", {}).items(),
            *own.get("properties", {}).items(),
        ):
            yield f"{name}.{key}", one


def test_pulumi_accepts_the_schema(tmp_path):
    engine = Engine(SandboxHome(tmp_path), control_plane_programs())
    result = engine.run(["package", "get-schema", "./components"], ROOT)
    assert result.exit_code == 0, result.output
    assert "warning" not in result.output
    served = json_in(result.output)
    assert set(served["resources"]) == {f"batchml:index:{name}" for name in SPECS}
    assert set(served["types"]) == {f"batchml:index:{name}" for name in schema("types")}
    assert served["resources"]["batchml:index:GangPool"]["requiredInputs"] == [*POOL][:2]


def test_the_types_have_the_keys_of_a_stack_file():
    sections = json.loads(stack_schema())["$defs"]
    assert {name for name, own in schema("types").items() if "enum" not in own} == set(sections)
    for name, section in sections.items():
        own = schema("types")[name]
        assert [*own["properties"]] == [*section["properties"]]
        assert own["required"] == section.get("required", [])
        for key, one in section["properties"].items():
            if "enum" in one:
                assert as_json_schema(own["properties"][key]) == {"enum": one["enum"]}


@pytest.mark.parametrize("name", SPECS)
def test_a_component_takes_its_specs_keys_and_its_constructors_arguments(name):
    expected = [*inspect.signature(getattr(pulumi_batchml, name)).parameters]
    expected = [key for key in expected if key not in ("name", "opts") and key[0] != "_"]
    if SPECS[name]:
        expected.remove("spec")
        expected += getattr(pulumi_batchml, SPECS[name]).model_fields
    expected += ["file"] * (name == "GangJob")
    # As lists, since a key of both would reach only one.
    arguments = schema("resources")[name]["inputProperties"]
    assert sorted(map(str.lower, arguments)) == sorted(key.replace("_", "") for key in expected)


def test_everything_is_described_and_no_description_is_left_over():
    assert all(own["description"] for own in schema("resources").values())
    described = dict(every_property())
    assert [key for key, one in described.items() if not one["description"]] == []
    known = {*described, *(key.partition(".")[2] for key in described)}
    assert {*descriptions.ARGUMENTS, *descriptions.OUTPUTS} - known == set()


def test_only_patches_and_a_job_take_any_value():
    untyped = {key for key, one in every_property() if "pulumi.json#/Any" in json.dumps(one)}
    assert untyped == {"FederationSpec.overrides", "GangJob.job", "PlatformSpec.overrides"}


def test_no_default_is_sent_since_specs_ask_whether_a_key_was_given():
    assert [key for key, one in every_property() if "default" in one] == []
    assert schema("types")["PoolSpec"]["properties"]["idleTimeout"]["description"].endswith(
        "`10m`."
    )


def as_json_schema(own):
    """A Pulumi type, for jsonschema to judge values by."""
    if reference := own.get("$ref"):
        name = reference.rpartition(":")[2]
        return {} if reference.endswith("/Any") else as_json_schema(schema("types")[name])
    if "enum" in own:
        return {"enum": [member["value"] for member in own["enum"]]}
    if "oneOf" in own:
        return {"anyOf": [*map(as_json_schema, own["oneOf"])]}
    if "properties" in own:
        keys = {key: as_json_schema(one) for key, one in own["properties"].items()}
        closed = {"required": own["required"], "additionalProperties": False}
        return {"type": "object", "properties": keys, **closed}
    inner = {key: as_json_schema(own[key]) for key in {"items", "additionalProperties"} & {*own}}
    return {"type": own["type"], **inner}


def fits(platform):
    validator = jsonschema.Draft202012Validator(as_json_schema(schema("types")["PlatformSpec"]))
    return validator.is_valid(platform)


def test_the_shipped_stacks_fit_the_types():
    for name in ("dev", "staging", "prod", "sandbox"):
        assert fits(stack_config(name))
    assert fits(stack_config("prod", EVERY_OPTION))


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ({"scheduler": "kai"}, {"scheduler": "slurm"}),
        ({"scheduler": {"name": "kai"}}, {"scheduler": {"name": "slurm"}}),
        ({"operators": ["ray", {"name": "spark"}]}, {"operators": ["flink"]}),
        ({"devicePlugins": "existing"}, {"devicePlugins": "none"}),
        ({"cluster": {"subnets": "cluster"}}, {"cluster": {"subnets": "subnet-0a"}}),
        ({"pools": {"h100": {"reservation": "cr-0a"}}}, {"pools": {"h100": {"reservation": {}}}}),
        ({"pools": {"h100": {"placementGroup": False}}}, {"pools": {"h100": {"maxNodes": "x"}}}),
        ({"pools": {"h100": {"daemonSets": {"cpu": 0.5}}}}, {"guard": "webhook"}),
    ],
)
def test_the_types_take_the_forms_that_the_specs_take(good, bad):
    assert spec(good)
    assert fits(config(good))
    assert not fits(config(bad))


def constructed(component, inputs, name="it"):
    """As the engine asks for it, which sends every number as a float."""

    def floats(value):
        if isinstance(value, dict):
            return {key: floats(one) for key, one in value.items()}
        if isinstance(value, list):
            return [*map(floats, value)]
        return float(value) if type(value) is int else value

    def program():
        given = floats(inputs() if callable(inputs) else inputs)
        return ComponentProvider().construct(name, f"batchml:index:{component}", given)

    return Recorder().run(program)


@pytest.mark.parametrize(
    ("component", "inputs", "in_python"),
    [
        (
            "BatchPlatform",
            {"spec": config({"operators": [], "priorities": {"urgent": 5}})},
            lambda: BatchPlatform("it", spec({"operators": [], "priorities": {"urgent": 5}})),
        ),
        (
            "GangPool",
            POOL | NODES | {"subnets": ["subnet-0a"], "zone": None},
            lambda: GangPool(
                "it",
                PoolSpec(**POOL),
                cluster_name="ml",
                node_role="ml-node",
                subnets=["subnet-0a"],
            ),
        ),
        (
            "Team",
            {"quota": {"a": 4}, "pools": {"a": POOL}, "priorities": {"urgent": 5}, "operators": []},
            lambda: Team(
                "it",
                TeamSpec(quota={"a": 4}),
                pools={"a": PoolSpec(**POOL)},
                priorities={"urgent": 5},
                operators=[],
            ),
        ),
        (
            "Team",
            {"quota": {"a": {"gpus": 4.0}}, "pools": {"a": POOL}, "guard": {"reconciler": True}},
            lambda: Team(
                "it",
                TeamSpec(quota={"a": {"gpus": 4}}),
                pools={"a": PoolSpec(**POOL)},
                guard=GuardSpec(),
            ),
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_it_registers_what_python_does(component, inputs, in_python):
    made, expected = constructed(component, inputs), Recorder().run(in_python)
    assert sorted(made.urns) == sorted(expected.urns)
    for kind in ("NodePool", "EC2NodeClass", "Queue", "PriorityClass", "Namespace"):
        assert made.of(kind) == expected.of(kind)
    declared = schema("resources")[component]
    given = {key for key, one in made.result.state.items() if one is not None}
    assert set(declared["required"]) <= given <= set(declared["properties"])


@pytest.mark.parametrize(
    ("component", "inputs", "message"),
    [
        (
            "GangPool",
            POOL | {"maxNode": 1},
            "it.maxNode: unknown key\n  fix: did you mean maxNodes",
        ),
        ("GangPool", {"maxNodes": 1}, "it.instanceTypes: is missing"),
        ("GangPool", POOL | {"scheduler": "volcan"}, "it.scheduler.name: .*did you mean volcano"),
        ("Team", {}, "it.pools: is missing"),
        ("Team", {"pools": {"a": POOL | {"maxNodes": 1.5}}}, "it.pools.a.maxNodes: 1.5 is not a"),
        ("Team", {"pools": {}, "operators": "ray"}, "it.operators: is not a list"),
        ("GangJob", {"team": "a"}, "give either job or file"),
        ("GangJob", {"team": "a", "job": pytorch_job(), "file": "a"}, "give either job or file"),
        ("Cluster", {}, "this plugin has no batchml:index:Cluster"),
    ],
)
def test_bad_input_is_named_by_its_key(component, inputs, message):
    with pytest.raises(pulumi.RunError, match=f"(?s){message}"):
        constructed(component, inputs)


def test_an_output_for_an_id_reaches_its_resource_and_is_checked():
    def with_reservation(value):
        return lambda: POOL | NODES | {"zone": "us-west-2a", "reservation": Output.secret(value)}

    made = constructed("GangPool", with_reservation("cr-0a1b"))
    assert "'id': 'cr-0a1b'" in str(made.of("EC2NodeClass")["it"]["spec"])
    with pytest.raises(pulumi.RunError, match=r"reservation.id: \[secret\] is not a reservation"):
        constructed("GangPool", with_reservation("sg-0a1b"))


def test_outputs_pass_through_a_platforms_spec_and_arguments():
    def inputs():
        given = config({"operators": []})
        given["teams"]["vision"]["buckets"] = [Output.from_input("made-here")]
        late = {
            "clusterName": Output.from_input("late"),
            "subnets": [Output.from_input("subnet-0a")],
        }
        return {"spec": given, **late}

    made = constructed("BatchPlatform", inputs)
    assert "arn:aws:s3:::made-here" in json.dumps([*made.policies().values()])
    assert made.of("EC2NodeClass")["h100"]["spec"]["subnetSelectorTerms"] == [{"id": "subnet-0a"}]
    assert {one["clusterName"] for one in made.of("PodIdentityAssociation").values()} == {"late"}


@pytest.mark.parametrize(
    ("component", "inputs", "key"),
    [
        ("GangPool", lambda: POOL | {"maxNodes": Output.from_input(4)}, "maxNodes"),
        ("Team", lambda: {"pools": {"a": POOL | {"zone": Output.from_input("")}}}, "pools.a.zone"),
        ("BatchPlatform", lambda: {"spec": Output.from_input(config())}, "spec"),
        ("GangJob", lambda: {"file": "a", "team": Output.from_input("a")}, "team"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_output_for_a_plain_input_is_refused_by_its_key(component, inputs, key):
    assert schema("resources")[component]["inputProperties"][key.split(".")[0]]["plain"]
    with pytest.raises(pulumi.RunError, match=f"{key}: is an Output, but the checks need it"):
        constructed(component, inputs)


def test_the_schema_lets_ids_be_outputs():
    types, resources = schema("types"), schema("resources")
    text = {"type": "string"}
    assert "plain" not in types["FsxSpec"]["properties"]["id"]
    assert "plain" not in resources["GangPool"]["inputProperties"]["subnets"]
    assert types["PoolSpec"]["properties"]["reservation"]["oneOf"][0] == text
    assert types["TeamSpec"]["properties"]["groups"]["items"] == text
    assert resources["Federation"]["inputProperties"]["kubeconfigs"]["additionalProperties"] == text
    assert types["PlatformSpec"]["properties"]["overrides"]["plain"]


def test_the_vpc_is_given_only_where_aws_need_not_be_asked():
    new = {"cluster": {"mode": "create"}, "karpenter": None, "operators": []}
    assert constructed("BatchPlatform", {"spec": config(new)}).result.state["vpcId"] is not None
    existing = constructed("BatchPlatform", {"spec": config({"operators": []})})
    assert existing.result.state["vpcId"] is None


@pytest.mark.parametrize(
    ("file", "text", "has_types"),
    [
        ("Pulumi.yaml", "runtime: yaml", False),
        ("Pulumi.json", '{"runtime": {"name": "yaml"}}', False),
        ("Pulumi.yaml", "runtime: nodejs", True),
        ("other.yaml", "runtime: yaml", True),
    ],
)
def test_a_yaml_project_gets_no_named_types(tmp_path, monkeypatch, file, text, has_types):
    (tmp_path / file).write_text(text)
    (tmp_path / "main").mkdir()
    monkeypatch.chdir(tmp_path / "main")
    served = ComponentProvider().schema
    assert ("#/types/" in served) == bool(json.loads(served)["types"]) == has_types
    assert len(json.loads(served)["resources"]) == len(SPECS)


def test_the_first_releases_classes_still_serve():
    with pytest.warns(DeprecationWarning, match="use pulumi_batchml.GangPool") as warned:
        arguments, component = plugin_args.GangPoolArgs, plugin.GangPool
    assert {one.filename for one in warned} == {__file__}
    given = arguments(instance_types=["p5.48xlarge"], max_nodes=4.0, node_class="theirs")
    assert set(given) < set(arguments.__annotations__)
    assert Recorder().run(lambda: component("h100", given)).of("NodePool")["h100"]
    assert not hasattr(plugin_args, "ClusterArgs")
